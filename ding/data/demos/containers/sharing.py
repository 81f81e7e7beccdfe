"""A pickle names a shared part once, however often it is used. So a small one can stand for more than memory holds."""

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
    """The value, unless it would be many times as large with each use of a part written out."""
    sizes: dict[int, int | None] = {}  # by id. None while its parts are being measured.
    stored = 0

    def written_out(node: Any, enclosing: tuple[int, ...]) -> int:
        """`enclosing` are the sequences that lead to it. An object may refer back to its owner, but they may not."""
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
    """Its own size in bytes, and its parts."""
    if isinstance(node, Inert):
        return 8, [getattr(node, "content", None)]
    if isinstance(node, np.ndarray | torch.Tensor):
        return node.nbytes, node.flat if isinstance(node, np.ndarray) and node.dtype == object else ()
    if isinstance(node, (dict, *_SEQUENCES)):
        return 8 * len(node), node.values() if isinstance(node, dict) else node
    return len(node) if isinstance(node, str | bytes) else 0, ()
