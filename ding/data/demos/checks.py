"""Checks demonstrations against an env, and brings them into the shapes and dtypes of its replay."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from ding.core.choices import option_counts
from ding.core.errors import InputError
from ding.core.observations import Packer, as_records, blank, children, is_nested, leaves, packed_shape, part_at
from ding.core.spec import EnvSpec
from ding.core.teams import ACTING, STATE, STATUS
from ding.data.demos.base import Demos, shared_rows
from ding.data.demos.loading import DemoInput, load_demos, name_of
from ding.data.demos.time_limits import with_time_limits
from ding.utils.log import logger


def load_for_env(given: DemoInput, spec: EnvSpec, *, state_only: bool = False, **options: Any) -> Demos:
    """Load demonstrations, and check them against the env. `options` go to `load_demos`."""
    return fit_to_env(load_demos(given, state_only=state_only, **options), spec, name_of(given), state_only)


def fit_to_env(demos: Demos, spec: EnvSpec, source: str, state_only: bool = False) -> Demos:
    """Raises `InputError` for demonstrations of another env. `source` names them in messages."""
    try:
        demos = _for_team(demos, spec) if spec.agents and demos.obs.dtype.names else demos
        if (rows := shared_rows(demos)) is None:
            obs, next_obs = (_fit_observations(column, spec) for column in (demos.obs, demos.next_obs))
        else:
            rows = _fit_observations(rows, spec)
            obs, next_obs = rows[:-1], rows[1:]
        if state_only:  # whatever actions the file has are never read, so they need not fit
            action = _any_actions(spec.action_space, len(demos))
        else:
            fit = functools.partial(_fit_actions, source=source)
            action = _fit_parts(demos.action, spec.action_space, "actions", fit)
        demos = _with_fitting_masks(demos, spec)
    except InputError as error:
        raise InputError(f"{source} does not fit the env {spec.name}: {error}.") from None
    return with_time_limits(dataclasses.replace(demos, obs=obs, action=action, next_obs=next_obs), spec.horizon, source)


def _for_team(demos: Demos, spec: EnvSpec) -> Demos:
    """Without a status, all agents always act. Their own rewards come in the env's order."""
    given, actors = demos.obs.dtype.names or (), demos.action.dtype.names or spec.agents
    if STATE in children(spec.observation_space) and STATE not in given:
        raise InputError(f"its observations lack the env's state(), as the part {STATE}. Set env.use_state=False")
    if STATUS not in given:
        status = {STATUS: np.full((len(demos), len(spec.agents)), ACTING)}
        obs, next_obs = (as_records({key: rows[key] for key in given} | status) for rows in (demos.obs, demos.next_obs))
        demos = dataclasses.replace(demos, obs=obs, next_obs=next_obs)
    if demos.agent_rewards is None:
        return demos
    if set(actors) != set(spec.agents) or demos.agent_rewards.shape[1] != len(actors):
        raise InputError(f"it needs an action, and one of agent_rewards, for each of {', '.join(spec.agents)}")
    own = demos.agent_rewards[:, [actors.index(agent) for agent in spec.agents]]
    return dataclasses.replace(demos, agent_rewards=own, reward=own.mean(1) if demos.reward is None else demos.reward)


def _with_fitting_masks(demos: Demos, spec: EnvSpec) -> Demos:
    options = sum(option_counts(spec.action_space))
    if demos.action_mask is None or demos.next_action_mask is None or not options or not spec.uses_masks:
        return dataclasses.replace(demos, action_mask=None, next_action_mask=None)
    if found := {demos.action_mask.shape[1], demos.next_action_mask.shape[1]} - {options}:
        raise InputError(
            f"its action masks have {found.pop()} values, and {spec.action_space} needs {options}. If they mean "
            'something else, set columns={"action_mask": None}'
        )
    # Where an episode has ended, nothing may be legal. A value is still taken there, and must be finite.
    next_mask = demos.next_action_mask | ~demos.next_action_mask.any(1, keepdims=True)
    return dataclasses.replace(demos, next_action_mask=next_mask)


def _any_actions(space: Any, rows: int) -> np.ndarray:
    values = np.concatenate([blank(leaf).ravel() for _, leaf in leaves(space)])
    is_choice = isinstance(space, Discrete | MultiDiscrete)
    dtype = np.int64 if is_choice else space.dtype if isinstance(space, MultiBinary) else np.float32
    return np.tile(values.astype(dtype), (rows, 1)).reshape(rows, *packed_shape(space))


def _fit_actions(column: np.ndarray, space: Any, what: str, source: str) -> np.ndarray:
    action = _fit(column, space, what)
    if not isinstance(space, Box):
        return action
    if column.dtype.kind != "f":
        raise InputError(f"its {what} are whole numbers, and the env takes {space}")
    # The env never sees an action beyond its bounds, and a discriminator would win on range alone.
    beyond = _outside(action, space, 1e-3)
    if len(action) > 1 and (beyond.mean() > 2 / 3 or (len(action) >= 20 and beyond.mean(0).max() > 0.9)):
        raise InputError(
            f"its {what} run from {action.min():.3g} to {action.max():.3g}, and up to {beyond.mean(0).max():.1%} of "
            f"them lie beyond the bounds of {space}, so the units differ. Convert them, or set env.act_scale as it was "
            "when they were recorded. If the env clipped them, clip them too"
        )
    if share := _outside(action, space, 0.0).mean():
        logger.warning("%s: %.1f%% of the action values lie beyond the bounds, and are clipped.", source, 100 * share)
        return action.clip(space.low, space.high).astype(np.float32)
    return action


