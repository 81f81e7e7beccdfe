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
        self.count = self.flat.new_zeros(())
        self.mean = torch.zeros_like(self.flat)
        self.square = torch.zeros_like(self.flat)

    def step(self, loss: Tensor) -> None:
        """Descend `loss` in this optimiser's parameters, and in no others."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in parts])
        if self.max_norm is not None:
            gradient = gradient * (self.max_norm / (gradient.dot(gradient).sqrt() + 1e-6)).clamp(max=1.0)
        if self.max_value is not None:
            gradient = gradient.clamp(-self.max_value, self.max_value)

        self.count.add_(1)
        self.mean.lerp_(gradient, 1 - self.BETA1)
        self.square.lerp_(gradient * gradient, 1 - self.BETA2)
        # The bias corrections are folded into two scalars, which spares two passes over the buffer.
        correction = (1 - self.BETA2**self.count).sqrt()
        rate = self.learning_rate * correction / (1 - self.BETA1**self.count)
        self.flat.sub_(self.mean / (self.square.sqrt() + self.EPSILON * correction) * rate)

    def state_dict(self) -> dict[str, Tensor]:
        return {"step": self.count, "exp_avg": self.mean, "exp_avg_sq": self.square}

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
