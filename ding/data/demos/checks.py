"""Checks demonstrations against an env, and brings them into the shapes and dtypes of its replay."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from ding.core.errors import InputError
from ding.core.observations import Packer, is_nested, leaves, part_at
from ding.core.spec import EnvSpec
from ding.data.demos.base import Demos
from ding.data.demos.loading import DemoInput, load_demos, name_of
from ding.data.demos.time_limits import with_time_limits
from ding.utils.log import logger


def load_for_env(given: DemoInput, spec: EnvSpec, *, state_only: bool = False, **options: Any) -> Demos:
    """`options` are those of `load_demos`."""
    return fit_to_env(load_demos(given, state_only=state_only, **options), spec, name_of(given), state_only)


def fit_to_env(demos: Demos, spec: EnvSpec, source: str, state_only: bool = False) -> Demos:
    """Raises `InputError` for demonstrations of another env. `source` names them in messages."""
    if state_only:  # whatever actions the file has are never read, so they need not fit
        space = spec.action_space
        filler = space.start if isinstance(space, Discrete) else np.zeros(space.shape).clip(space.low, space.high)
        demos = dataclasses.replace(demos, action=np.full((len(demos), *(space.shape or ())), filler, space.dtype))
    try:
        obs, next_obs = (_fit_observations(column, spec) for column in (demos.obs, demos.next_obs))
        action = _fit(demos.action, spec.action_space, "actions")
        if isinstance(spec.action_space, Box) and demos.action.dtype.kind != "f":
            raise InputError(f"its actions are whole numbers, and the env takes {spec.action_space}")
    except InputError as error:
        raise InputError(f"{source} does not fit the env {spec.name}: {error}.") from None

    if isinstance(spec.observation_space, Dict) and not demos.obs.dtype.names:
        order = ", ".join(".".join(path) for path, _ in leaves(spec.observation_space))
        logger.warning("%s does not name the parts of its observations. They are read in the order %s.", source, order)

    # The env never sees an action beyond its bounds, and a discriminator would win on range alone.
    if isinstance(spec.action_space, Box) and (share := _outside(action, spec.action_space, 0.0).mean()):
        logger.warning("%s: %.1f%% of the action values lie beyond the bounds, and are clipped.", source, 100 * share)
        action = action.clip(spec.action_space.low, spec.action_space.high).astype(np.float32)

    return with_time_limits(dataclasses.replace(demos, obs=obs, action=action, next_obs=next_obs), spec.horizon, source)


def _fit_observations(column: np.ndarray, spec: EnvSpec) -> np.ndarray:
    """In their packed form. For a Dict or Tuple, a plain table holds the values of its parts in order."""
    space = spec.observation_space
    if not is_nested(space):
        fitted = _fit(column, space, "observations")
        return np.where(np.isin(np.arange(fitted[0].size), spec.hidden), 0, fitted) if spec.hidden else fitted
    parts = list(leaves(space))
    sizes = [math.prod(leaf.shape) for _, leaf in parts]
    if column.dtype.names:
        columns = [part_at(column, path) for path, _ in parts]
    elif column.shape[1:] == (sum(sizes),):
        split = np.split(column, np.cumsum(sizes)[:-1], axis=1)
        columns = [part.reshape(-1, *leaf.shape) for part, (_, leaf) in zip(split, parts, strict=True)]
    else:
        raise InputError(f"its observations have shape {column.shape[1:]}, and the env's are {space}")
    tree: dict[str, Any] = {}
    for (path, leaf), part in zip(parts, columns, strict=True):
        branch = functools.reduce(lambda node, key: node.setdefault(key, {}), path[:-1], tree)
        branch[path[-1]] = _fit(part, leaf, f"observations of {'.'.join(path)}")
    return Packer(space).pack(tree)


def _fit(column: np.ndarray, space: Any, what: str) -> np.ndarray:
    shape, wanted = column.shape[1:], space.shape or ()
    if column.dtype.names:
        raise InputError(
            f"its {what} have the parts {', '.join(column.dtype.names)}, and the env's are {space}. To put parts side "
            f'by side, list them in order, as in columns={{"obs": ["obs.{column.dtype.names[0]}", ...]}}'
        )
    if [size for size in shape if size != 1] != [size for size in wanted if size != 1]:
        raise InputError(f"its {what} have shape {shape}, and the env's have {wanted}")
    column = column.reshape(len(column), *wanted)
    if isinstance(space, Discrete | MultiDiscrete):
        count = space.n if isinstance(space, Discrete) else space.nvec
        valid = (column == np.round(column)) & (column >= space.start) & (column < space.start + count)
        if not valid.all():
            raise InputError(f"its {what} include {column[~valid][0]}, which is not in {space}")
        return column.astype(np.int64)
    if space.dtype.kind != "f" and column.dtype.kind == "f" and (column % 1).any():
        raise InputError(f"its {what} hold fractions, and the env's are {space}")
    if isinstance(space, Box) and what != "actions" and (share := _share_outside(column, space)) > 0.5:
        raise InputError(f"{share:.0%} of its {what} lie outside {space}")
    return column.astype(np.float32 if np.issubdtype(space.dtype, np.floating) else space.dtype, copy=False)


def _share_outside(column: np.ndarray, space: Box) -> float:
    """Of the rows, judged by a thousand of them."""
    return _outside(column[:: len(column) // 1000 + 1], space, 1e-3).any(1).mean()


def _outside(column: np.ndarray, space: Box, margin: float) -> np.ndarray:
    """[row, value]: which lie beyond the bounds."""
    return ((column < space.low - margin) | (column > space.high + margin)).reshape(len(column), -1)
