"""Hindsight experience replay (Andrychowicz et al., 2017): draw a step as if its goal had been one that was reached."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ding.core.errors import RunError
from ding.core.observations import Packer
from ding.core.state import Fields
from ding.core.types import Columns, HindsightPlan
from ding.data.replay.storage import StoredSteps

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
        self._plan, self._goals = plan, goals
        self._ended = self._went_on = 0  # of the drawn steps that were at their real goal
        self._state = Fields(self, "_ended", "_went_on")

    def relabelled(self, stored: StoredSteps, starts: np.ndarray, places: np.ndarray) -> Columns:
        """The columns that depend on the goal, for the windows at `places`, [time, batch]."""
        goals, shape = self._goals, places.shape
        steps = stored.on_host(places.ravel(), ("obs", "next_obs", "env_reward", "terminated", "truncated"))
        obs, next_obs = (goals.packer.fields(steps[name]) for name in ("obs", "next_obs"))
        achieved, real = next_obs["achieved_goal"], next_obs["desired_goal"].copy()

        reached = goals.packer.fields(stored.on_host(self._goal_places(stored, starts), ["next_obs"])["next_obs"])
        rows = np.flatnonzero(np.tile(stored.rng.random(len(starts)) < self._plan.share, len(places)))
        obs["desired_goal"][rows] = next_obs["desired_goal"][rows] = reached["achieved_goal"][rows % len(starts)]

        paid, desired = steps["env_reward"], next_obs["desired_goal"][rows]
        best, computed = goals.reward(achieved[:1], achieved[:1])[0], goals.reward(achieved, real)
        reward, at_goal = goals.reward(achieved[rows], desired) if len(rows) else paid[rows], computed == best
        apart = self._apart_from_goal(computed, paid, best)

        if goals.terminated is None:
            self._refuse_ends_near_goal(computed, steps["terminated"])
        ended = rows[steps["terminated"][rows]]
        steps["truncated"][ended] = True  # whatever the goal, the episode has no later step
        if goals.terminated is not None:
            steps["terminated"][ended] = ~goals.terminated(achieved[ended], real[ended])  # as by a fall
            steps["terminated"][rows] |= goals.terminated(achieved[rows], desired)
        elif self._ends_at_goal(steps["terminated"][at_goal]):
            steps["terminated"][ended] = ~at_goal[ended]
            steps["terminated"][rows] |= reward == best
        paid[rows] = np.minimum(reward + apart[rows], np.maximum(reward, best))
        return {name: column.reshape(*shape, *column.shape[1:]) for name, column in steps.items()}

    def _goal_places(self, stored: StoredSteps, starts: np.ndarray) -> np.ndarray:
        times, envs = stored.times(starts)
        first, stop = stored.episodes.bounds(times, envs)
        earliest = {"future": times, "final": stop - 1, "episode": first}[self._plan.strategy]
        return stored.places(stored.rng.integers(earliest, stop), envs)

    def _ends_at_goal(self, terminated: np.ndarray) -> bool:
        """For an env without `compute_terminated`: whether most of its steps at their goal have been the last."""
        self._ended += int(terminated.sum())
        self._went_on += int((~terminated).sum())
        return self._ended > self._went_on

    def _refuse_ends_near_goal(self, computed: np.ndarray, terminated: np.ndarray) -> None:
        """If the steps that a dense reward pays most are the last ones, the env ends within some unknown distance."""
        last, others = computed[terminated], computed[~terminated]
        if not (len(last) and len(others) and last.min() > others.max()):
            return
        ends, rest = len(np.unique(last)), len(np.unique(others))
        if math.comb(ends + rest, ends) > 1e10:  # the odds against that order, if the ends were falls
            raise RunError(
                f"The env {self._goals.name} ends an episode near its goal, but has no compute_terminated(achieved_goal"
                ", desired_goal, info). Add that, so that hindsight replay can end a step that is near its new goal."
            )

    def _apart_from_goal(self, computed: np.ndarray, paid: np.ndarray, best: float) -> np.ndarray:
        """What each step paid beside `compute_reward`, such as a penalty for a crash. A new goal leaves it as it is.

        Where most steps differ, or most of those at their goal, or one pays more than `best`, the reward at a goal,
        the difference may well depend on the goal.
        """
        tolerance = 1e-3 * (1 + np.abs(paid))
        differs, at_goal = np.abs(computed - paid) > tolerance, computed == best
        wrong = paid > best + tolerance
        for among in (np.ones_like(at_goal), at_goal):
            if np.count_nonzero(differs & among) > 8 + np.count_nonzero(among) // 2:
                wrong |= differs & among
        if len(rows := np.flatnonzero(wrong & differs)):
            raise RunError(
                f"The env {self._goals.name} paid {paid[rows[0]]:g} for a step, but its compute_reward gives "
                f"{computed[rows[0]]:g}. Hindsight replay needs a reward that depends on the two goals alone, but for "
                "penalties now and then, and that no wrapper changes."
            )
        return np.where(differs, paid - computed, 0)

    def state_dict(self) -> dict[str, Any]:
        return self._state.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._state.load_state_dict(state)
