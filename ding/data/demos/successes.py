"""Finds whether episodes succeeded, in a column or in their infos. A file loads whether or not that can be read."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.axes import COUNTED, Parts
from ding.data.demos.base import as_flags
from ding.data.demos.trees import opened, parts_of, rows_of, shape_of

_KEYS = ("is_success", "success")


def with_successes(parts: Parts, table: Mapping[str, Any], by_episode: bool) -> Parts:
    """Gives `is_success`, if the file has it, one value for each step."""
    others = {name: found for name, found in parts.items() if name != "is_success"}
    counted = next(others[name][0] for name in COUNTED if name in others)
    with suppress(InputError, TypeError, ValueError):
        if (column := parts["is_success"][0] if "is_success" in parts else _in_infos(table)) is None:
            return others
        if by_episode:
            pairs = zip(rows_of(column), rows_of(counted), strict=True)
            return others | {"is_success": [[_flags(own, shape_of(steps)[0]) for own, steps in pairs]]}
        return others | {"is_success": [_flags(column, shape_of(counted)[0])]}
    return others


def _in_infos(table: Mapping[str, Any]) -> Any:
    return next((_within(table[title]) for title in ("info", "infos") if title in table), None)


def _within(infos: Any) -> Any:
    if (parts := parts_of(infos)) is not None:
        return next((parts[key] for key in _KEYS if key in parts), None)
    if isinstance(episodes := opened(infos), list) and episodes and isinstance(opened(episodes[0]), list):
        found = [_within(episode) for episode in episodes]
        return found if any(own is not None for own in found) else None
    return None


def _flags(values: Any, steps: int) -> np.ndarray:
    """One flag a step, from one value for all, or one a step, perhaps with one for the reset. None counts as False."""
    values = opened(values)
    if isinstance(values, list):
        values = [0 if value is None else opened(value) for value in values]
    flags = as_flags(values).ravel()
    return np.broadcast_to(flags[1:] if len(flags) == steps + 1 else flags, steps)
