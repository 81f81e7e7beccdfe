"""Flattens columns of shape [episode, step, ...] to one row a step."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.types import Columns
from ding.data.demos import continuity
from ding.data.demos.names import FLAGS, LABELS, VECTORS
from ding.data.demos.trees import as_array, opened, rows_of, shape_of

Parts = dict[str, list[Any]]
"""For each of our names, the file's columns that make it up."""

COUNTED = ("action", "reward", "next_obs", "obs")
"""The first of these that a file has gives its number of steps."""

_MOST_CHANNELS = 4


def has_episode_axis(parts: Parts) -> bool:
    """Whether each row is an episode, and not a step."""
    shapes = {name: shape_of(found[0])[1:] for name, found in parts.items()}
    obs, action = shapes["obs"], shapes.get("action")
    if not obs or action == () or (action and obs[0] - action[0] not in (0, 1)):
        return False
    if isinstance(rows := opened(parts["obs"][0]), list) and len({shape_of(row)[:1] for row in rows}) > 1:
        return True
    steps = (action or shapes.get("reward") or obs)[0]
    if steps == 1 or "reward" in shapes:
        return steps > 1 and (shapes["reward"][:1] == (steps,) or (len(action or ()) > 1 and steps > _MOST_CHANNELS))
    if (steps,) in (flags := [shapes[name][:1] for name in FLAGS if name in shapes]):
        return True
    if not action or len(obs) < 2:
        return False
    # An image's first axis, or a matrix's, may by chance be as long as a vector of actions.
    return (
        len(action) > 1 or (steps > _MOST_CHANNELS and (not flags or obs[0] > steps)) or (len(obs) == 2 and not flags)
    )


def end_to_end(parts: Parts, labels: Sequence[str], named: Collection[str]) -> tuple[Columns, np.ndarray]:
    """The columns with one row a step, and each episode's length. A column with one value an episode stays as it is."""
    columns, sizes = {}, {}
    for name, found in parts.items():
        joined = [_joined(part, name, labels) for part in found]
        columns[name] = side_by_side([column for column, _ in joined], name, named)
        if joined[0][1] is not None:
            sizes[name] = joined[0][1]
    lengths = next(sizes[name] for name in COUNTED if name in sizes)
    for name, found_sizes in sizes.items():
        if name in FLAGS and set(found_sizes) == {1}:
            continue
        if len(found_sizes) != len(lengths):
            raise InputError(f"{name} has {len(found_sizes)} episodes, but the other columns have {len(lengths)}.")
        extra = int(name == "obs" and (found_sizes == lengths + 1).any())
        for row in np.flatnonzero(found_sizes != lengths + extra)[:1]:
            advice = " Either each episode has its last observation, or none has." * (name == "obs")
            raise InputError(
                f"Episode {labels[row] if labels else row} has {found_sizes[row]} rows of {name} for {lengths[row]} "
                f"steps.{advice}"
            )
    return {name: column for name, column in columns.items() if name not in LABELS or name in sizes}, lengths


def _joined(part: Any, name: str, labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray | None]:
    if len(shape := shape_of(part)) < 2 and name not in VECTORS:
        return as_array(part, name), None
    if isinstance(part, np.ndarray) and part.ndim > 1:
        return part.reshape(-1, *shape[2:]), np.full(shape[0], shape[1])
    arrays: list[np.ndarray] = []
    for label, episode in zip(labels or itertools.count(), rows_of(part), strict=False):
        try:
            arrays.append(array := as_array(episode, name))
            if not array.ndim:
                raise InputError(f"It has no {name}.")
            if array.shape[1:] != arrays[0].shape[1:] and len(array) and len(arrays[0]):
                raise InputError(f"Its rows of {name} have shape {array.shape[1:]}, unlike the first episode's.")
        except InputError as error:
            raise InputError(f"Episode {label}: {error}") from None
    return np.concatenate([array for array in arrays if len(array)] or arrays), np.array([*map(len, arrays)])


def side_by_side(arrays: list[np.ndarray], name: str, named: Collection[str]) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0]
    if len({array.shape[:1] for array in arrays}) > 1 or any(array.dtype.kind not in "biuf" for array in arrays):
        raise InputError(f"The columns that make up {name} must be numbers, and have one length.")
    joined = np.column_stack([array.reshape(len(array), -1) for array in arrays])
    if joined.shape[1] > len(arrays) and name not in named and not (name == "next_obs" and "obs" in named):
        raise InputError(
            f"Several numbered arrays could be {name}, and each has several values a step, so one may be next_obs. "
            f'Name them, as in columns={{"obs": "obs1", "next_obs": "obs2"}}, or list those that make up {name}.'
        )
    return np.asarray(joined.any(1)) if name in FLAGS else joined


def without_padding(columns: Columns, sizes: np.ndarray, lengths: np.ndarray) -> tuple[Columns, np.ndarray]:
    if len(lengths) != len(sizes) or (lengths > sizes).any():
        raise InputError(f"Its {len(lengths)} episode lengths do not fit its {len(sizes)} episodes.")
    lengths, kept = lengths.astype(int), dict(columns)
    for name, extra in itertools.product(columns, (0, 1)):
        if len(columns[name]) == (sizes + extra).sum():
            place = np.concatenate([np.arange(size) for size in sizes + extra])
            kept[name] = columns[name][place < np.repeat(lengths + extra, sizes + extra)]
    return kept, lengths


def seems_time_major(columns: Columns, lengths: np.ndarray) -> bool:
    """Whether the two leading axes look like [step, env]. With a `next_obs`, `by_chain` decides that later."""
    count, length = len(lengths), lengths[0]
    if "next_obs" in columns or min(count, length) < 2 or np.ptp(lengths) or len(columns["obs"]) != count * length:
        return False
    ends = [columns[name] != 0 for name in FLAGS[:3] if name in columns]
    if any(flags.size == count for flags in ends):
        return False
    ended = np.any([flags.reshape(count, length) for flags in ends] or np.zeros((1, count, length)), axis=0)
    if ended[:, -1].any() and not ended[:, :-1].any():
        return False
    if ended[-1].all() and not ended[:, -1].all():  # every env ends in the last row
        return True
    grid = continuity.features(columns["obs"], rows=max(continuity.MOST_ROWS // length, 2) * length)
    return continuity.runs_down(grid.reshape(len(grid) // length, length, -1))


def swapped(columns: Columns, lengths: np.ndarray) -> Columns:
    """Reorders flattened [step, env] arrays so that each env's steps are together, and adds the column `env`."""
    count, envs = len(lengths), lengths[0]
    if np.ptp(lengths) or any(len(column) != count * envs for column in columns.values()):
        raise InputError("columns says that its axes are [step, env], but its arrays differ in their lengths.")
    order = np.arange(count * envs).reshape(count, envs).T.ravel()
    return {name: column[order] for name, column in columns.items()} | {"env": np.arange(envs).repeat(count)}
