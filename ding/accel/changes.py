"""Notices what a user has done to the networks or the settings between two rounds, so that training heeds it.

Optimisers and captured steps are bound to the weights' memory, and a step that is all our own code is not checked.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ding.accel.internals import global_module_hooks, gradient_hooks
from ding.accel.snapshot import is_foreign
from ding.core.errors import RunError

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_OWN = ("training", "folder")  # a run changes these itself
_VALUES, _REQUIRES_GRAD = operator.methodcaller("values"), operator.attrgetter("requires_grad")


class _Weight(NamedTuple):
    tensor: Tensor  # the object that optimisers hold
    memory: Tensor  # what they and the captured steps read and write
    is_trained: bool


class Changes:
    """`networks` are by the names that messages give them. `settings` are objects whose attributes steps read.

    `on_change` is told of any change other than to the weights' values.
    """

    def __init__(
        self, networks: Mapping[str, nn.Module], settings: Iterable[Any], on_change: Callable[[], None]
    ) -> None:
        self._networks, self._settings, self._on_change = networks, list(settings), on_change
        self._weights = {name: _Weight(weight, weight.data, weight.requires_grad) for name, weight in self._named()}
        self._take_stock()

    def adopt(self) -> None:
        """Call it after a user's code has had its turn. If nothing has changed, it costs some tens of microseconds."""
        if not self._is_as_it_was():
            self._bring_weights_home()
            if not self._is_as_it_was():
                self._on_change()
                self._take_stock()

    def _named(self) -> Iterator[tuple[str, Tensor]]:
        for name, network in self._networks.items():
            yield from network.named_parameters(name, remove_duplicate=False)

    def _take_stock(self) -> None:
        """A user's own module may keep changing its attributes. The steps that run it compare those themselves."""
        modules = list(dict.fromkeys(module for network in self._networks.values() for module in network.modules()))
        ours = [vars(owner) for owner in (*modules, *self._settings) if not is_foreign(type(owner).__module__)]
        buffers = [attributes["_buffers"] for attributes in ours if "_buffers" in attributes]
        self._tensors = [weight.tensor for weight in self._weights.values()]
        self._tensors += [buffer for table in buffers for buffer in table.values() if buffer is not None]
        self._tables = [*buffers, *(vars(module)[name] for module in modules for name in ("_parameters", "_modules"))]
        self._hooks = [*global_module_hooks(), *(vars(module)[name] for module in modules for name in _HOOKS)]
        public = [
            (table, name) for table in ours for name in (*table, "forward") if name[0] != "_" and name not in _OWN
        ]
        self._owners, self._names = [table for table, _ in public], [name for _, name in public]
        self._objects, self._facts = self._look()

    def _look(self) -> tuple[list[Any], list[Any]]:
        """What is compared by identity, and what by value."""
        objects = [*chain.from_iterable(map(_VALUES, self._tables)), *map(dict.get, self._owners, self._names)]
        hooks = chain.from_iterable(filter(None, chain(self._hooks, map(gradient_hooks, self._tensors))))
        return objects, [
            len(objects),
            *map(Tensor.data_ptr, self._tensors),
            *map(_REQUIRES_GRAD, self._tensors),
            *hooks,
        ]

    def _is_as_it_was(self) -> bool:
        objects, facts = self._look()
        return facts == self._facts and all(map(operator.is_, objects, self._objects))

    @torch.no_grad()
    def _bring_weights_home(self) -> None:
        """A weight that was given other memory, or replaced, gets its old place back, with its new values."""
        found = dict(self._named())
        if names := found.keys() ^ self._weights.keys():
            raise RunError(f"{min(names)} was added or removed during the run. To change the layers, start a new run.")
        for name, (_, memory, is_trained) in self._weights.items():
            now = found[name]
            if (now.shape, now.dtype, now.device) != (memory.shape, memory.dtype, memory.device):
                raise RunError(f"{name} was given another shape, dtype or device during the run. Start a new run.")
            if now.requires_grad and not is_trained:
                raise RunError(
                    f"{name} was frozen when the run was built, so no optimiser trains it. To unfreeze it later, "
                    "leave it unfrozen at first, and freeze it once the trainer is made, as in a callback's on_start."
                )
        values = {name: now.clone() for name, now in found.items()}  # one may lie in another's old place
        for name, (tensor, memory, _) in self._weights.items():
            tensor.data = memory.copy_(values[name])
            if found[name] is not tensor:
                network, *path, attribute = name.split(".")
                owner = self._networks[network].get_submodule(".".join(path))
                owner._parameters[attribute] = tensor.requires_grad_(found[name].requires_grad)  # type: ignore[assignment]
