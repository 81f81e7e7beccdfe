"""Tensors without their values: where each element lies in a block of memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor


@dataclass(eq=False, repr=False)
class Buffer:
    """A block of `size` elements. One without `memory` is temporary, and each executor finds a place for it."""

    dtype: torch.dtype
    size: int
    memory: Tensor | None = None  # all of the block, as a vector
    number: int = 0  # its place among the buffers of a trace

    def __repr__(self) -> str:
        return f"Buffer({self.number}, {self.dtype})"


class View(NamedTuple):
    """The offset and the strides count elements, as torch's do. Axes may be counted from the end."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def new(cls, shape: Sequence[int], dtype: torch.dtype, order: Sequence[int] | None = None) -> "View":
        """Of a new temporary. `order` lists the axes as they lie in memory, the outermost first."""
        strides, size = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], size = size, size * shape[axis]
        return cls(Buffer(dtype, size), 0, tuple(shape), tuple(strides))

    @property
    def dtype(self) -> torch.dtype:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def distinct(self) -> int:
        """The number of elements, without those that broadcasting repeats."""
        return self.unrepeated().numel

    @property
    def stop(self) -> int:
        """The offset after its last element."""
        if 0 in self.shape:
            return self.offset
        return self.offset + 1 + sum([(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)])

    def may_overlap(self, other: "View") -> bool:
        return self.buffer is other.buffer and self.offset < other.stop and other.offset < self.stop

    def on(self, memory: Tensor) -> Tensor:
        """The tensor that it describes, given its buffer's memory."""
        return memory.as_strided(self.shape, self.strides, int(memory.storage_offset()) + self.offset)

    def expand(self, shape: tuple[int, ...]) -> "View":
        """Broadcast. An axis of size 1 gets the stride 0, so that views of the same elements are equal."""
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, self.offset, shape, (0,) * (len(shape) - len(strides)) + tuple(strides))

    def unrepeated(self) -> "View":
        """With size 1 along the axes that it is broadcast along."""
        sizes = [size if stride else min(size, 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=tuple(sizes))

    def permute(self, *axes: int | None) -> "View":
        """None adds an axis of size 1. An axis that is left out is read at its start."""
        shape = tuple([1 if axis is None else self.shape[axis] for axis in axes])
        return View(
            self.buffer, self.offset, shape, tuple([0 if axis is None else self.strides[axis] for axis in axes])
        )

    def unsqueeze(self, axis: int) -> "View":
        axis %= self.ndim + 1
        return self.permute(*range(axis), None, *range(axis, self.ndim))

    def narrow(self, axis: int, start: int, size: int, step: int = 1) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = size, step * strides[axis]
        return View(self.buffer, self.offset + start * self.strides[axis], tuple(shape), tuple(strides))

    def select(self, axis: int, index: int) -> "View":
        return self.narrow(axis, index, 1).permute(*(other for other in range(self.ndim) if other != axis % self.ndim))

    def chunks(self, count: int) -> list["View"]:
        """Equal parts of the last axis."""
        size = self.shape[-1] // count
        return [self.narrow(-1, index * size, size) for index in range(count)]


def nested(function: Callable[[Any], Any], kind: type, value: Any) -> Any:
    """An op's arguments, with `function` applied to each that is of that kind, in lists too."""
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, list | tuple):
        return [nested(function, kind, item) for item in value]
    if isinstance(value, dict):
        return {key: nested(function, kind, item) for key, item in value.items()}
    return value


def all_of(kind: type, value: Any) -> list[Any]:
    found: list[Any] = []
    nested(found.append, kind, value)
    return found