def _fit_observations(column: np.ndarray, spec: EnvSpec) -> np.ndarray:
    space = spec.observation_space
    fitted = _fit_parts(column if is_nested(space) else _observed_feature(column, space), space, "observations", _fit)
    return np.where(np.isin(np.arange(fitted[0].size), spec.hidden), 0, fitted) if spec.hidden else fitted


def _observed_feature(column: np.ndarray, space: Any) -> np.ndarray:
    """LeRobot's features are all that was recorded. An env with one observation has the only one of its shape."""
    names = column.dtype.names or ()
    fitting = [name for name in names if column[name].shape[1:] == space.shape]
    return (
        column[fitting[0]] if len(fitting) == 1 and all(name.startswith("observation.") for name in names) else column
    )


def _fit_parts(column: np.ndarray, space: Any, what: str, fit: Callable[..., np.ndarray]) -> np.ndarray:
    """Fits each part of a Dict or Tuple space, and packs the parts. A Tuple's may come as one flat vector."""
    if not is_nested(space):
        return fit(column, space, what)
    parts = list(leaves(space))
    sizes = [math.prod(leaf.shape) for _, leaf in parts]
    if column.dtype.names:
        try:
            columns = [part_at(column, path) for path, _ in parts]
        except InputError as error:
            example = json.dumps({"action" if what == "actions" else "obs": dict.fromkeys(children(space), "...")})
            raise InputError(
                f"{error}. Its {what} have {', '.join(column.dtype.names)}. Give the file's name for each of the "
                f"env's keys, as in columns={example:.2000}"
            ) from None
    elif column.shape[1:] == (sum(sizes),):
        if _has_keys(space):
            example = json.dumps({f"{'action' if what == 'actions' else 'obs'}_parts": _positions(space, 0)})
            raise InputError(
                f"its {what} do not name their parts, and a Dict's may be in any order. Give each part's positions. In "
                f"the space's own order, that is columns={example:.2000}"
            )
        split = np.split(column, np.cumsum(sizes)[:-1], axis=1)
        columns = [part.reshape(-1, *leaf.shape) for part, (_, leaf) in zip(split, parts, strict=True)]
    else:
        raise InputError(f"its {what} have shape {column.shape[1:]}, and the env's are {space}")
    tree: dict[str, Any] = {}
    for (path, leaf), part in zip(parts, columns, strict=True):
        branch = functools.reduce(lambda node, key: node.setdefault(key, {}), path[:-1], tree)
        branch[path[-1]] = fit(part, leaf, f"{what} of {'.'.join(path)}")
    packer = Packer(space)
    if what == "observations" and column.dtype == _packed_type(packer, column) and column.flags.c_contiguous:
        return column.view(packer.dtype).reshape(len(column), -1)  # laid out so already, as frames are
    return packer.pack(tree)


def _packed_type(packer: Packer, column: np.ndarray) -> np.dtype | None:
    with suppress(InputError):  # its parts have axes of length 1, or no names
        return packer.fields(packer.pack(column[:1])).dtype
    return None


def _has_keys(space: Any) -> bool:
    """Whether the space holds a Dict with several keys, whose order in a flat vector would be ambiguous."""
    is_dict = isinstance(space, Dict) and len(space) > 1
    return is_dict or (is_nested(space) and any(map(_has_keys, children(space).values())))


def _positions(space: Any, start: int) -> Any:
    if not is_nested(space):
        return np.arange(start, start + math.prod(space.shape)).reshape(space.shape).tolist()
    found = {}
    for key, child in children(space).items():
        found[key], start = _positions(child, start), start + math.prod(packed_shape(child))
    return found


def _fit(column: np.ndarray, space: Any, what: str) -> np.ndarray:
    shape, wanted = column.shape[1:], space.shape or ()
    if column.dtype.names:
        key = "action" if what.startswith("actions") else "obs"
        raise InputError(
            f"its {what} have the parts {', '.join(column.dtype.names)}, and the env's are {space}. To put parts side "
            f'by side, list them in order, as in columns={{"{key}": ["{key}.{column.dtype.names[0]}", ...]}}'
        )
    if [size for size in shape if size != 1] != [size for size in wanted if size != 1]:
        raise InputError(f"its {what} have shape {shape}, and the env's have {wanted}")
    column = column.reshape(len(column), *wanted)
    if isinstance(space, Discrete | MultiDiscrete):
        count = space.n if isinstance(space, Discrete) else space.nvec
        valid = (column == np.round(column)) & (column >= space.start) & (column < space.start + count)
        if not valid.all():
            raise InputError(f"its {what} include {column[~valid][0]}, which is not in {space}")
        return column.astype(np.int64, copy=False)
    if isinstance(space, MultiBinary) and what.startswith("actions") and not np.isin(column, (0, 1)).all():
        raise InputError(f"its {what} are not all 0 or 1, and the env's are {space}")
    if space.dtype.kind != "f" and column.dtype.kind == "f" and (column % 1).any():
        raise InputError(f"its {what} hold fractions, and the env's are {space}")
    if isinstance(space, Box) and not what.startswith("actions") and (share := _share_outside(column, space)) > 0.5:
        raise InputError(f"{share:.0%} of its {what} lie outside {space}")
    return column.astype(np.float32 if np.issubdtype(space.dtype, np.floating) else space.dtype, copy=False)


def _share_outside(column: np.ndarray, space: Box) -> float:
    """The share of rows that lie beyond the bounds, estimated from about a thousand, or fewer if they are large."""
    return _outside(column[:: max(len(column) // 1000, column.size // 2**20) + 1], space, 1e-3).any(1).mean()


def _outside(column: np.ndarray, space: Box, margin: float) -> np.ndarray:
    """[row, value]: which lie beyond the bounds."""
    return ((column < space.low - margin) | (column > space.high + margin)).reshape(len(column), -1)
