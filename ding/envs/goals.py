"""Reads what a goal env computes from goals: Gymnasium's `compute_reward`, and `compute_terminated` if it has one."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from ding.core.errors import InputError, describe

_GOALS = ("achieved_goal", "desired_goal")


def goal_functions(env: gym.Env, name: str) -> tuple[Any, Any]:
    """Both take goals in rows. The second is None if the env lacks it."""
    space = env.observation_space
    if not (
        isinstance(space, gym.spaces.Dict) and set(_GOALS) <= space.keys() and env.has_wrapper_attr("compute_reward")
    ):
        raise InputError(
            f"policy.other.her needs a goal env, and {name} is not one. Its observations must be a Dict with "
            "achieved_goal and desired_goal, and it must have compute_reward(achieved_goal, desired_goal, info)."
        )
    achieved, desired = (space[key] for key in _GOALS)
    if achieved.shape is None or achieved.shape != desired.shape:
        raise InputError(f"policy.other.her needs goals of one shape, but {name} has {achieved} and {desired}.")
    starts = [copy.deepcopy(env.reset(seed=seed)[0]) for seed in range(2)]
    goals = np.array([start[key] for start in starts for key in _GOALS])

    def in_rows(method: str, dtype: type) -> Any:
        try:
            return _in_rows(env.get_wrapper_attr(method), goals, dtype)
        except Exception as error:  # a user's env can raise anything
            raise InputError(
                f"policy.other.her calls {method} of {name} with two goals and an empty info, and that fails: "
                f"{describe(error)}"
            ) from error

    terminated = in_rows("compute_terminated", bool) if env.has_wrapper_attr("compute_terminated") else None
    return in_rows("compute_reward", np.float32), terminated


def _in_rows(function: Callable[..., Any], goals: np.ndarray, dtype: type) -> Callable[..., np.ndarray]:
    """Many envs take only one goal at a time. A trial on its own `goals` shows whether this one takes a batch."""

    def singly(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        pairs = zip(achieved.astype(goals.dtype), desired.astype(goals.dtype), strict=True)
        return np.array([function(*pair, {}) for pair in pairs], dtype).reshape(len(achieved))

    def together(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        values = function(achieved.astype(goals.dtype), desired.astype(goals.dtype), np.full(len(achieved), {}))
        return np.asarray(values, dtype).reshape(len(achieved))

    rows = np.arange(goals[0].size + 2)  # a count that no axis of a goal has
    achieved, desired = goals[(rows + 1) % len(goals)], goals[rows // 2 * 2 % len(goals) + 1]
    expected = singly(achieved, desired)
    with suppress(Exception):
        if np.allclose(together(achieved, desired), expected):
            return together
    return singly
