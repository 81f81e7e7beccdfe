"""Refuses a small pickle that would fill memory once each reference to a shared part was copied out."""

from collections import deque
from typing import Any

import numpy as np
import torch

from ding.core.errors import InputError
from ding.data.demos.trees import Inert

_ALWAYS_ALLOWED = 2**24  # bytes
_MOST_GROWTH = 64
_SEQUENCES = (list, tuple, deque)
_NUMBERS = frozenset({bool, int, float, type(None)})


def unless_inflated(value: Any) -> Any:
    """Returns the value, or raises an error if copying out its shared parts would make it many times as large."""
    sizes: dict[int, int | None] = {}  # by id. None while its parts are being measured.
    stored = 0

    def written_out(node: Any, enclosing: tuple[int, ...]) -> int:
        """`enclosing` holds the ids of the sequences around the node. Only an object may refer back to its owner."""
        nonlocal stored
        if (key := id(node)) in enclosing:
            raise InputError("It holds a list that contains itself.")
        if key not in sizes:
            sizes[key], (own, parts) = None, _content(node)
            inner = (*enclosing, key) if isinstance(node, (*_SEQUENCES, np.ndarray)) else ()
            sizes[key] = own + sum(written_out(part, inner) for part in parts if type(part) not in _NUMBERS)
            stored += own
        return sizes[key] or 0

    if (size := written_out(value, ())) > _ALWAYS_ALLOWED + _MOST_GROWTH * stored:
        raise InputError(
            f"Its lists share their parts so often that {stored:,} bytes stand for at least {min(size, 10**18):,}. "
            "No recording does that."
        )
    return value


def _content(node: Any) -> tuple[int, Any]:
    """The node's own size in bytes, and its children."""
    if isinstance(node, Inert):
        return 8, [getattr(node, "content", None)]
    if isinstance(node, np.ndarray | torch.Tensor):
        return node.nbytes, node.flat if isinstance(node, np.ndarray) and node.dtype == object else ()
    if isinstance(node, (dict, *_SEQUENCES)):
        return 8 * len(node), node.values() if isinstance(node, dict) else node
    return len(node) if isinstance(node, str | bytes) else 0, ()
