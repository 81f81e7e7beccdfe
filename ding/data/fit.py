"""Checks demonstrations against an env, and brings them into the shapes and dtypes of its replay."""

import dataclasses
import math
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete

from ding.data.demos import Demos
from ding.data.formats import load_demos
from ding.utils.errors import InputError
from ding.utils.log import logger
from ding.utils.types import Space, Task


def load_for_task(path: Path, task: Task, *, trust_pickle: bool = False, state_only: bool = False) -> Demos:
    demos = load_demos(path, trust_pickle=trust_pickle, state_only=state_only)
    if state_only:  # whatever actions the file has are never read, so they need not fit
        space = task.action_space
        filler = space.start if isinstance(space, Discrete) else np.zeros(space.shape).clip(space.low, space.high)
        demos = dataclasses.replace(demos, action=np.full((len(demos), *(space.shape or ())), filler, space.dtype))
    return fit_to_task(demos, task, str(path))


def fit_to_task(demos: Demos, task: Task, source: str) -> Demos:
    """Raises `InputError` for demonstrations of another env. `source` names them in messages."""
    try:
        obs = _fit(demos.obs, task.observation_space, "observations")
        next_obs = _fit(demos.next_obs, task.observation_space, "observations")
        action = _fit(demos.action, task.action_space, "actions")
        if isinstance(task.observation_space, Box):
            share = _outside(obs, task.observation_space, 1e-3).any(1).mean()
            if share > 0.5:
                raise InputError(f"{share:.0%} of its observations lie outside {task.observation_space}")
        if isinstance(task.action_space, Box) and demos.action.dtype.kind != "f":
            raise InputError(f"its actions are whole numbers, and the env takes {task.action_space}")
    except InputError as error:
        raise InputError(f"{source} does not fit the env {task.name}: {error}.") from None

    # The env never sees an action beyond its bounds, and a discriminator would win on range alone.
    if isinstance(task.action_space, Box) and (share := _outside(action, task.action_space, 0.0).mean()):
        logger.warning("%s: %.1f%% of the action values lie beyond the bounds, and are clipped.", source, 100 * share)
        action = action.clip(task.action_space.low, task.action_space.high).astype(np.float32)

    # Most formats have one flag for both kinds of end.
    lengths = np.bincount(demos.episode)[demos.episode]
    at_limit = demos.terminated & ~demos.truncated & (lengths >= (task.horizon or math.inf))
    return dataclasses.replace(
        demos,
        obs=obs,
        action=action,
        next_obs=next_obs,
        terminated=demos.terminated & ~at_limit,
        truncated=demos.truncated | at_limit,
    )


def _fit(column: np.ndarray, space: Space, what: str) -> np.ndarray:
    shape, wanted = column.shape[1:], space.shape or ()
    if shape != wanted and not math.prod(shape) == math.prod(wanted) == 1:
        raise InputError(f"its {what} have shape {shape}, and the env's have {wanted}")
    column = column.reshape(len(column), *wanted)
    if isinstance(space, Discrete):
        valid = (column == np.round(column)) & (column >= space.start) & (column < space.start + space.n)
        if not valid.all():
            raise InputError(f"its {what} include {column[~valid][0]}, which is not in {space}")
        return column.astype(np.int64)
    return column.astype(np.float32 if np.issubdtype(space.dtype, np.floating) else space.dtype, copy=False)


def _outside(column: np.ndarray, space: Box, margin: float) -> np.ndarray:
    """[row, value]: which lie beyond the bounds."""
    return ((column < space.low - margin) | (column > space.high + margin)).reshape(len(column), -1)
