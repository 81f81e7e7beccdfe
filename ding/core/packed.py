"""Finds the parts of a Dict or Tuple in tensors that `Packer` has packed."""

import math
from collections.abc import Iterator

import torch
from gymnasium import Space
from torch import Tensor

from ding.core.observations import Leaf, holds_bytes, leaves


def columns_by_leaf(space: Space, is_bytes: bool) -> Iterator[tuple[Leaf, slice]]:
    """In a vector of bytes, each value outside an image takes the four of a float."""
    start = 0
    for leaf in leaves(space):
        stop = start + math.prod(leaf.space.shape) * (4 if is_bytes and not holds_bytes(leaf.space) else 1)
        yield leaf, slice(start, stop)
        start = stop


def as_floats(packed: Tensor) -> Tensor:
    """Of columns that hold no image. It copies bytes, since a view of another dtype could not be captured."""
    if packed.dtype != torch.uint8:
        return packed
    return torch.view_copy(packed.clone(memory_format=torch.contiguous_format), torch.float32)
