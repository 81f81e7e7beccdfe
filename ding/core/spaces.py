"""Tells which observations are images, and finds the parts of nested ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from ding.core.errors import InputError

SMALLEST_IMAGE = 8
"""In pixels a side. A smaller grid is read as a vector."""


def channels_last(shape: tuple[int, ...]) -> bool:
    """Channels are the shorter end, unless the other two axes make the only square."""
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    return first == middle != last or (middle != last and last < first)


def image_shape(space: Space) -> tuple[int, int, int] | None:
    """(channels, height, width), with any stacked frames counted as channels. None for what is no image."""
    if not isinstance(space, Box) or not 2 <= len(space.shape) <= 4:
        return None
    if space.dtype not in (np.uint8, bool) and (len(space.shape) == 2 or space.low.min() < 0 or space.high.max() > 255):
        return None
    height, width = space.shape[-3:-1] if channels_last(space.shape) else space.shape[-2:]
    return (space.low.size // (height * width), height, width) if min(height, width) >= SMALLEST_IMAGE else None


def part_at(values: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        try:
            if isinstance(values, Mapping):
                values = values[key] if key in values else values[int(key)]
            else:
                values = values[int(key) if isinstance(values, tuple | list) else key]
        except (KeyError, IndexError, TypeError, ValueError):
            raise InputError(f"the part {'.'.join(path)} is missing") from None
    return values
