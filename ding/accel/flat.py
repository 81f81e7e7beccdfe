"""Parameters as views of one flat buffer, so that an optimiser or a target update is a handful of ops."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from ding.accel.trace import finish
from ding.distributed import ranks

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
        self.base_rate = learning_rate  # what any schedule scales
        self.learning_rate = self.flat.new_full((), learning_rate)
        self.total = torch.zeros_like(self.flat)  # a decayed sum of gradients
        self.steps = self.flat.new_zeros(())
        self._viewed: tuple[Tensor | None, Any] = None, None  # the latest gradient, and its NumPy view

    def scale_rate(self, share: float) -> None:
        """Set the learning rate to that share of `base_rate`."""
        self.learning_rate.fill_(share * self.base_rate)

    def set_base_rate(self, rate: float) -> None:
        """A schedule goes on from the new rate, when it next calls `scale_rate`."""
        self.base_rate = rate
        self.scale_rate(1.0)

    def step(self, loss: Tensor) -> None:
        """Descend `loss` in this optimiser's parameters, and in no others. Several learners average their gradients."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = ranks.average(torch.cat([part.reshape(-1) for part in parts]))
        if self.max_value is not None:
            gradient = gradient.clamp(-self.max_value, self.max_value)
        self.steps.add_(1)
        finish(self._descend, [self.flat], gradient)

    @abstractmethod
    def _descend(self, gradient: Tensor) -> None:
        """The gradient may be written over."""

    def _clipped(self, gradient: Tensor) -> Tensor:
        """Scaled in place, to a norm of at most `max_norm`."""
        if self.max_norm is None:
            return gradient
        if not gradient.is_cpu:  # the host must not wait for the norm
            return gradient.div_((gradient.norm() / self.max_norm).clamp(min=1.0))
        if gradient is not self._viewed[0]:  # an export's is the same tensor each time
            self._viewed = gradient, gradient.numpy()  # whose calls cost a third of torch's
        values = self._viewed[1]
        if (norm := math.sqrt(values.dot(values))) > self.max_norm:
            values *= self.max_norm / norm
        return gradient

    def state_dict(self) -> dict[str, Tensor]:
        return {"total": self.total, "steps": self.steps}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])


class FlatSGD(FlatOptimizer):
    def __init__(
        self, parameters: Iterable[nn.Parameter], learning_rate: float, momentum: float, **options: Any
    ) -> None:
        super().__init__(parameters, learning_rate, **options)
        self.momentum = momentum

    def _descend(self, gradient: Tensor) -> None:
        self.total.mul_(self.momentum).add_(self._clipped(gradient))
        self.flat.sub_(self.total.add_(self.flat, alpha=self.weight_decay) * self.learning_rate)


class FlatAdam(FlatOptimizer):
    """Adam (Kingma and Ba, 2015), by the kernel of `torch.optim.Adam(fused=True)`, whose own `step` costs far more."""

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float, **options: Any) -> None:
        super().__init__(parameters, learning_rate, **options)
        self.squares = torch.zeros_like(self.flat)

    def _descend(self, gradient: Tensor) -> None:
        torch._fused_adam_(
            [self.flat],
            [self._clipped(gradient)],
            [self.total],
            [self.squares],
            [],
            [self.steps],
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | {"squares": self.squares}


class Target(Generic[M]):
    """A lagging copy of the network that `optimizer` trains."""

    def __init__(self, network: M, optimizer: FlatOptimizer) -> None:
        self.network = copy.deepcopy(network)
        self._flat = flatten([parameter for parameter in self.network.parameters() if parameter.requires_grad])
        self._statistics = list(zip(self.network.requires_grad_(False).buffers(), network.buffers(), strict=True))
        self._source = optimizer.flat

    def follow(self, rate: float) -> None:
        """Move that share of the way to the trained network: 0 stays, 1 copies."""
        finish(partial(self._flat.lerp_, self._source, rate), [self._flat])
        for ours, theirs in self._statistics:  # such as batch norm's, in a user's model
            ours.copy_(theirs)

    def state_dict(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(state)
