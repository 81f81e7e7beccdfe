"""Brings a file's columns to one row a step, whether it holds them end to end or episode by episode."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.types import Columns
from ding.data.demos.base import checked_columns, no_actions
from ding.data.demos.names import VECTORS
from ding.data.demos.tables import Picked
from ding.data.demos.trees import as_array, opened, rows_of, shape_of

FLAGS = ("terminated", "truncated", "done", "not_done")
_OF_EPISODES = ("episode_ends", "episode_lengths")
_COUNTED = ("action", "reward", "next_obs", "obs")  # the first that a file has gives its number of steps
_LABELS = ("episode", "step", "env")


def flat_steps(picked: Picked, notes: list[str]) -> Columns:
    """The columns of `Demos.from_arrays`, and perhaps `step` and `env`, checked and in the file's order.

    `episode` stands for every way of saying where episodes are, other than flags. Warnings are added to `notes`.
    """
    parts = dict(picked.parts)
    marks = {name: as_array(parts.pop(name)[0], name).ravel() for name in _OF_EPISODES if name in parts}
    lengths: np.ndarray | None
    if picked.table.episodes or _has_episode_axis(parts, picked):
        columns, lengths = _end_to_end(parts, picked.table.episodes)
        if "episode_lengths" in marks:
            columns, lengths = _without_padding(columns, lengths, marks["episode_lengths"])
        elif _seems_time_major(columns, lengths):
            notes.append(
                "Its first axis is read as episodes, but its observations change more smoothly along that axis than "
                "along the second. If it is laid out as [step, env], swap the two axes."
            )
    else:
        columns = {name: _side_by_side([as_array(part, name) for part in parts[name]], name) for name in parts}
        if picked.table.guesses.keys() == {"obs", "action"} and isinstance(parts["obs"][0], np.ndarray):
            columns["action"] = columns["action"][: len(columns["obs"]) - 1]  # of a pair, the last is never taken
        lengths = _lengths_from(marks, _count_steps(columns))
    if (
        "value_gamma" in picked.table.columns
        and "next_obs" in columns
        and columns.get("reward", np.zeros(1))[0].size > 1
    ):
        columns = _unfolded(columns, as_array(picked.table.columns["value_gamma"], "value_gamma").ravel())
    return _aligned(columns, lengths)


def _has_episode_axis(parts: dict[str, list[Any]], picked: Picked) -> bool:
    """Whether each row is an episode, and not a step."""
    shapes = {name: shape_of(found[0])[1:] for name, found in parts.items()}
    obs, others = shapes["obs"], [shapes[name] for name in ("action", "reward", "next_obs") if name in shapes]
    if not (obs and all(others)) or "value_gamma" in picked.table.columns:
        return False
    if len(counts := {shape[0] for shape in others} or {obs[0]}) > 1 or obs[0] - (steps := counts.pop()) not in (0, 1):
        return False
    if isinstance(rows := opened(parts["obs"][0]), list) and len({shape_of(row)[:1] for row in rows}) > 1:
        return True
    flags = [shapes[name] for name in FLAGS if name in shapes]
    if steps == 1 or "reward" in shapes or any(flags):
        return steps > 1 and ("reward" in shapes or (steps,) in [shape[:1] for shape in flags])
    is_image = len(obs) == 3 and steps <= 4 and len(shapes.get("action", ())) == 1
    return "action" in shapes and len(obs) > 1 and not is_image and (not flags or obs[0] > steps)


def _end_to_end(parts: dict[str, list[Any]], labels: Sequence[str]) -> tuple[Columns, np.ndarray]:
    """And each episode's number of steps. A column with one value an episode stays as it is."""
    columns, sizes = {}, {}
    for name, found in parts.items():
        joined = [_joined(part, name, labels) for part in found]
        columns[name] = _side_by_side([column for column, _ in joined], name)
        if joined[0][1] is not None:
            sizes[name] = joined[0][1]
    lengths = next(sizes[name] for name in _COUNTED if name in sizes)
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
    return {name: column for name, column in columns.items() if name not in _LABELS or name in sizes}, lengths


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


def _side_by_side(arrays: list[np.ndarray], name: str) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0]
    if len({array.shape[:1] for array in arrays}) > 1 or any(array.dtype.kind not in "biuf" for array in arrays):
        raise InputError(f"The columns that make up {name} must be numbers, and have one length.")
    return np.column_stack([array.reshape(len(array), -1) for array in arrays])


def _without_padding(columns: Columns, sizes: np.ndarray, lengths: np.ndarray) -> tuple[Columns, np.ndarray]:
    if len(lengths) != len(sizes) or (lengths > sizes).any():
        raise InputError(f"Its {len(lengths)} episode lengths do not fit its {len(sizes)} episodes.")
    lengths, kept = lengths.astype(int), dict(columns)
    for name, extra in itertools.product(columns, (0, 1)):
        if len(columns[name]) == (sizes + extra).sum():
            place = np.concatenate([np.arange(size) for size in sizes + extra])
            kept[name] = columns[name][place < np.repeat(lengths + extra, sizes + extra)]
    return kept, lengths


