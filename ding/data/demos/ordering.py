"""Brings each episode's rows together and in order: by ids and step numbers, or by matching `next_obs` to `obs`."""

from collections import defaultdict

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import plain_arrays
from ding.core.types import Columns


def run_ends(label: np.ndarray) -> np.ndarray:
    """The last row of each run of one value."""
    return np.append(label[1:] != label[:-1], True)


def numbered(last: np.ndarray) -> np.ndarray:
    """A label for each row, counting from 0, given each run's last row. It is the inverse of `run_ends`."""
    return np.cumsum(last) - last


def flagged(steps: Columns) -> np.ndarray:
    none = np.zeros(len(steps["obs"]), bool)
    return steps.get("terminated", none) | steps.get("truncated", none)


def same_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each row, whether the two arrays are equal to the precision of float32."""
    same = np.ones(len(first), bool)
    for left, right in zip(plain_arrays(first), plain_arrays(second), strict=True):
        values, size = tuple(range(1, left.ndim)), max(2**18 * len(left) // max(left.size, 1), 1)
        for rows in (slice(start, start + size) for start in range(0, len(left), size)):  # so that little is held
            equal = (left[rows] == right[rows]).all(values)
            if left.dtype.kind == "f" and not equal.all():
                equal[~equal] = np.isclose(left[rows][~equal], right[rows][~equal], rtol=1e-6, atol=1e-6).all(values)
            same[rows] &= equal
    return same


def is_counter(values: np.ndarray) -> bool:
    """Whether a column with a name such as `t` counts steps, and is not a time or a temperature."""
    if values.dtype.kind not in "iuf" or len(distinct := np.unique(values)) < 2 or (distinct % 1).any():
        return False
    strides = np.diff(distinct.astype(float))
    has_every_number = distinct[0] in (0, 1) and strides.max() == 1
    return bool(has_every_number or np.mean(np.diff(values.astype(float)) == strides.min()) > 0.6)


def follows(steps: Columns) -> np.ndarray:
    """Whether each row's `next_obs` is the following row's `obs`."""
    return np.append(same_rows(steps["next_obs"][:-1], steps["obs"][1:]), False)


def by_episode(steps: Columns) -> Columns:
    """The rows of each `episode` together, in the order of their first rows."""
    ids = steps["episode"]
    return dict(
        steps if (ids[1:] >= ids[:-1]).all() else _reordered(steps, np.argsort(_by_first_row(ids), kind="stable"))
    )


def by_labels(steps: Columns, notes: list[str]) -> Columns:
    """Sorts the rows by `env`, `episode` and `step`. The first two are renumbered in order, and `step` is dropped."""
    steps = dict(steps)
    if "step" in steps and steps["step"].dtype.kind not in "iuf":
        del steps["step"]
    for name in {"episode", "env"} & steps.keys():
        steps[name] = _by_first_row(steps[name])
    if "env" in steps:
        steps = _reordered(steps, np.argsort(steps["env"], kind="stable"))
        if "episode" in steps:
            steps["episode"] = _by_first_row(steps["env"] * len(steps["env"]) + steps["episode"])
    if "episode" in steps or "step" in steps:
        steps = _by_ids(steps, notes)
    if "step" in steps:
        steps = _with_gaps_marked(steps, notes)
    return {name: column for name, column in steps.items() if name != "step"}


def _by_ids(steps: Columns, notes: list[str]) -> Columns:
    rows = len(steps["obs"])
    ids = steps.get("episode", steps.get("env", np.zeros(rows, int)))
    order = np.argsort(ids, kind="stable")
    if "step" in steps:
        by_step = np.lexsort((steps["step"], ids))
        if (run_ends(ids[by_step]) | run_ends(steps["step"][by_step])).all():  # no step number stands twice
            if (by_step != order).any():
                notes.append("Its rows are not in the order of their step numbers, and are put in it.")
            return _reordered(steps, by_step)

    steps, last = _reordered(steps, order), run_ends(ids[order])
    comes_back = np.append(np.diff(order) != 1, False) & ~last  # an id comes back after others
    if "step" in steps:
        restarts = np.append(np.diff(steps["step"].astype(float)) < 0, False)
        if "episode" not in steps and not restarts.any():
            raise InputError(
                "Its step numbers repeat, as if several envs took turns. Name the column that tells them apart, as in "
                'columns={"env": "worker"}. If they count something else, set columns={"step": None}.'
            )
        if "episode" in steps and (restarts & ~last & ~comes_back).any():
            notes.append("Its step numbers start again inside what it marks as one episode, which is parted there.")
        last |= restarts | (comes_back & ~run_ends(steps["step"]))
    elif "next_obs" in steps and follows(steps).any():
        last |= comes_back & (~follows(steps) | flagged(steps))
    elif 0 < 2 * comes_back.sum() < (~last).sum() and not np.array_equal(flagged(steps), last):
        last |= comes_back
        if (comes_back & ~flagged(steps)).any():
            notes.append("An episode's id comes back later, as in files that were joined. Each stretch is an episode.")
    episode = numbered(last)
    first_rows = order[np.append(True, last[:-1])]
    return _reordered(steps | {"episode": episode}, np.argsort(first_rows[episode], kind="stable"))


def _with_gaps_marked(steps: Columns, notes: list[str]) -> Columns:
    """Where steps are missing, the following row's `obs` is not `next_obs`."""
    step, last = steps["step"], flagged(steps) | run_ends(steps.get("episode", steps.get("env", steps["step"] * 0)))
    if (step % 1).any() or last.all():
        return steps
    strides = np.diff(step.astype(float), append=0)
    if (gaps := (strides > max(strides[~last].min(), 1)) & ~last).any():
        notes.append(f"Its step numbers jump in {gaps.sum():,} places, so steps are missing.")
        steps = steps if "next_obs" in steps else steps | {"unknown_next_obs": gaps}
    firsts = step[np.append(True, last[:-1])]
    # A count that runs on from one episode to the next says nothing of their beginnings.
    if 0 < (late := np.count_nonzero(firsts > firsts.min())) < len(firsts) - 1:
        notes.append(f"By its step numbers, {late:,} episodes lack their beginning, so their returns are partial.")
    return steps


