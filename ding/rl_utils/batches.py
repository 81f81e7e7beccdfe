"""Minibatches from columns of rows."""

from torch import Tensor

from ding.core.types import Batch


def take_rows(columns: Batch, index: Tensor) -> Batch:
    """`column[index]` for each column. Selecting by a flat index is faster."""
    flat = index.flatten()
    return {name: column.index_select(0, flat).unflatten(0, index.shape) for name, column in columns.items()}
