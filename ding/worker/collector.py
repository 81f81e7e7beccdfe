"""The one loop that steps envs."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ding.core.errors import RunError
from ding.core.state import Fields
from ding.core.types import Columns
from ding.envs.manager import EnvManager
from ding.envs.member import EnvFailure
from ding.utils.log import logger
from ding.utils.timer import Timer

Actor = Callable[..., Columns]
"""From observations, [env, ...], to an `action` column and any extras worth storing.

One with memory also returns `next_state`, and is then given `state` and `prev_reward`, 0 as an episode starts.
Where envs give a mask of legal actions beside the observation, an actor is given that as `obs_mask`.
"""


class Episode(NamedTuple):
    env: int
    length: int
    env_return: float


class Collector:
    """It keeps the actions of the episodes under way, so that fresh envs can be brought to the same place."""

    LONGEST_REPEAT = 100_000  # steps

    def __init__(self, envs: EnvManager, actor: Actor, timer: Timer | None = None) -> None:
        self.envs, self._actor, self._lap = envs, actor, (timer or Timer()).lap
        self._place = Fields(envs, "obs", "first", "episodes")
        self._own = Fields(self, "returns", "lengths", "memory", "decision", "_round")
        self.reset()

    def reset(self) -> None:
        self.finished: list[Episode] = []  # for the owner to read and to empty
        self.returns = np.zeros(self.envs.count)  # of the episodes under way
        self.lengths = np.zeros(self.envs.count, int)
        self.memory: Columns = {}
        self.decision: Columns = {}  # the actor's, until the envs have answered it
        self._round: list[Columns] = []  # the steps so far of a call to `collect`
        self._actions: deque[np.ndarray] = deque(maxlen=self.LONGEST_REPEAT)
        try:
            self.envs.reset()
        except EnvFailure as failure:
            self.envs.reopen(failure)
            self.reset()

    def step(self) -> Columns:
        """One step of every env, [env, ...]."""
        self.decision = self.decision or self.decide()
        self._lap("act")
        try:
            step, self.decision = self.decision | self.envs.step(self.decision["action"]), {}
        except EnvFailure as failure:
            self._recover(failure, np.zeros(self.envs.count, bool))
            return self.step()
        if "next_state" in step:
            self.memory = {"state": step.pop("next_state"), "prev_reward": step["env_reward"].copy()}
        self._actions.append(step["action"])
        self.returns += step["env_reward"]
        self.lengths += 1
        if np.count_nonzero(self.envs.first):
            self._finish(self.envs.first)
        self._lap("env")
        return step

    def collect(self, length: int) -> Columns:
        """The next `length` steps of every env, [length, env, ...]."""
        while len(self._round) < length:
            self._round.append(self.step())
        steps, self._round = self._round[:length], self._round[length:]
        return stack(steps)

    def cut(self, mask: np.ndarray) -> None:
        """End these envs' episodes here. No step records it, so a caller that keeps the steps must mark them."""
        self.envs.restart(mask)
        self._finish(mask)

    def state_dict(self) -> dict[str, Any]:
        return {**self._place.state_dict(), **self._own.state_dict(), "actions": np.array(self._actions)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._place.load_state_dict(state)
        self._own.load_state_dict(state)
        self._actions.extend(state["actions"])
        self._catch_up(np.zeros(self.envs.count, bool))

    def decide(self) -> Columns:
        legal = self.envs.legal
        decision = self._actor(self.envs.obs, **self.memory, **({} if legal is None else {"obs_mask": legal}))
        if (action := decision["action"]).dtype.kind == "f" and np.count_nonzero(np.isfinite(action)) < action.size:
            raise RunError(f"The policy chose a NaN or infinite action for the env {self.envs.name}.")
        return decision

    def _finish(self, mask: np.ndarray) -> None:
        for env in mask.nonzero()[0].tolist():
            self.finished.append(Episode(env, int(self.lengths[env]), float(self.returns[env])))
        self._forget(mask)

    def _forget(self, mask: np.ndarray) -> None:
        for column in (self.returns, self.lengths, *self.memory.values()):
            column[mask] = 0
        for _ in range(len(self._actions) - self.lengths.max()):
            self._actions.popleft()

    def _recover(self, failure: EnvFailure, failed: np.ndarray) -> None:
        self.envs.reopen(failure)
        failed[failure.index] = True
        self._catch_up(failed)

    def _catch_up(self, failed: np.ndarray) -> None:
        """Bring fresh envs to where the old ones stood. Those that failed, or do not get there, start an episode."""
        log, too_long = list(self._actions), self.lengths > len(self._actions)
        starts = len(log) - self.lengths * ~(failed | too_long)
        try:
            actions = [[row[env] for row in log[start:]] for env, start in enumerate(starts)]
            strayed = (self.envs.repeat(actions, self.returns) | too_long) & ~failed
            if (lost := strayed | failed).any():
                self.envs.restart(lost)
                self._forget(lost)
                self.decision = {}
        except EnvFailure as failure:
            self._recover(failure, failed)
            return
        if strayed.any():
            logger.warning(
                "The env %s is not repeatable from its seed and actions, so a new episode starts at index %s.",
                *(self.envs.name, ", ".join(map(str, strayed.nonzero()[0]))),
            )


def stack(steps: list[Columns]) -> Columns:
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}
