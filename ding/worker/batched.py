"""Steps a simulator's envs as one tensor: for training, with one wait for its device a round, and in whole episodes."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ding.core.types import Batch, Clock, Columns
from ding.envs.simulator import REPORTS, Simulator
from ding.utils.log import logger
from ding.utils.timer import Timer
from ding.worker.backlog import Backlog
from ding.worker.sources import LATEST_RETURNS, Source, Tally

TensorActor = Callable[..., Batch]
"""A collector's `Actor`, on tensors. It returns them on the device of the observations."""


class Player:
    """An actor in a simulator. Its steps have the simulator's columns, and the actor's extras."""

    def __init__(self, envs: Simulator, actor: TensorActor, timer: Timer | None = None) -> None:
        self.envs, self._actor, self._lap = envs, actor, (timer or Timer()).lap
        self._memory: Batch = {}

    def reset(self, seed: int) -> None:
        self.envs.reset(seed, self)
        self._memory = {}

    def step(self) -> Batch:
        envs = self.envs
        decision = self._actor(envs.obs, **self._memory, **({} if envs.legal is None else {"obs_mask": envs.legal}))
        self._lap("act")
        step = decision | envs.step(decision["action"])
        if "next_state" in step:
            state = step.pop("next_state").masked_fill(envs.first[:, None], 0)
            self._memory = {"state": state, "prev_reward": step["env_reward"].masked_fill(envs.first, 0)}
        self._lap("env")
        return step

    def episodes(self, seed: int, count: int, max_steps: int) -> Iterator[tuple[Columns, np.ndarray]]:
        """From a reset, the steps of the first `count` envs on the host, and which of those are in their first episode.

        One that reaches `max_steps` is truncated there.
        """
        self.reset(seed)
        is_live = np.ones(count, bool)
        for length in range(1, max_steps + 1):
            step = self.step()
            if not self.envs.format.checksum.isfinite():
                self.envs.require_sound([step])
            rows = {name: column[:count].cpu().numpy().copy() for name, column in step.items()}
            goes_on = is_live & ~rows["terminated"] & ~rows["truncated"]
            if length == max_steps and goes_on.any():
                logger.warning("An episode of %s was cut at env.max_eval_steps=%d.", self.envs.name, max_steps)
                rows["truncated"] |= goes_on
            yield rows, is_live
            if not (is_live := goes_on).any():
                return

    def waves(self, seed: int, episodes: int, max_steps: int) -> Iterator[tuple[int, Iterator[Any]]]:
        """So many `episodes`, and how many each reset starts. Taking those that end first would favour short ones."""
        for start in range(0, episodes, self.envs.count):
            yield (count := min(episodes - start, self.envs.count)), self.episodes(seed + start, count, max_steps)


class SimulatorSource(Source):
    """Fresh steps, as tensors unless `to_host`. Whenever another has used the simulator, new episodes start."""

    def __init__(
        self, player: Player, length: int, clock: Clock, seeds: Callable[[], int], pays_success: bool, to_host: bool
    ) -> None:
        super().__init__()
        self._player, self._envs, self._length, self._clock, self._seeds = player, player.envs, length, clock, seeds
        self._pays_success, self._to_host, self._is_playing = pays_success, to_host, False
        self._tallies: list[Tally] = []

    @property
    def waiting(self) -> bool:
        return self._is_playing

    def collect(self) -> Any:
        envs, self._is_playing = self._envs, True
        if envs.user is not self._player:
            self._player.reset(self._seeds())
            self._totals = torch.zeros(2, envs.count, dtype=torch.float64, device=envs.device)  # returns, and lengths
            self._backlog = Backlog(self._length, envs.first) if envs.skips_steps else None
        if self._backlog is None:
            played = self._play(self._length)
            steps = {name: torch.stack([step[name] for step in played]) for name in played[0]}
        else:
            while missing := self._backlog.missing():
                for step in self._play(missing):
                    self._backlog.add(step)
            steps = self._backlog.take()
        self._is_playing = False
        self._clock.env_step += self._length * envs.count
        return {name: column.cpu().numpy() for name, column in steps.items()} if self._to_host else steps

    def take_tallies(self) -> list[Tally]:
        tallies, self._tallies = self._tallies, []
        return tallies

    def _play(self, length: int) -> list[Batch]:
        """It waits for the device once, at the end, to check the steps and to count their episodes."""
        steps, ends, has_flag = [], [], False
        try:
            for _ in range(length):
                steps.append(step := self._player.step())
                reports = {name: step.pop(name) for name in REPORTS if name in step}
                has_flag |= "is_success" in reports
                success = reports.get("is_success", torch.zeros_like(step["first"]))
                if self._pays_success:
                    step["env_reward"] = success.float()
                ended = step["terminated"] | step["truncated"]
                totals = self._totals + torch.stack([step["env_reward"], torch.ones_like(step["env_reward"])])
                if "is_real" in step:
                    ended, totals = ended & step["is_real"], totals * step["is_real"]
                ends.append(torch.cat([torch.stack([ended, success]), totals]))
                self._totals = totals.masked_fill(ended, 0)
        except Exception:
            self._envs.require_sound(steps)  # a NaN may have led the env to raise
            raise
        checksum, *figures = _summary(self._envs.format.checksum, *torch.cat(ends, 1)).tolist()
        if not math.isfinite(checksum):
            self._envs.require_sound(steps)
        count, successes, steps_taken, total, squares, least, most, *latest = figures
        if count:
            latest, successes = latest[: int(count)][::-1], successes if has_flag else None
            self._tallies.append(Tally(int(count), steps_taken, total, squares, least, most, latest, successes))
        return steps

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        logger.info("The episodes that were under way in %s cannot be restored, so new ones start.", self._envs.name)


def _summary(checksum: torch.Tensor, *columns: torch.Tensor) -> torch.Tensor:
    """From each step's (ended, success, return so far, length so far), the figures of a `Tally`."""
    ended, success, returns, lengths = columns
    sums = (ended * torch.stack([ended, success, lengths, returns, returns.square()])).sum(1)
    least, most = returns.masked_fill(ended == 0, math.inf).min(), returns.masked_fill(ended == 0, -math.inf).max()
    order = ended * torch.arange(1, len(ended) + 1, device=ended.device)
    latest = returns.index_select(0, order.topk(min(LATEST_RETURNS, len(order))).indices)
    return torch.cat([checksum[None], sums, least[None], most[None], latest])