def by_chain(steps: Columns, always: bool) -> Columns | None:
    """Regroups the interleaved rows of several envs: each stretch continues the one whose `next_obs` is its `obs`.

    The result has `episode`. Without `always`, it is None unless this joins most of the stretches.
    """
    ended = flagged(steps)
    last = ended | ~follows(steps)
    ends = np.flatnonzero(last)
    breaks, starts = np.count_nonzero(~ended[ends[:-1]]), np.append(0, ends[:-1] + 1)
    if not breaks:
        return None
    waiting: defaultdict[bytes, list[int]] = defaultdict(list)
    labels = []
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        candidates = waiting.get(steps["obs"][start : start + 1].tobytes())
        labels.append(candidates.pop() if candidates else start)
        if not ended[end]:
            waiting[steps["next_obs"][end : end + 1].astype(steps["obs"].dtype).tobytes()].append(labels[-1])
    links = len(labels) - len(set(labels))
    if not always and (links < 2 or 2 * links <= breaks):
        return None
    episode = np.repeat(labels, ends - starts + 1)
    return _reordered(steps | {"episode": episode}, np.argsort(episode, kind="stable"))


def _by_first_row(label: np.ndarray) -> np.ndarray:
    """Any values, as numbers in the order in which they first appear."""
    _, first_rows, inverse = np.unique(label, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[inverse]


def _reordered(steps: Columns, order: np.ndarray) -> Columns:
    return steps if (np.diff(order) == 1).all() else {name: column[order] for name, column in steps.items()}
