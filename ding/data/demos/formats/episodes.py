"""Joins episodes that a file keeps apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.base import Demos


def from_episodes(episodes: Mapping[Any, Mapping[str, Any]]) -> Demos:
    """Each is the arguments of `Demos.from_arrays`, under the label that an error gives it."""
    parts: list[Demos] = []
    for label, columns in episodes.items():
        try:
            if columns.keys() != next(iter(episodes.values())).keys():
                raise InputError("Its columns differ from those of the first episode.")
            parts.append(Demos.from_arrays(**{"action": no_actions(len(columns["obs"])), **columns}))
            if any(getattr(parts[-1], n).shape[1:] != getattr(parts[0], n).shape[1:] for n in ("obs", "action")):
                raise InputError("Its shapes differ from those of the first episode.")
        except InputError as error:
            raise InputError(f"Episode {label}: {error}") from None
    names = ["obs", "action", "next_obs", "terminated", "truncated", *([] if parts[0].reward is None else ["reward"])]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Demos.from_arrays(**joined, episode=np.repeat(np.arange(len(parts)), [len(part) for part in parts]))


def no_actions(rows: int) -> np.ndarray:
    return np.zeros((rows, 0), np.float32)
