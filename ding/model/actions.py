"""Action heads: all that depends on the kind of action space, in one class for each kind.

An action has three forms. Envs, replay and demonstrations hold it in the env's units. Networks choose it in their own
units: an index from 0, or values in [-1, 1]. And they read it encoded, as a flat vector of floats.

A network's `output` is [..., size]: a logit or a Q-value for each action, or the action itself.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn

from ding.core.errors import InputError
from ding.core.spec import ActionSpace
from ding.model.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    SoftCategorical,
    SoftDistribution,
    SquashedGaussian,
)
from ding.model.layers import Layers
from ding.model.networks import Actor, GaussianActor
from ding.model.spaces import flat_features


class ActionHead(nn.Module, ABC):
    """It has no weights of its own. Calling it is `encode`."""

    kind: ClassVar[str]
    """What configs call this kind of space."""

    output_key: ClassVar[str]
    """The key under which a user's model returns its output."""

    enumerable: ClassVar[bool] = False
    """Whether an output has one entry for each possible action, so that sums and maxima over actions are exact."""

    bounded = True
    log_std_size = 0  # the log standard deviations that a stochastic actor needs besides its output
    default_target_entropy: float  # what a tuned temperature aims at

    def __init__(self, space: Any) -> None:
        super().__init__()
        self.space = space
        self.size = flatdim(space)  # of an output, and of an encoded action
        self.dimensions = math.prod(space.shape)  # the numbers in one action of the env's

    def forward(self, action: Tensor) -> Tensor:
        return self.encode(action)

    # Between an action's forms.

    @abstractmethod
    def encode(self, action: Tensor) -> Tensor:
        """From the env's units to a network's input, [..., size]."""

    @abstractmethod
    def from_env(self, action: Tensor) -> Tensor:
        """From the env's units to a network's."""

    @abstractmethod
    def to_env(self, action: Tensor) -> Tensor:
        """From a network's units to the env's, within its bounds."""

    def in_env_dtype(self, actions: np.ndarray) -> np.ndarray:
        """A batch from `to_env`, as an array that the env accepts."""
        return actions

    @abstractmethod
    def single(self, action: Any) -> Any:
        """One row of such a batch, as `env.step` takes it."""

    # From an output to an action.

    @abstractmethod
    def greedy(self, output: Tensor) -> Tensor:
        """The best action, in a network's units."""

    def sample(self, output: Tensor, noise: Tensor) -> Tensor:
        """An exploring action, in a network's units. With zero noise it is the greedy one."""
        return self.greedy(output + noise)

    @abstractmethod
    def noise(self, rng: np.random.Generator, count: int, std: float = 1.0, dtype: Any = np.float64) -> np.ndarray:
        """[count, size], for `sample` here and in the distributions. `std` and `dtype` apply to Gaussian noise."""

    def mask(self, output: Tensor, legal: Tensor) -> Tensor:
        """The output with every action ruled out whose entry in `legal` is zero or False."""
        raise InputError(f"A mask of legal actions cannot be applied to {self.space}.")

    @abstractmethod
    def cloning_error(self, output: Tensor, encoded: Tensor) -> Tensor:
        """For each row, how far the output is from choosing the encoded action."""

    def l1_cloning_loss(self, output: Tensor, encoded: Tensor) -> Tensor:
        """The mean cloning error, with absolute errors in place of any squared ones."""
        return self.cloning_error(output, encoded).mean()

    # For an actor that is trained through its log-probabilities.

    @abstractmethod
    def distribution(self, output: Tensor, log_std: Tensor | None = None, tanh_mean: bool = False) -> Distribution:
        """It gives samples, log-probabilities and the entropy. Without `log_std`, any such values follow the output."""

    @staticmethod
    @abstractmethod
    def read_logit(logit: Any) -> list[Tensor]:
        """From the `logit` of a user's stochastic actor to its output, then any log standard deviations."""

    # For an actor that is trained through its critics.

    @abstractmethod
    def soft_actor(self, layers: Layers, torso: nn.Module, sizes: Sequence[int]) -> nn.Module:
        """A network that gives the parameters of `soft_distribution`."""

    @abstractmethod
    def soft_distribution(self, parameters: Any) -> SoftDistribution: ...

    @abstractmethod
    def critic_sizes(self, sizes: Sequence[int]) -> list[int]:
        """From the widths of a critic's context and hidden layers to all its widths, from input to output."""

    @staticmethod
    @abstractmethod
    def q_value(critics: nn.Module, context: Tensor, encoded: Tensor) -> Tensor:
        """Each critic's value of the encoded action, [critic, ...]."""


class DiscreteHead(ActionHead):
    """One of n actions. It is encoded one-hot."""

    kind, output_key, enumerable = "discrete", "logit", True

    ILLEGAL = -1e32  # further from zero than epsilon-greedy noise, and finite, so that entropies and gradients are too

    def __init__(self, space: Discrete) -> None:
        super().__init__(space)
        self.start = int(space.start)
        self.default_target_entropy = 0.7 * math.log(self.size)

    def encode(self, action: Tensor) -> Tensor:
        return flat_features(action, self.space)

    def from_env(self, action: Tensor) -> Tensor:
        return action.long() - self.start

    def to_env(self, action: Tensor) -> Tensor:
        return action + self.start

    def single(self, action: Any) -> int:
        return int(action)

    def greedy(self, output: Tensor) -> Tensor:
        return output.argmax(-1)

    def noise(self, rng: np.random.Generator, count: int, std: float = 1.0, dtype: Any = np.float64) -> np.ndarray:
        """The largest of logits plus Gumbel noise is a draw from their softmax."""
        return rng.gumbel(size=(count, self.size))

    def mask(self, output: Tensor, legal: Tensor) -> Tensor:
        if legal.shape[-1:] != (self.size,):
            raise InputError(f"A mask of legal actions has shape {list(legal.shape)}, but the env has {self.space}.")
        return torch.where(legal.bool(), output, self.ILLEGAL)

    def cloning_error(self, output: Tensor, encoded: Tensor) -> Tensor:
        """The cross-entropy."""
        return -(output.log_softmax(-1) * encoded).sum(-1)

    def distribution(self, output: Tensor, log_std: Tensor | None = None, tanh_mean: bool = False) -> Categorical:
        return Categorical(output)

    @staticmethod
    def read_logit(logit: Tensor) -> list[Tensor]:
        return [logit]

    def soft_actor(self, layers: Layers, torso: nn.Module, sizes: Sequence[int]) -> nn.Module:
        return Actor(layers, torso, sizes, self.size)

    def soft_distribution(self, parameters: Tensor) -> SoftCategorical:
        return SoftCategorical(parameters)

    def critic_sizes(self, sizes: Sequence[int]) -> list[int]:
        return [*sizes, self.size]

    @staticmethod
    def q_value(critics: nn.Module, context: Tensor, encoded: Tensor) -> Tensor:
        return (critics(context) * encoded).sum(-1)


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

    def single(self, action: Any) -> np.ndarray:
        return np.asarray(action)

    def greedy(self, output: Tensor) -> Tensor:
        return output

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


_HEADS: dict[type, type[ActionHead]] = {Discrete: DiscreteHead, Box: BoxHead}


def action_head(space: ActionSpace) -> ActionHead:
    for kind, head in _HEADS.items():
        if isinstance(space, kind):
            return head(space)
    raise InputError(f"The action space {space} must be one of: {', '.join(kind.__name__ for kind in _HEADS)}.")
