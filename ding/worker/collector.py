"""The one loop that steps envs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ding.envs.manager import EnvManager
from ding.utils.timer import Timer
from ding.utils.types import Columns

Actor = Callable[..., Columns]
"""From observations, [env, ...], to an `action` column and any extras worth storing.

One with memory also returns `next_state`, and is then given `state` and `prev_reward`, 0 as an episode starts.
"""


class Episode(NamedTuple):
    env: int
    length: int
    env_return: float


class Collector:
    def __init__(self, envs: EnvManager, actor: Actor, timer: Timer | None = None) -> None:
        self.envs, self._actor, self._lap = envs, actor, (timer or Timer()).lap
        self.reset()

    def reset(self) -> None:
        self.envs.reset()
        self.finished: list[Episode] = []  # for the owner to read and to empty
        self.returns = np.zeros(self.envs.count)  # of the episodes under way
        self.lengths = np.zeros(self.envs.count, int)
        self.memory: Columns = {}

    def step(self) -> Columns:
        """One step of every env, [env, ...]."""
        decision = self._actor(self.envs.obs, **self.memory)
        self._lap("act")
        step = decision | self.envs.step(decision["action"])
        if "next_state" in step:
            self.memory = {"state": step.pop("next_state"), "prev_reward": step["env_reward"].copy()}
        self.returns += step["env_reward"]
        self.lengths += 1
        self._finish(self.envs.first)
        self._lap("env")
        return step

    def collect(self, length: int) -> Columns:
        """The next `length` steps of every env, [length, env, ...]."""
        return stack([self.step() for _ in range(length)])

    def cut(self, mask: np.ndarray) -> None:
        """End these envs' episodes here. No step records it, so this is for evaluation alone."""
        self.envs.restart(mask)
        self._finish(mask)

    def _finish(self, mask: np.ndarray) -> None:
        for env in mask.nonzero()[0]:
            self.finished.append(Episode(int(env), int(self.lengths[env]), float(self.returns[env])))
            self.returns[env] = self.lengths[env] = 0
            for column in self.memory.values():
                column[env] = 0


def stack(steps: list[Columns]) -> Columns:
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}
