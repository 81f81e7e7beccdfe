"""The head for a Box of actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from ding.model.actions.base import ActionHead
from ding.model.distributions import (
    Gaussian,
    SquashedGaussian,
)
from ding.model.layers import Layers
from ding.model.networks import GaussianActor
from ding.model.spaces import flat_features


class BoxHead(ActionHead):
    """An array of real numbers. Those with bounds are scaled to [-1, 1], and the others stay in the env's units."""

    kind, output_key = "continuous", "action"

    center: Tensor
    radius: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, space: Box) -> None:
        super().__init__(space)
        low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
        has_bounds = (low > -1e30) & (high < 1e30)  # some envs write the largest float where they mean infinity
        scaled = has_bounds & (low < high)
        fixed = np.where(low == high, low, 0.0)
        inner, outer = np.where(scaled, low, fixed - 1), np.where(scaled, high, fixed + 1)
        buffers = {"center": (outer + inner) / 2, "radius": (outer - inner) / 2, "low": low, "high": high}
        for name, array in buffers.items():
            self.register_buffer(name, torch.from_numpy(array).float(), persistent=False)
        self.bounded, self.log_std_size, self.default_target_entropy = bool(has_bounds.all()), self.size, -self.size

    def encode(self, action: Tensor) -> Tensor:
        return (flat_features(action, self.space) - self.center) / self.radius

    def from_env(self, action: Tensor) -> Tensor:
        return self.encode(action)

    def to_env(self, action: Tensor) -> Tensor:
        in_units = (self.center + self.radius * action).maximum(self.low).minimum(self.high)
        return in_units.reshape((*action.shape[:-1], *self.space.shape))

    def in_env_dtype(self, actions: np.ndarray) -> np.ndarray:
        """float32 rounds the bounds of any other type, sometimes outwards."""
        space = self.space
        return actions if space.dtype == np.float32 else actions.astype(space.dtype).clip(space.low, space.high)

    def greedy(self, output: Tensor) -> Tensor:
        return output

    def expected(self, output: Tensor) -> Tensor:
        return self.encode(self.to_env(output))

    def noise(self, rng: np.random.Generator, count: int, std: float = 1.0, dtype: Any = np.float64) -> np.ndarray:
        normal = rng.standard_normal((count, self.size), dtype)
        return normal if std == 1 else std * normal

    def cloning_error(self, output: Tensor, encoded: Tensor) -> Tensor:
        """The mean squared error."""
        return (output - encoded).square().mean(-1)

    def l1_cloning_loss(self, output: Tensor, encoded: Tensor) -> Tensor:
        return (output - encoded).abs().mean()

    def distribution(self, output: Tensor, log_std: Tensor | None = None, tanh_mean: bool = False) -> Gaussian:
        mean, log_std = output.chunk(2, -1) if log_std is None else (output, log_std)
        return Gaussian(mean.tanh() if tanh_mean else mean, log_std)

    @staticmethod
    def read_logit(logit: Any) -> list[Tensor]:
        mean, sigma = (logit["mu"], logit["sigma"]) if isinstance(logit, dict) else logit
        return [mean, sigma.log().expand_as(mean)]

    def soft_actor(self, layers: Layers, torso: nn.Module, sizes: Sequence[int]) -> nn.Module:
        return GaussianActor(layers, torso, sizes, self.size)

    def soft_distribution(self, parameters: tuple[Tensor, Tensor]) -> SquashedGaussian:
        return SquashedGaussian(*parameters)

    def critic_sizes(self, sizes: Sequence[int]) -> list[int]:
        return [sizes[0] + self.size, *sizes[1:], 1]

    @staticmethod
    def q_value(critics: nn.Module, context: Tensor, encoded: Tensor) -> Tensor:
        return critics(context, encoded)
