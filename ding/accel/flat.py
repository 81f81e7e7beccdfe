"""Parameters as views of one flat buffer, so that an optimiser or a target update is a handful of ops."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from ding.accel.internals import fused_adam
from ding.accel.runtime import forget_captures
from ding.accel.watch import unwatched
from ding.distributed import ranks

M = TypeVar("M", bound=nn.Module)


def flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Move the parameters into one vector, and return it. Do this after the move to their device."""
    if any(parameter.untyped_storage().nbytes() > parameter.nbytes for parameter in parameters):
        forget_captures()  # they are leaving another vector
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.data = part.view(parameter.shape)
    return flat


class _Vector:
    """Parameters that were flattened, some of which may since have left the vector.

    A later optimiser over the same layer takes its weights, and so does an assignment to `.data`. Such a stray is
    copied into its old place before the vector is used, and back out after the vector has changed.
    """

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.flat = flatten(self.parameters)
        self._starts = (0, *accumulate(parameter.numel() for parameter in self.parameters))

    def place(self, index: int) -> Tensor:
        return self.flat[self._starts[index] : self._starts[index + 1]].view(self.parameters[index].shape)

    def refresh(self) -> dict[int, nn.Parameter]:
        """Make the vector hold every parameter's present values. Returns the strays, by their index."""
        with unwatched():
            address, size = self.flat.data_ptr(), self.flat.itemsize
            strays = {i: p for i, p in enumerate(self.parameters) if p.data_ptr() != address + size * self._starts[i]}
        for index, parameter in strays.items():
            self.place(index).copy_(parameter.data)
        return strays

    @contextmanager
    def changing(self) -> Iterator[None]:
        strays = self.refresh()
        yield
        for index, parameter in strays.items():
            parameter.data.copy_(self.place(index))


class FlatOptimizer(ABC):
    """All its state is tensors, changed in place, so its steps can be captured. Optimisers may share parameters."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        *,
        max_norm: float | None = None,
        max_value: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        self._vector = _Vector(parameters)
        self.parameters, self.flat = self._vector.parameters, self._vector.flat
        self.max_norm, self.max_value, self.weight_decay = max_norm, max_value, weight_decay
        self.base_rate = learning_rate  # what any schedule scales
        self.learning_rate = self.flat.new_full((), learning_rate)
        self.total = torch.zeros_like(self.flat)  # a decayed sum of gradients
        self.steps = self.flat.new_zeros(())

    def scale_rate(self, share: float) -> None:
        """Set the learning rate to that share of `base_rate`."""
        self.learning_rate.fill_(share * self.base_rate)

    def set_base_rate(self, rate: float) -> None:
        """A schedule goes on from the new rate, when it next calls `scale_rate`."""
        self.base_rate = rate
        self.scale_rate(1.0)

    def step(self, loss: Tensor) -> None:
        """Descend `loss` in this optimiser's parameters, and in no others. Several learners average their gradients."""
        trained = [parameter for parameter in self.parameters if parameter.requires_grad]
        if not trained:
            return
        parts = list(torch.autograd.grad(loss, trained, materialize_grads=True))
        frozen = [index for index, parameter in enumerate(self.parameters) if not parameter.requires_grad]
        for index in frozen:
            parts.insert(index, torch.zeros_like(self.parameters[index]))
        gradient = ranks.average(torch.cat([part.reshape(-1) for part in parts]))
        if self.max_value is not None:
            gradient = gradient.clamp(-self.max_value, self.max_value)
        self.steps.add_(1)
        with self._vector.changing():
            kept = [(place, place.clone()) for place in map(self._vector.place, frozen)]
            self._descend(gradient)
            for place, values in kept:  # momentum and weight decay would go on moving a layer that has been frozen
                place.copy_(values)

    @abstractmethod
    def _descend(self, gradient: Tensor) -> None:
        """The gradient may be written over."""

    def _clipped(self, gradient: Tensor) -> Tensor:
        """Scaled in place, to a norm of at most `max_norm`."""
        if self.max_norm is None:
            return gradient
        return gradient.mul_((self.max_norm / gradient.norm()).clamp(max=1.0))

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

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        *,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(parameters, learning_rate, **options)
        self.betas, self.eps = betas, eps
        self.squares = torch.zeros_like(self.flat)

    def _descend(self, gradient: Tensor) -> None:
        tensors = self.flat, self._clipped(gradient), self.total, self.squares, self.steps, self.learning_rate
        fused_adam(*tensors, self.weight_decay, self.betas, self.eps)

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | {"squares": self.squares}


