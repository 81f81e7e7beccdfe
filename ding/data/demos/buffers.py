"""Reads replay buffers, RLDS episodes and n-step samples, whose rows are not plain steps in time order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.types import Columns
from ding.data.demos.axes import Parts
from ding.data.demos.names import FLAGS
from ding.data.demos.ordering import flagged, run_ends
from ding.data.demos.trees import as_array, opened, parts_of, shape_of


def is_ring(table: Mapping[str, Any]) -> bool:
    """Whether it is a Stable-Baselines3 buffer: arrays of [step, env], filled up to `pos`, or wholly if `full`."""
    return {"pos", "full", "n_envs"} <= table.keys()


def written_rows(parts: Parts, table: Mapping[str, Any]) -> np.ndarray | None:
    """The filled rows of a ring buffer, oldest first and negative before it wrapped. None for any other table."""
    pointers = [name for name in ("pos", "ptr", "idx") if name in table]
    fillings = [name for name in ("full", "size") if name in table]
    if not (pointers and fillings) or isinstance(opened(parts["obs"][0]), list):
        return None
    pointer, filling, capacity = opened(table[pointers[0]]), opened(table[fillings[0]]), shape_of(parts["obs"][0])[0]
    if not all(np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biu" for value in (pointer, filling)):
        return None
    count = int(filling) if fillings[0] == "size" else capacity if filling else int(pointer)
    count -= bool(
        count == capacity and table.get("optimize_memory_usage")
    )  # the newest next_obs lies on the oldest obs
    return np.arange(int(pointer) - count, pointer) if pointer <= capacity >= count else None


def unrolled(parts: Parts, table: Mapping[str, Any], rows: np.ndarray) -> Parts:
    """The buffer's `rows`. Stable-Baselines3's are put one env after another, with actions in the env's units."""
    kept = {name: [as_array(part, name)[rows] for part in found] for name, found in parts.items()}
    if not is_ring(table):
        return kept
    if not len(rows):
        raise InputError("It is a buffer that holds no steps.")
    flat = {name: [np.concatenate(part.swapaxes(0, 1)) for part in found] for name, found in kept.items()}
    if "dones" in table and "action" in flat:  # its on-policy buffers have none, and keep actions as they were
        flat["action"] = [_unscaled(part, parts_of(table.get("action_space")) or {}) for part in flat["action"]]
    return flat | {"env": [np.arange(table["n_envs"]).repeat(len(rows))]}


def _unscaled(action: np.ndarray, space: Mapping[str, Any]) -> np.ndarray:
    """Stable-Baselines3 stores a Box's actions in [-1, 1]. If any lies outside, other code wrote them unscaled."""
    if "low" not in space or np.abs(action).max() > 1 + 1e-5:
        return action
    low, high = space["low"], space["high"]
    if not np.isfinite(high - low).all():
        return action
    return (high + low) / 2 + action.reshape(-1, *low.shape) * ((high - low) / 2)


def without_final_rows(steps: Columns) -> Columns:
    """RLDS ends an episode with a row that holds only its last observation. Its action and reward mean nothing."""
    if (final := flagged(steps)).all():
        raise InputError('Each row is marked is_last, so none is a step. If they are, set columns={"done": "is_last"}.')
    rows, last = np.flatnonzero(~final), final | run_ends(steps.get("episode", np.zeros(len(final))))
    following = rows + ~last[rows]
    of_arrival = {"terminated", "truncated", "unknown_end", "is_success"}
    kept = {name: column[following if name in of_arrival else rows] for name, column in steps.items()}
    return kept | {"next_obs": steps["obs"][following], "unknown_next_obs": last[rows]}


def unfolded(columns: Columns, value_gamma: np.ndarray) -> Columns:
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
