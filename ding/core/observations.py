"""Observations and actions of any supported space as one array, which is all that replay and networks are handed.

A Dict or Tuple is packed into a vector: of float32 values, or of bytes where it holds a uint8 image. Users see it as a
NumPy record, whose fields are the Dict's keys, or "0", "1" and so on.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from ding.core.conformance import conformer
from ding.core.errors import InputError
from ding.core.spaces import channels_last as channels_last
from ding.core.spaces import image_shape as image_shape
from ding.core.spaces import part_at as part_at


class Leaf(NamedTuple):
    path: tuple[str, ...]
    space: Any


def is_nested(space: Space) -> bool:
    return isinstance(space, Dict | Tuple)


def children(space: Any) -> dict[str, Space]:
    pairs = space.items() if isinstance(space, Dict) else enumerate(space)
    return {str(key): child for key, child in pairs}


def leaves(space: Space, path: tuple[str, ...] = ()) -> Iterator[Leaf]:
    if not is_nested(space):
        yield Leaf(path, space)
        return
    for key, child in children(space).items():
        yield from leaves(child, (*path, key))


def unsupported(space: Space) -> list[Leaf]:
    found = list(leaves(space))
    kinds = Box | Discrete | MultiDiscrete | MultiBinary
    return [leaf for leaf in found if not isinstance(leaf.space, kinds)] if found else [Leaf((), space)]


def packed_shape(space: Any) -> tuple[int, ...]:
    """Of an action. The parts of a Dict or Tuple stand side by side."""
    return (sum(math.prod(leaf.space.shape) for leaf in leaves(space)),) if is_nested(space) else space.shape


def blank(space: Any) -> Any:
    """One fixed value of the space, as near to zero as it allows."""
    if isinstance(space, Dict):
        return {key: blank(child) for key, child in space.items()}
    if isinstance(space, Tuple):
        return tuple(map(blank, space))
    zeros = np.zeros(space.shape, space.dtype)
    return zeros.clip(space.low, space.high) if isinstance(space, Box) else zeros + getattr(space, "start", 0)


def are_flat(*spaces: Space) -> bool:
    """Whether each is a number or a vector."""
    return all(space.shape is not None and len(space.shape) <= 1 for space in spaces)


def has_images(space: Space) -> bool:
    return any(image_shape(leaf.space) for leaf in leaves(space))


def holds_bytes(space: Space) -> bool:
    """Whether a part of a Dict or Tuple is packed at one byte a value."""
    return image_shape(space) is not None and space.dtype in (np.uint8, bool)


class Packer:
    """Converts batches of one space's observations, [row, ...], to their packed form and back."""

    def __init__(self, space: Any) -> None:
        self._space, self._leaves = space, list(leaves(space))
        self._conform = conformer(space)
        self._record = _record_dtype(space, packed=True) if is_nested(space) else None
        if self._record is None:
            self.dtype = np.dtype(np.float32 if space.dtype.kind == "f" else space.dtype)
        else:
            self.dtype = np.dtype(np.uint8 if any(holds_bytes(leaf.space) for leaf in self._leaves) else np.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        return Packer, (self._space,)  # a conformer cannot be pickled

    def pack(self, values: Any) -> np.ndarray:
        """A copy, from an array, records, or the dicts and tuples of arrays that a vector env gives."""
        if self._record is None:
            return np.array(values, self.dtype)
        columns = [np.asarray(part_at(values, leaf.path)) for leaf in self._leaves]
        records = np.empty(len(columns[0]), self._record)
        for (path, space), column in zip(self._leaves, columns, strict=True):
            if column.shape != (len(records), *space.shape):
                raise InputError(f"the part {'.'.join(path)} has shape {column.shape[1:]}, not {space.shape}")
            part_at(records, path)[...] = column
        return records.view(self.dtype).reshape(len(records), -1)

    def pack_one(self, obs: Any) -> np.ndarray:
        """A single observation, checked against the space, as a batch of one."""
        return self.pack(_with_row_axis(self._conform(obs), self._space))

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        if self._record is None:
            return packed
        return self.fields(np.ascontiguousarray(packed)).astype(_record_dtype(self._space, packed=False))

    def unpack_one(self, packed: np.ndarray) -> Any:
        """One row, as an env gives it."""
        return _as_the_env_has(self.unpack(packed[None])[0], self._space)

    def unpack_action(self, packed: np.ndarray) -> Any:
        """One row, as an env takes it. float32 rounds the bounds of a Box of another type, sometimes outwards."""
        return _as_the_env_has(self.unpack(packed[None])[0], self._space, clip=True)

    def fields(self, packed: np.ndarray) -> np.ndarray:
        """The parts of a Dict or Tuple, as records that can be written through."""
        assert self._record is not None
        return packed.view(self._record)[:, 0]


def as_records(values: Any) -> np.ndarray:
    """An array, or records from a dict of columns or from rows that are dicts or uneven tuples."""
    first = values[0] if isinstance(values, list | tuple) and values else None
    if isinstance(first, Mapping):
        values = {key: [row.get(key) if isinstance(row, Mapping) else None for row in values] for key in first}
    elif isinstance(first, tuple) and any(isinstance(part, Mapping | tuple) or np.ndim(part) for part in first):
        values = dict(enumerate(zip(*values, strict=True)))
    if not isinstance(values, Mapping):
        return np.asarray(values)
    fields = {str(key): as_records(column) for key, column in values.items()}
    if len({column.shape[:1] for column in fields.values()} - {()}) != 1:
        raise ValueError("The parts differ in length.")
    rows = max(column.shape[:1] for column in fields.values())
    records = np.empty(rows, [(key, column.dtype, column.shape[1:]) for key, column in fields.items()])
    for key, column in fields.items():
        records[key] = column
    return records


def plain_arrays(column: np.ndarray) -> Iterator[np.ndarray]:
    """The column itself, or each field of its records."""
    if column.dtype.names is None:
        yield column
    for name in column.dtype.names or ():
        yield from plain_arrays(column[name])


def _as_the_env_has(value: Any, space: Any, clip: bool = False) -> Any:
    if not is_nested(space):
        return value.clip(space.low, space.high) if clip and isinstance(space, Box) else value.copy()
    pairs = zip(children(space).items(), space.keys() if isinstance(space, Dict) else range(len(space)), strict=True)
    parts = {key: _as_the_env_has(value[name], child, clip) for (name, child), key in pairs}
    return parts if isinstance(space, Dict) else tuple(parts.values())


def _with_row_axis(obs: Any, space: Space) -> Any:
    if not is_nested(space):
        return np.asarray(obs)[None]
    return {key: _with_row_axis(part_at(obs, (key,)), child) for key, child in children(space).items()}


def _record_dtype(space: Any, packed: bool) -> np.dtype:
    if is_nested(space):
        return np.dtype([(key, _record_dtype(child, packed)) for key, child in children(space).items()])
    return np.dtype(((np.uint8 if holds_bytes(space) else np.float32) if packed else space.dtype, space.shape))
