"""Gives temporaries their places in one block. A dead one's place is used again, so that a step stays in the cache."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ding.accel.native.kernels import Kernel
from ding.accel.trace import Op
from ding.accel.views import Buffer

_LINE = 64  # bytes


def memory_for(steps: Sequence[Kernel | Op]) -> dict[Buffer, Tensor]:
    """Of every buffer that the steps use."""
    lives: dict[Buffer, list[int]] = {}  # the first and the last step that use it
    for number, step in enumerate(steps):
        for buffer in (*step.writes, *step.reads):
            lives.setdefault(buffer, [number, number])[1] = number

    starts, taken, most = dict[Buffer, int](), list[tuple[int, int, int]](), 0
    for buffer, (first, last) in lives.items():
        if buffer.memory is None:
            # A spare line keeps blocks of a round size from falling on the same sets of the cache.
            start, size = 0, (buffer.size * buffer.dtype.itemsize // _LINE + 1) * _LINE
            taken = sorted(block for block in taken if block[2] >= first)
            for other, stop, _ in taken:
                if start + size <= other:
                    break
                start = stop
            taken.append((start, start + size, last))
            starts[buffer], most = start, max(most, start + size)

    block = torch.zeros(most, dtype=torch.uint8)
    return {
        buffer: buffer.memory
        if buffer.memory is not None
        else block[starts[buffer] : starts[buffer] + buffer.size * buffer.dtype.itemsize].view(buffer.dtype)
        for buffer in lives
    }
