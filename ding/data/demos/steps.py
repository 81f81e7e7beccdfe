"""Brings a file's columns to one row a step, whether it holds them end to end or episode by episode."""

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import plain_arrays
from ding.core.types import Columns
from ding.data.demos import axes, buffers, continuity, readings
from ding.data.demos.base import checked_columns, no_actions
from ding.data.demos.names import FLAGS, HOW_TO_GIVE, LABELS, VECTORS
from ding.data.demos.ordering import flagged, is_counter, numbered, run_ends
from ding.data.demos.successes import with_successes
from ding.data.demos.tables import Picked
from ding.data.demos.trees import as_array
from ding.data.demos.tuples import USUAL_ORDER

_OF_EPISODES = ("episode_ends", "episode_lengths")


def flat_steps(picked: Picked, notes: list[str]) -> Columns:
    """The columns of `Demos.from_arrays`, and perhaps `step` and `env`, checked and in the file's order.

    `episode` stands for every way of saying where episodes are, other than flags. Warnings are added to `notes`.
    """
    parts, table = dict(picked.parts), picked.table
    _note_unusual_order(picked, notes)
    marks = {name: as_array(parts.pop(name)[0], name).ravel() for name in _OF_EPISODES if name in parts}
    written = None if table.episodes else buffers.written_rows(parts, table.columns)
    parts = parts if written is None else buffers.unrolled(parts, table.columns, written)
    is_n_step, last = "value_gamma" in table.columns, None
    is_flat = is_n_step or table.is_declared or buffers.is_ring(table.columns)
    if table.episodes or "axes" in picked.names.readings or (not is_flat and axes.has_episode_axis(parts)):
        columns, last = _end_to_end(with_successes(parts, table.columns, by_episode=True), marks, picked, notes)
    else:
        columns = _side_by_side(with_successes(parts, table.columns, by_episode=False), picked)
    if "action" in columns and columns["action"].dtype.kind in "SU":
        columns["action"] = readings.action_numbers(columns["action"], picked.names)
    if is_n_step and {"next_obs", "reward"} <= columns.keys() and columns["reward"][0].size > 1:
        columns = buffers.unfolded(columns, as_array(table.columns["value_gamma"], "value_gamma").ravel())

    steps = _count_steps(columns)
    labels = {name: column.ravel() for name in LABELS if (column := columns.pop(name, np.empty(0))).size == steps > 0}
    if "step" in labels and "step" not in picked.named and not is_counter(labels["step"]):
        del labels["step"]
    marks |= {"episode_start": columns.pop("episode_start").ravel()} if "episode_start" in columns else {}
    if (episode := _episode_labels(labels.get("episode"), last, marks, steps, picked, notes)) is not None:
        labels["episode"] = episode
    columns = readings.with_named_parts(_aligned(columns, episode), picked.names) | labels
    if picked.found.get("done") == ["is_last"] and "done" not in picked.named and "next_obs" not in columns:
        return buffers.without_final_rows(columns)
    return _one_end_each(columns) if table.are_named and "episode" in columns else columns


def is_pair(picked: Picked) -> bool:
    """Whether the file is just `(states, actions)`, as arrays."""
    is_bare = picked.table.guesses.keys() == {"obs", "action"} and not picked.table.episodes
    return is_bare and isinstance(picked.parts["obs"][0], np.ndarray)


def _end_to_end(
    parts: axes.Parts, marks: Columns, picked: Picked, notes: list[str]
) -> tuple[Columns, np.ndarray | None]:
    """Flattens two leading axes. Also returns each episode's last row, or None if the axes are [step, env]."""
    columns, lengths = axes.end_to_end(parts, picked.table.episodes, picked.named)
    if (order := picked.names.readings.get("axes")) and order[0] == "step":
        return axes.swapped(columns, lengths), None
    if "episode_lengths" in marks:
        columns, lengths = axes.without_padding(columns, lengths, marks.pop("episode_lengths"))
    elif not (order or picked.table.are_named or "episode" in columns) and axes.seems_time_major(columns, lengths):
        raise InputError(
            f"Its arrays begin with axes of {len(lengths):,} and {lengths[0]:,}, which may be [step, env] or "
            '[episode, step]. Say which, with columns={"axes": ["step", "env"]} or '
            f'columns={{"axes": ["episode", "step"]}}.\n{HOW_TO_GIVE}'
        )
    if "reward" in columns and len(columns["reward"]) == len(lengths) != lengths.sum():
        del columns["reward"]
        notes.append("It has one reward for each episode, not for each step, so that is left out.")
    return columns, _last_rows(lengths)


def _side_by_side(parts: axes.Parts, picked: Picked) -> Columns:
    arrays = {name: [as_array(part, name) for part in found] for name, found in parts.items()}
    columns = {name: axes.side_by_side(found, name, picked.named) for name, found in arrays.items()}
    if is_pair(picked) and "action" in columns and "action" not in picked.named:
        if len(rows := np.flatnonzero(continuity.resets(columns["obs"]))):
            raise InputError(
                f"It is a pair of arrays, which would be one episode, but its observations jump after row {rows[0]}, "
                "as at a reset. Save it with a column that marks the episodes. Or read it as steps without marks, with "
                f'columns={{"obs": 0, "action": 1}}.\n{HOW_TO_GIVE}'
            )
        columns["action"] = columns["action"][: len(columns["obs"]) - 1]  # the last is never taken
    return columns