def _seems_time_major(columns: Columns, lengths: np.ndarray) -> bool:
    """Where there is a `next_obs`, the chain of observations settles it."""
    obs, (count, length) = columns["obs"], (len(lengths), lengths[0])
    if "next_obs" in columns or obs.dtype.kind != "f" or not 1 < length < count or len(obs) != count * length:
        return False
    grid = obs.reshape(count, length, -1)[:100]
    return bool(0 < 2 * np.abs(np.diff(grid, axis=0)).mean() < np.abs(np.diff(grid, axis=1)).mean())


def _count_steps(columns: Columns) -> int:
    column = next(columns[name] for name in _COUNTED if name in columns)
    return len(column) if column.ndim else 0


def _lengths_from(marks: Columns, steps: int) -> np.ndarray | None:
    if "episode_lengths" in marks:
        lengths = marks["episode_lengths"].astype(int)
    elif "episode_ends" in marks:  # the last end may be left out
        ends = marks["episode_ends"].astype(int).tolist()
        lengths = np.diff([0, *ends, *([] if ends[-1:] == [steps] else [steps])])
    else:
        return None
    if (lengths < 1).any() or lengths.sum() != steps:
        name = "episode_lengths" if "episode_lengths" in marks else "episode_ends"
        raise InputError(
            f"What is read as {name} does not part its {steps:,} steps into episodes. "
            f'If it means something else, set columns={{"{name}": None}}.'
        )
    return lengths


def _unfolded(columns: Columns, value_gamma: np.ndarray) -> Columns:
    """One-step rows, from DI-engine's rows that look n steps ahead.

    An env's rows come in consecutive runs. Only a run's last row looks one step ahead, so it is discounted least.
    """
    last = value_gamma == value_gamma.max()
    if last.all() or not last[-1]:
        raise InputError("Its rows hold n-step returns that cannot be taken apart. Record it with policy.nstep=1.")
    next_obs = columns["next_obs"].copy()
    next_obs[~last] = columns["obs"][1:][~last[:-1]]
    flags = {name: columns[name].ravel().astype(bool) & last for name in FLAGS if name in columns}
    return columns | flags | {"next_obs": next_obs, "reward": columns["reward"][:, 0]}


def _aligned(columns: Columns, lengths: np.ndarray | None) -> Columns:
    steps = _count_steps(columns)
    labels = {name: columns.pop(name) for name in _LABELS if name in columns}
    labels = {name: column.ravel() for name, column in labels.items() if column.size == steps}  # else it is no label
    starts = columns.pop("episode_start", None)
    if lengths is not None:
        lengths = lengths[lengths > 0]
        labels.setdefault("episode", np.repeat(np.arange(len(lengths)), lengths))
    elif starts is not None:
        labels.setdefault(
            "episode", checked_columns({"obs": np.empty(steps, bool), "starts": starts})["starts"].cumsum()
        )
    last = np.append(labels["episode"][1:] != labels["episode"][:-1], True) if "episode" in labels else None
    last = np.arange(steps) == steps - 1 if last is None else last

    for name in FLAGS:  # one value for a whole episode says how it ended
        if name in columns and columns[name].size == last.sum() != steps:
            ended = np.zeros(steps, bool)
            ended[last] = columns[name].ravel()
            columns[name] = ended
            columns.setdefault("truncated", last & ~ended)
    if "next_obs" not in columns and columns["obs"].ndim and len(columns["obs"]) > steps > 0:
        columns |= _with_last_observations(columns, last)

    columns = checked_columns({"obs": None, "action": no_actions(steps)} | columns)
    for name in VECTORS:  # an axis of length 1 is a batch of one env, or a Discrete action as a column
        if name in columns and (column := columns[name]).shape[1:2] == (1,):
            is_discrete = name == "action" and column.ndim == 2 and column.dtype.kind in "iu"
            columns[name] = column[:, 0] if column.ndim == 3 or is_discrete else column
    return _with_two_flags(columns) | labels


def _with_last_observations(columns: Columns, last: np.ndarray) -> Columns:
    """From an `obs` that has a row more for each episode, or for the whole."""
    obs, steps = columns["obs"], len(last)
    flags = [columns[name].ravel() != 0 for name in FLAGS[:3] if name in columns and columns[name].size == steps]
    for ends in (last, np.any([last, *flags], axis=0)):
        if len(obs) == steps + ends.sum():
            rows = np.arange(steps) + ends.cumsum() - ends
            return {"obs": obs[rows], "next_obs": obs[rows + 1]}
    if len(obs) != steps + 1 or last.sum() > 1:
        raise InputError(
            f"It has {len(obs):,} observations for {steps:,} steps in {ends.sum():,} episodes. "
            "Either each episode has its last observation, or none has."
        )
    return {"obs": obs[:-1]}


def _with_two_flags(columns: Columns) -> Columns:
    """`done` stands for both kinds of end. It is a termination unless another flag says otherwise."""
    flags = {name: columns.pop(name) != 0 for name in FLAGS if name in columns}
    if "not_done" in flags:
        flags.setdefault("done", ~flags.pop("not_done"))
    if (done := flags.pop("done", None)) is not None:
        if "terminated" in flags:
            flags["truncated"] = flags.get("truncated", False) | (done & ~flags["terminated"])
        else:
            flags["terminated"] = done & ~flags["truncated"] if "truncated" in flags else done
    return columns | flags
