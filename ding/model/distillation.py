"""A frozen random network and a predictor of it (Burda et al., 2019)."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from ding.model.layers import Layers, init_orthogonal


class Distillation(nn.Module):
    """Its output is the predictor's mean squared error: low on inputs like those that it was trained on."""

    def __init__(self, layers: Layers, sizes: Sequence[int]) -> None:
        super().__init__()
        self.target, self.predictor = layers.reader(sizes).requires_grad_(False), layers.reader(sizes)
        init_orthogonal(self.target, math.sqrt(2), keep_bias=True)  # the default would shrink its output to a constant

    def forward(self, features: Tensor) -> Tensor:
        return (self.predictor(features) - self.target(features)).square().mean(-1)
