"""Stacks of linear layers."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize


@dataclass(frozen=True)
class Layers:
    """Builds stacks that share an activation and a kind of normalisation."""

    activation: nn.Module
    layer_norm: bool = False

    def hidden(self, sizes: Sequence[int]) -> nn.Sequential:
        """From `sizes[0]` features to `sizes[-1]`, with the activation after every layer."""
        stack = nn.Sequential()
        for fan_in, fan_out in pairwise(sizes):
            stack.append(nn.Linear(fan_in, fan_out))
            if self.layer_norm:
                stack.append(nn.LayerNorm(fan_out))
            stack.append(copy.deepcopy(self.activation))
        return stack

    def mlp(self, sizes: Sequence[int]) -> nn.Sequential:
        """The same, but the last layer is purely linear."""
        return self.hidden(sizes[:-1]).append(nn.Linear(sizes[-2], sizes[-1]))


def init_orthogonal(module: nn.Module, gain: float, keep_bias: bool = False) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight, gain)
            if not keep_bias:
                nn.init.zeros_(layer.bias)


class SpectralLinear(nn.Linear):
    """Divides its weight by its largest singular value (Miyato et al., 2018).

    Unlike torch's own, a call changes nothing: the estimate moves only in `refine`.
    """

    left: Tensor
    right: Tensor

    def __init__(self, fan_in: int, fan_out: int) -> None:
        super().__init__(fan_in, fan_out)
        self.register_buffer("left", normalize(torch.randn(fan_out), dim=0))
        self.register_buffer("right", torch.zeros(fan_in))
        for _ in range(15):
            self.refine()

    @torch.no_grad()
    def refine(self) -> None:
        """One step of power iteration."""
        self.right.copy_(normalize((self.left[:, None] * self.weight).sum(0), dim=0))
        self.left.copy_(normalize((self.weight * self.right).sum(1), dim=0))

    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight / (self.left[:, None] * self.weight * self.right).sum(), self.bias)
