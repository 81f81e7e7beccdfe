"""DAgger (Ross et al., 2011): the learner drives, and an expert says what it should have done."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ding.core.observations import Packer
from ding.core.state import Fields
from ding.core.types import Clock, Columns
from ding.data.demos.base import Demos
from ding.worker.collector import Collector
from ding.worker.sources import Source


@dataclass(frozen=True)
class Corrections:
    label: Callable[[Any, Any, float], tuple[Any, Any]]  # (obs, the expert's state, the last reward) to (action, state)
    rounds: int
    steps_a_round: int


class CorrectedSource(Source):
    """Every round gives all the labelled steps so far. New ones are collected once in every `epochs` rounds.

    The expert drives in the first collection, and from then on with a chance that halves each time.
    """

    def __init__(self, collector: Collector, plan: Corrections, epochs: int, clock: Clock, rng: Any) -> None:
        self._collector, self._plan, self._epochs, self._clock, self._rng = collector, plan, epochs, clock, rng
        self.finished, self.reports = collector.finished, collector.envs.reports
        self._packer: Packer = collector.envs.packer
        self._memories: list[Any] = [None] * collector.envs.count  # the expert's
        self._rewards = np.zeros(collector.envs.count)
        self._round = 0
        self._steps: Columns = {}  # [time, env, ...]
        self._state = Fields(self, "_round", "_steps")

    def collect(self) -> Columns:
        collection, epoch = divmod(self._round, self._epochs)
        if epoch == 0 and collection < self._plan.rounds:
            length = -(-self._plan.steps_a_round // self._collector.envs.count)
            fresh = [self._step(0.5**collection) for _ in range(length)]
            self._steps = {
                name: np.array([*self._steps.get(name, ()), *(step[name] for step in fresh)]) for name in fresh[0]
            }
            self._clock.env_step += length * self._collector.envs.count
        self._round += 1
        # Shuffled, since the policy holds out the last rows, and the newest labels are the ones that it needs most.
        order = self._rng.permutation(self._steps["first"].size)
        return {name: np.concatenate(column)[order, None] for name, column in self._steps.items()}

    def labelled(self) -> Demos | None:
        """`action` is the expert's, and `next_obs` follows from whichever action was taken."""
        if not self._steps:
            return None
        rows = {name: np.concatenate(column.swapaxes(0, 1)) for name, column in self._steps.items()}
        starts = rows["first"] | (np.arange(len(rows["first"])) % len(self._steps["first"]) == 0)
        obs, next_obs = (self._packer.unpack(rows[name]) for name in ("obs", "next_obs"))
        flags = rows["terminated"], rows["truncated"]
        return Demos.from_arrays(obs, rows["action"], next_obs, None, *flags, episode=starts.cumsum())

    def state_dict(self) -> dict[str, Any]:
        return {"collector": self._collector.state_dict(), **self._state.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._collector.load_state_dict(state["collector"])
        self._state.load_state_dict(state)

    def _step(self, experts_share: float) -> Columns:
        envs, decision = self._collector.envs, self._collector.decide()
        labels = decision["action"].copy()
        for env, obs in enumerate(self._packer.unpack(envs.obs)):
            memory, reward = (None, 0.0) if envs.first[env] else (self._memories[env], self._rewards[env])
            labels[env], self._memories[env] = self._plan.label(_as_the_env_gives(obs), memory, reward)
        by_expert = self._rng.random(envs.count) < experts_share
        decision["action"][by_expert] = labels[by_expert]
        self._collector.decision = decision
        step = self._collector.step()
        self._rewards = step["env_reward"]
        return step | {"action": labels}


def _as_the_env_gives(obs: Any) -> Any:
    if (names := obs.dtype.names) is None:
        return obs.copy()
    parts = {name: _as_the_env_gives(obs[name]) for name in names}
    return tuple(parts.values()) if names == tuple(map(str, range(len(names)))) else parts
