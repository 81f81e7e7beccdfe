"""Hindsight experience replay (Andrychowicz et al., 2017): draw a step as if its goal had been one that was reached."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ding.core.errors import RunError
from ding.core.observations import Packer
from ding.core.types import Columns, HindsightPlan
from ding.data.replay.storage import StoredSteps
from ding.utils.log import logger

GoalFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From achieved and desired goals, [row, ...], to a value for each row."""


@dataclass(frozen=True)
class Goals:
    """What a goal env says of goals."""

    name: str
    packer: Packer
    reward: GoalFunction
    terminated: GoalFunction | None


class Hindsight:
    """A window has one new goal for all its steps, chosen for the step that it was drawn for."""

    def __init__(self, plan: HindsightPlan, goals: Goals) -> None:
        self._plan, self._goals, self._has_warned = plan, goals, False

    def relabelled(self, stored: StoredSteps, starts: np.ndarray, places: np.ndarray) -> Columns:
        """The columns that depend on the goal, for the windows at `places`, [time, batch]."""
        goals, shape = self._goals, places.shape
        steps = stored.on_host(places.ravel(), ("obs", "next_obs", "env_reward", "terminated", "truncated"))
        obs, next_obs = (goals.packer.fields(steps[name]) for name in ("obs", "next_obs"))
        achieved, real = next_obs["achieved_goal"], next_obs["desired_goal"].copy()

        reached = goals.packer.fields(stored.on_host(self._goal_places(stored, starts), ["next_obs"])["next_obs"])
        rows = np.flatnonzero(np.tile(stored.rng.random(len(starts)) < self._plan.share, len(places)))
        obs["desired_goal"][rows] = next_obs["desired_goal"][rows] = reached["achieved_goal"][rows % len(starts)]

        reward = goals.reward(achieved, next_obs["desired_goal"])
        best = goals.reward(achieved[:1], achieved[:1])[0]
        self._require_agreement(np.delete(reward, rows), np.delete(steps["env_reward"], rows), best)

        ended = rows[steps["terminated"][rows]]
        steps["truncated"][ended] = True  # whatever the goal, the episode has no later step
        if goals.terminated is not None:
            steps["terminated"][ended] = ~goals.terminated(achieved[ended], real[ended])  # as by a fall
            steps["terminated"][rows] |= goals.terminated(achieved[rows], next_obs["desired_goal"][rows])
        elif len(succeeded := ended[steps["env_reward"][ended] == best]):
            steps["terminated"][succeeded] = reward[succeeded] == best
            self._warn_of_ends()
        steps["env_reward"][rows] = reward[rows]
        return {name: column.reshape(*shape, *column.shape[1:]) for name, column in steps.items()}

    def _goal_places(self, stored: StoredSteps, starts: np.ndarray) -> np.ndarray:
        times, envs = stored.times(starts)
        first, stop = stored.episodes.bounds(times, envs)
        earliest = {"future": times, "final": stop - 1, "episode": first}[self._plan.strategy]
        return stored.places(stored.rng.integers(earliest, stop), envs)

    def _warn_of_ends(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The env %s ends at its goal, but has no compute_terminated(achieved_goal, desired_goal, info). "
                "Without that method, a relabelled step that reaches its new goal does not end there.",
                self._goals.name,
            )

    def _require_agreement(self, computed: np.ndarray, paid: np.ndarray, best: float) -> None:
        """On the steps that keep their goal. A few may differ, where float32 moves a goal across a threshold.

        But none may pay more than `best`, the reward at a goal.
        """
        tolerance = 1e-3 * (1 + np.abs(paid))
        wrong = np.flatnonzero(np.abs(computed - paid) > tolerance)
        if len(wrong) <= 2 + len(paid) // 4:
            wrong = wrong[(paid > best + tolerance)[wrong]]
        if len(wrong):
            raise RunError(
                f"The env {self._goals.name} paid {paid[wrong[0]]:g} for a step, but its compute_reward gives "
                f"{computed[wrong[0]]:g}. Hindsight replay needs a reward that depends on the two goals alone, and "
                "that no wrapper changes."
            )
