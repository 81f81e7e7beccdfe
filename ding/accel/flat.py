"""Parameters as views of one flat buffer, so that an optimiser or a target update is a handful of ops."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from ding.utils import ranks

M = TypeVar("M", bound=nn.Module)


def flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Move the parameters into one vector, and return it. Do this after the move to their device."""
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.data = part.view(parameter.shape)
    return flat


class FlatOptimizer(ABC):
    """All its state is tensors, changed in place, so its steps can be captured."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        *,
        max_norm: float | None = None,
        max_value: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.flat = flatten(self.parameters)
        self.max_norm, self.max_value, self.weight_decay = max_norm, max_value, weight_decay
        self.learning_rate = self.flat.new_full((), learning_rate)
        self.total = torch.zeros_like(self.flat)  # the decayed sum of gradients

    def step(self, loss: Tensor) -> None:
        """Descend `loss` in this optimiser's parameters, and in no others. Several learners average their gradients."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = ranks.average(torch.cat([part.reshape(-1) for part in parts]))
        if self.max_norm is not None:
            gradient = gradient * (self.max_norm / (gradient.dot(gradient).sqrt() + 1e-6)).clamp(max=1.0)
        if self.max_value is not None:
            gradient = gradient.clamp(-self.max_value, self.max_value)
        if self.weight_decay:
            gradient = gradient + self.weight_decay * self.flat
        self.flat.sub_(self._change(gradient))

    @abstractmethod
    def _change(self, gradient: Tensor) -> Tensor: ...

    def state_dict(self) -> dict[str, Tensor]:
        return {"total": self.total}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])


class FlatSGD(FlatOptimizer):
    def __init__(
        self, parameters: Iterable[nn.Parameter], learning_rate: float, momentum: float, **options: Any
    ) -> None:
        super().__init__(parameters, learning_rate, **options)
        self.momentum = momentum

    def _change(self, gradient: Tensor) -> Tensor:
        return self.total.mul_(self.momentum).add_(gradient) * self.learning_rate


class FlatAdam(FlatOptimizer):
    """Adam (Kingma and Ba, 2015)."""

    BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float, **options: Any) -> None:
        super().__init__(parameters, learning_rate, **options)
        self.squares = torch.zeros_like(self.flat)
        self.weight, self.square_weight = self.flat.new_zeros(()), self.flat.new_zeros(())

    def _change(self, gradient: Tensor) -> Tensor:
        self.total.mul_(self.BETA1).add_(gradient)
        self.squares.mul_(self.BETA2).add_(gradient * gradient)
        # Adam's moments are these decayed sums over the sums of their weights. Dividing scalars, rather than the
        # vectors, spares four passes over the buffer.
        self.weight.mul_(self.BETA1).add_(1)
        root = self.square_weight.mul_(self.BETA2).add_(1).sqrt()
        rate = self.learning_rate * root / self.weight
        return self.total / (self.squares.sqrt() + self.EPSILON * root) * rate

    def state_dict(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in ("total", "squares", "weight", "square_weight")}


class Target(Generic[M]):
    """A lagging copy of the network that `optimizer` trains."""

    def __init__(self, network: M, optimizer: FlatOptimizer) -> None:
        self.network = copy.deepcopy(network)
        self._flat = flatten([parameter for parameter in self.network.parameters() if parameter.requires_grad])
        self._statistics = list(zip(self.network.requires_grad_(False).buffers(), network.buffers(), strict=True))
        self._source = optimizer.flat

    def follow(self, rate: float | Tensor) -> None:
        """Move that share of the way to the trained network: 0 stays, 1 copies."""
        self._flat.lerp_(self._source, rate)
        for ours, theirs in self._statistics:  # such as batch norm's, in a user's model
            ours.copy_(theirs)

    def state_dict(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(state)
