"""Stacks of layers."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from ding.model.pixels import Image, Pixels, default_widths
from ding.model.precision import HalfLinear

_WIDE = 256  # a narrower layer would gain less than its conversions cost


@dataclass(frozen=True)
class Layers:
    """Builds stacks that share an activation and a kind of normalisation."""

    activation: nn.Module
    layer_norm: bool = False
    images: tuple[Image, ...] = ()  # in the features that `trunk` and `image_encoder` read
    is_half: bool = False  # convolutions and wide hidden layers compute in bfloat16
    expansion: int = 0  # above 0, hidden layers that keep their width are `Blocks`, so many times as wide inside

    def widths(self, chosen: Sequence[int] | None, for_vectors: Sequence[int] = (128, 128, 64)) -> Sequence[int]:
        """A trunk's: the user's choice, or the default for these features."""
        if self.images:
            return chosen or default_widths(self.images)
        return for_vectors if chosen is None else chosen

    def image_encoder(self, features: int, widths: Sequence[int] | None = None) -> tuple[nn.Module, int]:
        """What turns features into a vector without pixels, and that vector's size."""
        if not self.images:
            return nn.Identity(), features
        pixels = Pixels(features, self.images, self.widths(widths), self.activation, self.is_half)
        return pixels, pixels.size

    def trunk(self, sizes: Sequence[int]) -> nn.Sequential:
        """From `sizes[0]` features to `sizes[-1]`: `hidden`, or convolutions where there are images."""
        if not self.images:
            return self.hidden(sizes)
        image_encoder, size = self.image_encoder(sizes[0], sizes[1:])
        return nn.Sequential(image_encoder, *([] if size == sizes[-1] else self.hidden([size, sizes[-1]])))

    def hidden(self, sizes: Sequence[int]) -> nn.Sequential:
        """From `sizes[0]` features to `sizes[-1]`, with the activation after every layer."""
        stack = nn.Sequential()
        for is_residual, layers in groupby(enumerate(pairwise(sizes)), self._is_residual):
            shapes = [shape for _, shape in layers]
            if is_residual:  # the layer before only projects onto the blocks' width
                del stack[-1 - self.layer_norm :]
                stack.append(Blocks(self, shapes[0][0], len(shapes)))
                continue
            for fan_in, fan_out in shapes:
                stack.append(self.linear(fan_in, fan_out))
                if self.layer_norm:
                    stack.append(nn.LayerNorm(fan_out))
                stack.append(copy.deepcopy(self.activation))
        return stack

    def _is_residual(self, layer: tuple[int, tuple[int, int]]) -> bool:
        position, (fan_in, fan_out) = layer
        return bool(self.expansion and position) and fan_in == fan_out

    def linear(self, fan_in: int, fan_out: int) -> nn.Linear:
        return (HalfLinear if self.is_half and min(fan_in, fan_out) >= _WIDE else nn.Linear)(fan_in, fan_out)

    def mlp(self, sizes: Sequence[int]) -> nn.Sequential:
        """Like `hidden`, but the last layer is purely linear."""
        return self.hidden(sizes[:-1]).append(nn.Linear(sizes[-2], sizes[-1]))

    def reader(self, sizes: Sequence[int]) -> nn.Sequential:
        """An `mlp`, behind `image_encoder` where there are images."""
        image_encoder, size = self.image_encoder(sizes[0])
        return nn.Sequential(*([image_encoder] if self.images else []), *self.mlp([size, *sizes[1:]]))


class Blocks(nn.Module):
    """Residual blocks, each behind a layer norm, and a layer norm at the end: SimBa's backbone (Lee et al., 2025)."""

    def __init__(self, layers: Layers, width: int, count: int) -> None:
        super().__init__()
        inner = layers.expansion * width
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                layers.linear(width, inner),
                copy.deepcopy(layers.activation),
                layers.linear(inner, width),
            )
            for _ in range(count)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, hidden: Tensor) -> Tensor:
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.norm(hidden)


def init_orthogonal(module: nn.Module, gain: float, keep_bias: bool = False) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.orthogonal_(layer.weight, gain)
            if not keep_bias and layer.bias is not None:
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
