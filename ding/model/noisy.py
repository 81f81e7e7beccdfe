"""Layers whose weights carry learned noise, as a way to explore (Fortunato et al., 2018)."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class NoisyLinear(nn.Linear):
    """A weight's noise is its `sigma`, times one draw for its input and one for its output."""

    def __init__(self, fan_in: int, fan_out: int) -> None:
        super().__init__(fan_in, fan_out)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, 0.5 / math.sqrt(fan_in)))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, 0.5 / math.sqrt(fan_in)))

    def perturbation(self, rows: Tensor, noise: Tensor) -> Tensor:
        """`noise` is [1 or batch, in + out]."""
        noise = noise.reshape(noise.shape[0], *[1] * (rows.ndim - 2), -1)
        before, after = noise.split([self.in_features, self.out_features], -1)
        return linear(rows * before, self.weight_sigma, self.bias_sigma) * after


def made_noisy(stack: nn.Sequential) -> nn.Sequential:
    layers = (
        NoisyLinear(part.in_features, part.out_features) if isinstance(part, nn.Linear) else part for part in stack
    )
    return nn.Sequential(*layers)


def noise_sizes(network: nn.Module) -> list[int]:
    return [layer.in_features + layer.out_features for layer in network.modules() if isinstance(layer, NoisyLinear)]


def weight_noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    normal = rng.standard_normal(shape, np.float32)
    return np.sign(normal) * np.sqrt(np.abs(normal))


def through(stack: nn.Sequential, rows: Tensor, noises: Iterator[Tensor] | None) -> Tensor:
    """Each noisy layer takes the next of `noises`. Without any, it has its mean weights."""
    if noises is None:
        return stack(rows)
    for layer in stack:
        rows = layer(rows) + layer.perturbation(rows, next(noises)) if isinstance(layer, NoisyLinear) else layer(rows)
    return rows
