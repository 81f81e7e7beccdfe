"""Camera frames, which are counted before they are decoded, and then held once, as uint8.

`obs` and `next_obs` are two views of one array, a row apart. An episode's last `next_obs` is marked as unknown.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.trees import as_array
from ding.utils.memory import require_room

_WITH_ROOM_TO_WORK = 1.25


@dataclass(frozen=True)
class Frames:
    """A column of images that is still on disk. `decode` gives each with its row, in any order."""

    title: str
    shape: tuple[int, ...]
    decode: Callable[[], Iterable[tuple[int, np.ndarray]]]
    dtype: Any = np.uint8


def has_frames(column: Any) -> bool:
    return isinstance(column, Frames) or (isinstance(column, Mapping) and any(map(has_frames, column.values())))


def resized(frames: Frames, size: Iterable[int]) -> Frames:
    from PIL import Image

    height, width = size
    if frames.shape[3:] != (3,) or frames.dtype != np.uint8:
        raise InputError(f"frame_size is for bytes of [height, width, 3], and {frames.title} has {frames.shape[1:]}.")

    def decode() -> Iterator[tuple[int, np.ndarray]]:
        for row, frame in frames.decode():
            yield row, np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BOX))

    return Frames(frames.title, (frames.shape[0], height, width, 3), decode)


def decoded(column: Any, size: Iterable[int] | None) -> np.ndarray:
    """Frames, or a dict that holds some, as an array or as records. The last row stands twice."""
    column = _prepared(column, size)
    rows, row_type = _rows(column), _row_type(column)
    needed = rows * row_type.itemsize
    subject = f"Its {rows:,} steps of frames take {needed / 1e9:,.1f} GB as bytes."
    try:
        require_room(_WITH_ROOM_TO_WORK * needed, "With room to work, that")
        held = np.empty(rows + 1, row_type)
    except (InputError, MemoryError) as error:
        raise InputError(
            f"{subject} {error if isinstance(error, InputError) else 'That much memory is not to be had.'} "
            'Shrink them, as in columns={"frame_size": [96, 128]}, or name fewer cameras for obs.'
        ) from None
    _fill(held[:-1], column)
    held[-1] = held[-2]
    return held


def _prepared(column: Any, size: Iterable[int] | None) -> Any:
    """Keys are sorted and reals are float32, as a Dict space packs them, so that packing need not copy."""
    if isinstance(column, Frames):
        return resized(column, size) if size else column
    if isinstance(column, Mapping):
        return {key: _prepared(column[key], size) for key in sorted(column)}
    array = as_array(column, "obs")
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


def _rows(column: Any) -> int:
    counts = {*map(_rows, column.values())} if isinstance(column, dict) else {column.shape[0]}
    if len(counts) > 1:
        raise InputError(f"The parts of obs differ in length: {sorted(counts)}.")
    return counts.pop()


def _row_type(column: Any) -> np.dtype:
    if isinstance(column, dict):
        return np.dtype([(key, _row_type(part)) for key, part in column.items()])
    return np.dtype((column.dtype, column.shape[1:]))


def _fill(out: np.ndarray, column: Any) -> None:
    if isinstance(column, dict):
        for key, part in column.items():
            _fill(out[key], part)
    elif not isinstance(column, Frames):
        out[...] = column
    else:
        for row, frame in column.decode():
            if frame.shape != out.shape[1:]:
                raise InputError(f"Row {row} of {column.title} has shape {frame.shape}, not {out.shape[1:]}.")
            out[row] = frame