class FlatMuon(FlatAdam):
    """Muon (Jordan et al., 2024) for `matrices`, which are square and of one size, and Adam for the other parameters.

    Its steps are those of `torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`, on each band of `BAND` rows. Whole
    matrices that are 256 wide cost five times as much, and learn no better. Torch's class reads its rate on the host,
    so it cannot be captured, and it always computes in bfloat16, which most CPUs only emulate.
    """

    BAND, MOMENTUM, ITERATIONS, COEFFICIENTS = 64, 0.95, 5, (3.4445, -4.775, 2.0315)

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        matrices: Sequence[nn.Parameter],
        learning_rate: float,
        matrix_decay: float = 0.0,
        is_half: bool = False,
    ) -> None:
        others = [parameter for parameter in parameters if not any(parameter is matrix for matrix in matrices)]
        super().__init__([*others, *matrices], learning_rate)
        self.matrix_decay, self._dtype = matrix_decay, torch.bfloat16 if is_half else torch.float32
        self._start, width = sum(parameter.numel() for parameter in others), len(matrices[0])
        self._shape = -1, width if width % self.BAND else self.BAND, width

    def _descend(self, gradient: Tensor) -> None:
        rest = slice(self._start)
        others = self.flat[rest], gradient[rest], self.total[rest], self.squares[rest]
        fused_adam(*others, self.steps, self.learning_rate, self.weight_decay, self.betas, self.eps)
        weights, gradient, momentum = (t[self._start :].view(self._shape) for t in (self.flat, gradient, self.total))
        direction = self._orthogonal(gradient.lerp_(momentum.lerp_(gradient, 1 - self.MOMENTUM), self.MOMENTUM))
        step = direction.float().mul_(0.2 * math.sqrt(self._shape[2])).add_(weights, alpha=self.matrix_decay)
        weights.sub_(step.mul_(self.learning_rate))

    def _orthogonal(self, matrices: Tensor) -> Tensor:
        """Newton-Schulz iterations bring all singular values near to 1."""
        matrices = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(self._dtype)
        first, third, fifth = self.COEFFICIENTS
        for _ in range(self.ITERATIONS):
            gram = matrices @ matrices.mT
            matrices = torch.baddbmm(
                matrices, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), matrices, beta=first
            )
        return matrices


class Target(Generic[M]):
    """A lagging copy of the network that `optimizer` trains."""

    def __init__(self, network: M, optimizer: FlatOptimizer) -> None:
        self.network = copy.deepcopy(network)
        self._vector, self._source = _Vector(self.network.parameters()), optimizer._vector
        self.network.requires_grad_(False)
        self._statistics = [  # such as batch norm's. By name, since a user's model may bind a buffer to a new tensor.
            (ours, theirs, name)
            for ours, theirs in zip(self.network.modules(), network.modules(), strict=True)
            for name, _ in theirs.named_buffers(recurse=False)
        ]

    def follow(self, rate: float | Tensor) -> None:
        """Move that share of the way to the trained network: 0 stays, 1 copies. Buffers are always copied."""
        self._source.refresh()
        with self._vector.changing():
            self._vector.flat.lerp_(self._source.flat, rate)
        for ours, theirs, name in self._statistics:
            getattr(ours, name).copy_(getattr(theirs, name))

    def state_dict(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(state)
