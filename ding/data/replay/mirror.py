"""A second copy of a ring on the GPU, so that a draw sends only its indices there."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from ding.core.types import Batch, Columns

_SHARE_OF_FREE_MEMORY = 0.25
_WIDER = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}


def indexable(column: Tensor) -> Tensor:
    """torch can hold wide unsigned integers, but not write to chosen rows of them."""
    return column.to(_WIDER[column.dtype]) if column.dtype in _WIDER else column


def fits(columns: Columns, device: torch.device) -> bool:
    size = sum(column.nbytes for column in columns.values())
    return device.type == "cuda" and size < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]


class Mirror:
    """`columns` stay the truth, and are what a checkpoint holds."""

    def __init__(self, columns: Columns, to_tensor: Callable[[np.ndarray], Tensor]) -> None:
        self._columns, self._to_tensor = columns, lambda array: indexable(to_tensor(array))
        self._copies = {name: self._to_tensor(column[:1]).new_zeros(column.shape) for name, column in columns.items()}

    def refresh(self, index: np.ndarray) -> None:
        places = self._to_tensor(index)
        for name, column in self._columns.items():
            self._copies[name][places] = self._to_tensor(column[index])

    def gather(self, index: np.ndarray, names: Iterable[str]) -> Batch:
        places = self._to_tensor(index)
        return {name: self._copies[name][places] for name in names}
