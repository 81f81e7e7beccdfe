"""Saving and restoring objects that are made of named parts."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ding.core.errors import InputError


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any], /) -> Any: ...


class Parts:
    """The state of several named parts, as one dict."""

    def __init__(self, parts: Mapping[str, Stateful]) -> None:
        self._parts = parts

    def state_dict(self, copy: bool = True) -> dict[str, Any]:
        """On the CPU. Later training does not change a copy."""
        state = {name: dict(part.state_dict()) for name, part in self._parts.items()}
        return tree_map_only(Tensor, lambda tensor: tensor.to("cpu", copy=copy), state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load in place, so that captured steps see the new values. If anything does not fit, nothing changes."""
        for name, part in self._parts.items():
            _require_same_layout(state.get(name), part.state_dict(), name)
        for name, part in self._parts.items():
            part.load_state_dict(state[name])


class Fields:
    """These attributes of `owner`, which hold NumPy arrays and plain values."""

    def __init__(self, owner: object, *names: str) -> None:
        self._owner, self._names = owner, names

    def state_dict(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self._owner, name) for name in self._names}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self._names:
            setattr(self._owner, name, state[name.lstrip("_")])


def as_tensors(state: Any) -> Any:
    """Views of its arrays, since a file that holds NumPy's does not open with `weights_only=True`."""
    return tree_map_only(np.ndarray, lambda array: torch.from_numpy(np.asarray(array, order="C")), state)


def as_arrays(state: Any) -> Any:
    return tree_map_only(Tensor, Tensor.numpy, state)


def _require_same_layout(found: Any, wanted: Any, name: str) -> None:
    if found is None:
        raise InputError(f"{name} is missing")
    if isinstance(wanted, Tensor) and getattr(found, "shape", None) != wanted.shape:
        raise InputError(f"{name} has shape {list(getattr(found, 'shape', []))}, not {list(wanted.shape)}")
    if isinstance(wanted, Mapping):
        if not isinstance(found, Mapping):
            raise InputError(f"{name} is not a dict")
        if extra := found.keys() - wanted.keys():
            raise InputError(f"{name} holds {min(extra)}, which this config has no place for")
        for key, item in wanted.items():
            _require_same_layout(found.get(key), item, f"{name}.{key}")


def is_finite(state: Any) -> bool:
    """Minus infinity passes, since masks hold it. A weight never gets there without its optimiser's state going too."""
    return all(bool((leaf < torch.inf).all()) for leaf in tree_leaves(state) if isinstance(leaf, Tensor))
