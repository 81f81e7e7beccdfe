"""Stacks of linear layers."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import nn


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


def init_orthogonal(module: nn.Module, gain: float) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
