"""What every action head does.

An action has three forms. Envs, replay and demonstrations hold it in the env's units. Networks choose it in their own
units: an index from 0, or values in [-1, 1]. And they read it encoded, as a flat vector of floats.

A network's `output` is [..., size]: a logit or a Q-value for each action, or the action itself.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import flatdim
from torch import Tensor, nn

from ding.core.errors import InputError
from ding.core.observations import packed_shape
from ding.model.distributions import (
    Distribution,
    SoftDistribution,
)
from ding.model.layers import Layers


class ActionHead(nn.Module, ABC):
    """It has no weights of its own. Calling it is `encode`."""

    kind: ClassVar[str]
    """What configs call this kind of space."""

    output_key: ClassVar[str]
    """The key under which a user's model returns its output."""

    enumerable: ClassVar[bool] = False
    """Whether an output has one entry for each possible action, so that sums and maxima over actions are exact."""

    bounded = True
    options = 0  # the entries of a mask of legal actions
    log_std_size = 0  # the log standard deviations that a stochastic actor needs besides its output
    default_target_entropy: float  # what a tuned temperature aims at

    def __init__(self, space: Any) -> None:
        super().__init__()
        self.space = space
        self.size = flatdim(space)  # of an output, and of an encoded action
        self.dimensions = math.prod(packed_shape(space))  # the numbers in one action of the env's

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

    def single(self, action: Any) -> Any:
        """One row of such a batch, as `env.step` takes it."""
        return np.asarray(action)

    # From an output to an action.

    @abstractmethod
    def greedy(self, output: Tensor) -> Tensor:
        """The best action, in a network's units."""

    @abstractmethod
    def expected(self, output: Tensor) -> Tensor:
        """The mean of the encoded actions that an output stands for: amounts within bounds, and probabilities."""

    def sample(self, output: Tensor, noise: Tensor) -> Tensor:
        """An exploring action, in a network's units. With zero noise it is the greedy one."""
        return self.greedy(output + noise)

    @abstractmethod
    def noise(self, rng: np.random.Generator, count: int, std: float = 1.0, dtype: Any = np.float64) -> np.ndarray:
        """[count, size], for `sample` here and in the distributions. `std` and `dtype` apply to Gaussian noise."""

    def mask(self, output: Tensor, legal: Tensor | None) -> Tensor:
        """The output with every option ruled out whose entry in `legal`, [..., options], is zero or False."""
        if legal is None:
            return output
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

    # For an actor that is trained through its critics. Only the heads for a Discrete and a Box have these.

    def soft_actor(self, layers: Layers, torso: nn.Module, sizes: Sequence[int]) -> nn.Module:
        """A network that gives the parameters of `soft_distribution`."""
        raise NotImplementedError

    def soft_distribution(self, parameters: Any) -> SoftDistribution:
        raise NotImplementedError

    def critic_sizes(self, sizes: Sequence[int]) -> list[int]:
        """From the widths of a critic's context and hidden layers to all its widths, from input to output."""
        raise NotImplementedError

    @staticmethod
    def q_value(critics: nn.Module, context: Tensor, encoded: Tensor) -> Tensor:
        """Each critic's value of the encoded action, [critic, ...]."""
        raise NotImplementedError
