"""Parameters as views of one flat buffer, so that an optimiser or a target update is a handful of ops."""

import copy
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)


def flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Move the parameters into one vector, and return it. Do this after the move to their device."""
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.data = part.view(parameter.shape)
    return flat


class FlatAdam:
    """Adam (Kingma and Ba, 2015) with optional gradient clipping. All its state is tensors, so it can be captured."""

    BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        *,
        max_norm: float | None = None,
        max_value: float | None = None,
    ) -> None:
        self.parameters = list(parameters)
        self.flat = flatten(self.parameters)
        self.max_norm, self.max_value = max_norm, max_value
        self.learning_rate = self.flat.new_full((), learning_rate)
        self.total, self.squares = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.weight, self.square_weight = self.flat.new_zeros(()), self.flat.new_zeros(())

    def step(self, loss: Tensor) -> None:
        """Descend `loss` in this optimiser's parameters, and in no others."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in parts])
        if self.max_norm is not None:
            gradient = gradient * (self.max_norm / (gradient.dot(gradient).sqrt() + 1e-6)).clamp(max=1.0)
        if self.max_value is not None:
            gradient = gradient.clamp(-self.max_value, self.max_value)

        self.total.mul_(self.BETA1).add_(gradient)
        self.squares.mul_(self.BETA2).add_(gradient * gradient)
        # Adam's moments are these decayed sums over the sums of their weights. Dividing scalars, rather than the
        # vectors, spares four passes over the buffer.
        self.weight.mul_(self.BETA1).add_(1)
        root = self.square_weight.mul_(self.BETA2).add_(1).sqrt()
        rate = self.learning_rate * root / self.weight
        self.flat.sub_(self.total / (self.squares.sqrt() + self.EPSILON * root) * rate)

    def state_dict(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in ("total", "squares", "weight", "square_weight")}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])


class Target(Generic[M]):
    """A lagging copy of the network that `optimizer` trains."""

    def __init__(self, network: M, optimizer: FlatAdam) -> None:
        self.network = copy.deepcopy(network).requires_grad_(False)
        self._flat = flatten(list(self.network.parameters()))
        self._source = optimizer.flat

    def follow(self, rate: float | Tensor) -> None:
        """Move that share of the way to the trained network: 0 stays, 1 copies."""
        self._flat.lerp_(self._source, rate)

    def state_dict(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(state)
