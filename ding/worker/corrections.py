"""DAgger (Ross et al., 2011): the learner drives, and an expert says what it should have done."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ding.core.state import Fields
from ding.core.types import Clock, Columns
from ding.data.demos.base import Demos
from ding.worker.collector import Collector
from ding.worker.recorder import as_demos
from ding.worker.sources import Source


@dataclass(frozen=True)
class Corrections:
    # From the observation, the expert's memory, the last action and its reward, and any mask, to a label and a memory.
    label: Callable[[Any, Any, Any, float, Any], tuple[Any, Any]]
    rounds: int
    steps_a_round: int


class CorrectedSource(Source):
    """Every round gives all the labelled steps so far. New ones are collected once in every `epochs` rounds.

    The expert drives in the first collection, and from then on with a chance that halves each time.
    The steps that are `given` count as labelled from the start.
    """

    def __init__(
        self, collector: Collector, plan: Corrections, epochs: int, clock: Clock, rng: Any, given: Columns
    ) -> None:
        self._given = given
        self._collector, self._plan, self._epochs, self._clock, self._rng = collector, plan, epochs, clock, rng
        self.finished, self.reports = collector.finished, collector.envs.reports
        self._memories: list[Any] = [None] * collector.envs.count  # the expert's
        self._last: Columns = {}  # the action that each env took, and its reward
        self._is_asking = False
        self._round = 0
        self._steps: Columns = {}  # [time, env, ...]
        self._fresh: list[Columns] = []  # those of the collection that is under way
        self._state = Fields(self, "_round", "_steps", "_fresh", "_last")

    @property
    def waiting(self) -> bool:
        """If the expert fails, the run is saved with its labels so far."""
        return self._is_asking

    def collect(self) -> Columns:
        collection, epoch = divmod(self._round, self._epochs)
        if epoch == 0 and collection < self._plan.rounds:
            length = -(-self._plan.steps_a_round // self._collector.envs.count)
            while len(self._fresh) < length:
                self._fresh.append(self._step(0.5**collection))
            fresh, self._fresh = self._fresh, []
            self._steps = {
                name: np.array([*self._steps.get(name, ()), *(step[name] for step in fresh)]) for name in fresh[0]
            }
            self._clock.env_step += len(fresh) * self._collector.envs.count
        self._round += 1
        rows = {name: np.concatenate(column) for name, column in self._steps.items()}
        if self._given:
            rows = {name: np.concatenate([self._given_like(name, column), column]) for name, column in rows.items()}
        # Shuffled, since the policy holds out the last rows, and the newest labels are the ones that it needs most.
        order = self._rng.permutation(len(rows["first"]))
        return {name: column[order, None] for name, column in rows.items()}

    def _given_like(self, name: str, column: np.ndarray) -> np.ndarray:
        """Cloning reads none of the columns that a file lacks. They are ones, so that a mask allows every action."""
        shape = (len(self._given["first"]), *column.shape[1:])
        return np.broadcast_to(self._given.get(name, 1), shape).astype(column.dtype)

    def labelled(self) -> Demos | None:
        """`action` is the expert's, and `next_obs` follows from whichever action was taken. So there is no reward."""
        if not self._steps:
            return None
        unpaid = {name: column for name, column in self._steps.items() if name != "env_reward"}
        return as_demos(self._collector, unpaid, np.ones_like(unpaid["first"]))

    def state_dict(self) -> dict[str, Any]:
        memories = [memory if _is_arrays(memory) else None for memory in self._memories]
        return {"collector": self._collector.state_dict(), "memories": memories, **self._state.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._collector.load_state_dict(state["collector"])
        self._memories = list(state["memories"])
        self._state.load_state_dict(state)

    def _step(self, experts_share: float) -> Columns:
        envs, self._is_asking = self._collector.envs, True
        asked_about = envs.obs.copy()
        answers = [self._ask(env, asked_about, envs.first, envs.legal) for env in range(envs.count)]
        self._is_asking = False
        decision = self._collector.decide()
        labels = np.array([label for label, _ in answers], decision["action"].dtype)
        by_expert = self._rng.random(envs.count) < experts_share
        decision["action"][by_expert] = labels[by_expert]
        self._collector.decision = decision
        step = self._collector.step()
        for env in range(envs.count):
            if not np.array_equal(step["obs"][env], asked_about[env]):  # the env failed, and began another episode
                answers[env] = self._ask(env, step["obs"], step["first"], step.get("obs_mask"))
                labels[env] = answers[env][0]
        self._memories = [memory for _, memory in answers]
        self._last = {name: step[name] for name in ("action", "env_reward")}
        return step | {"action": labels}

    def _ask(self, env: int, obs: np.ndarray, first: np.ndarray, legal: np.ndarray | None) -> tuple[Any, Any]:
        shown, mask = self._collector.envs.packer.unpack_one(obs[env]), None if legal is None else legal[env]
        if first[env]:
            return self._plan.label(shown, None, None, 0.0, mask)
        return self._plan.label(
            shown, self._memories[env], self._last["action"][env], self._last["env_reward"][env], mask
        )


def _is_arrays(memory: Any) -> bool:
    """Anything else might keep a checkpoint from opening."""
    if type(memory) in (list, tuple):
        return all(map(_is_arrays, memory))
    return isinstance(memory, np.ndarray) and memory.dtype.kind in "biuf"