def _one_end_each(steps: Columns) -> Columns:
    """Where the file names its episodes, a flag inside one ends nothing. robomimic sets one on each solved step."""
    last = run_ends(steps["episode"])
    is_padded = flagged(steps)[~last].any() and not any(part.any() for part in plain_arrays(steps["obs"][last]))
    if is_padded or steps.keys().isdisjoint({"terminated", "truncated"}):
        return steps
    steps = steps | {name: steps[name] & last for name in ("terminated", "truncated", "unknown_end") if name in steps}
    return steps | {"truncated": steps.get("truncated", False) | (last & ~flagged(steps))}


def _note_unusual_order(picked: Picked, notes: list[str]) -> None:
    order = sorted(picked.found, key=lambda ours: picked.found[ours])
    is_usual = len(order) in (2, 5, 6) and tuple(order[:4]) == USUAL_ORDER[: len(order)]
    if picked.table.guesses and not (picked.named or is_usual):
        notes.append(f"Its values have no names, and are read as ({', '.join(order)}). If that is wrong, give columns.")


def _count_steps(columns: Columns) -> int:
    column = next(columns[name] for name in axes.COUNTED if name in columns)
    return len(column) if column.ndim else 0


def _last_rows(lengths: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(lengths.sum()), lengths.cumsum() - 1)


def _episode_labels(
    ids: np.ndarray | None, last: np.ndarray | None, marks: Columns, steps: int, picked: Picked, notes: list[str]
) -> np.ndarray | None:
    """An episode label for each step. Episode ids win over `last`, from a leading axis, which may hold mere batches."""
    is_stated = ids is not None
    if ids is None and last is not None:
        ids = numbered(last)
    for name, values in marks.items():
        title = picked.found[name][0]
        if (ends := _ends_from(name, title, values, steps)) is None:
            problem = f"{title} is taken for {name}, but does not part its {steps:,} steps into episodes"
            if name in picked.named or not (is_stated or picked.parts.keys() & FLAGS):
                raise InputError(f'{problem}. If it means something else, set columns={{"{name}": None}}.')
            notes.append(f"{problem}, and is left out.")
        elif ids is None or (ends & ~run_ends(ids)).any():
            if is_stated:
                notes.append(
                    f"{title} disagrees with its other marks of episodes. An episode ends wherever any says so."
                )
            ids = numbered(ends if ids is None else ends | run_ends(ids))
        is_stated |= ends is not None
    return ids


def _ends_from(name: str, title: str, values: np.ndarray, steps: int) -> np.ndarray | None:
    if values.dtype.kind not in "biuf":
        return None
    if name == "episode_start" and len(values) == steps:
        return np.append(values[1:] != 0, True)
    rows = values.astype(int).tolist()
    if name == "episode_ends" and title != "indices" and rows[-1:] == [steps - 1]:  # they are the last rows themselves
        rows = [row + 1 for row in rows]
    lengths = (
        np.array(rows)
        if name == "episode_lengths"
        else np.diff([0, *(row for row in rows if 0 != row != steps), steps])
    )
    return _last_rows(lengths) if (lengths > 0).all() and lengths.sum() == steps else None


def _aligned(columns: Columns, episode: np.ndarray | None) -> Columns:
    steps = _count_steps(columns)
    last = np.arange(steps) == steps - 1 if episode is None else run_ends(episode)
    for name in FLAGS:  # one value for a whole episode says how it ended
        if name in columns and columns[name].size == last.sum() != steps:
            ended = np.zeros(steps, bool)
            ended[last] = columns[name].ravel()
            columns[name] = ended
            columns.setdefault("truncated", last & ~ended)
            if name == "done":  # `imitation` sets it at time limits too
                columns.setdefault("unknown_end", ended)
    if "next_obs" not in columns and columns["obs"].ndim and len(columns["obs"]) > steps > 0:
        columns |= _with_last_observations(columns, last)

    columns = checked_columns({"obs": None, "action": no_actions(steps)} | columns)
    for name in VECTORS:  # an axis of length 1 is a batch of one env, or a Discrete action as a column
        if name in columns and (column := columns[name]).shape[1:2] == (1,):
            is_discrete = name == "action" and column.ndim == 2 and column.dtype.kind in "iu"
            columns[name] = column[:, 0] if column.ndim == 3 or is_discrete else column
    return _with_two_flags(columns)


def _with_last_observations(columns: Columns, last: np.ndarray) -> Columns:
    """Splits off `next_obs` from an `obs` that has one extra row for each episode, or one for the whole file."""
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
    """Turns `done` into `terminated` and `truncated`. Alone, it is a termination until a time limit says otherwise."""
    flags = {name: columns.pop(name) != 0 for name in FLAGS if name in columns}
    if "not_done" in flags:
        flags.setdefault("done", ~flags.pop("not_done"))
    if (done := flags.pop("done", None)) is not None:
        if not flags:
            columns.setdefault("unknown_end", done)
        if "terminated" in flags:
            flags["truncated"] = flags.get("truncated", False) | (done & ~flags["terminated"])
        else:
            flags["terminated"] = done & ~flags["truncated"] if "truncated" in flags else done
    return columns | flags
