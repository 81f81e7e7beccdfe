"""The heads for actions that are choices: one, or several at once."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from torch import Tensor, nn
from torch.nn.functional import pad

from ding.core.choices import option_counts
from ding.core.errors import InputError
from ding.model.actions.base import ActionHead
from ding.model.distributions import (
    Categorical,
    Independent,
    SoftCategorical,
)
from ding.model.layers import Layers
from ding.model.networks import Actor
from ding.model.spaces import flat_features

ILLEGAL = -1e32  # further from zero than epsilon-greedy noise, and finite, so that entropies and gradients are too


class ChoiceHead(ActionHead):
    """An output has an entry for each option of each axis. As Q-values, an action is worth the mean of its options."""

    output_key = "logit"

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        self.counts = option_counts(space)
        self.size = self.options = sum(self.counts)

    @abstractmethod
    def best(self, values: Tensor) -> Tensor:
        """The greedy action, encoded."""

    @abstractmethod
    def by_axis(self, output: Tensor) -> Tensor:
        """[..., axis, option]. Where an axis has fewer options than another, the rest are ruled out."""

    def taken(self, values: Tensor, encoded: Tensor) -> Tensor:
        """The value of the encoded action."""
        total = (values * encoded).sum(-1)
        return total if len(self.counts) == 1 else total / len(self.counts)

    def expected(self, output: Tensor) -> Tensor:
        return torch.cat([logits.softmax(-1) for logits in output.split(self.counts, -1)], -1)

    def soft_maximum(self, values: Tensor, temperature: float) -> Tensor:
        return temperature * (self.by_axis(values) / temperature).logsumexp(-1).mean(-1)

    def noise(self, rng: np.random.Generator, count: int, std: float = 1.0, dtype: Any = np.float64) -> np.ndarray:
        """The largest of logits plus Gumbel noise is a draw from their softmax."""
        return rng.gumbel(size=(count, self.size))

    def mask(self, output: Tensor, legal: Tensor | None) -> Tensor:
        if legal is None:
            return output
        if legal.shape[-1:] != (self.size,):
            raise InputError(f"A mask of legal actions has shape {list(legal.shape)}, but the env has {self.space}.")
        return torch.where(legal.bool(), output, ILLEGAL)

    @staticmethod
    def read_logit(logit: Any) -> list[Tensor]:
        return [logit if isinstance(logit, Tensor) else torch.cat(list(logit), -1)]


class DiscreteHead(ChoiceHead):
    """One of n actions. It is encoded one-hot."""

    kind, enumerable = "discrete", True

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

    def best(self, values: Tensor) -> Tensor:
        return (values.argmax(-1, keepdim=True) == torch.arange(self.size, device=values.device)).float()

    def by_axis(self, output: Tensor) -> Tensor:
        return output[..., None, :]

    def cloning_error(self, output: Tensor, encoded: Tensor) -> Tensor:
        """The cross-entropy."""
        return -(output.log_softmax(-1) * encoded).sum(-1)

    def distribution(self, output: Tensor, log_std: Tensor | None = None, tanh_mean: bool = False) -> Categorical:
        return Categorical(output)

    def soft_actor(self, layers: Layers, torso: nn.Module, sizes: Sequence[int]) -> nn.Module:
        return Actor(layers, torso, sizes, self.size)

    def soft_distribution(self, parameters: Tensor) -> SoftCategorical:
        return SoftCategorical(parameters)

    def critic_sizes(self, sizes: Sequence[int]) -> list[int]:
        return [*sizes, self.size]

    @staticmethod
    def q_value(critics: nn.Module, context: Tensor, encoded: Tensor) -> Tensor:
        return (critics(context) * encoded).sum(-1)


class MultiDiscreteHead(ChoiceHead):
    """A choice on each axis of a MultiDiscrete or a MultiBinary, all independent. Each is encoded one-hot."""

    kind = "multi_discrete"

    start: Tensor

    def __init__(self, space: MultiDiscrete | MultiBinary) -> None:
        super().__init__(space)
        start = space.start.ravel() if isinstance(space, MultiDiscrete) else np.zeros(len(self.counts))
        self.register_buffer("start", torch.tensor(start, dtype=torch.int64), persistent=False)

    def by_axis(self, output: Tensor) -> Tensor:
        if min(self.counts) == (most := max(self.counts)):
            return output.unflatten(-1, (-1, most))
        parts = output.split(self.counts, -1)
        return torch.stack([pad(part, (0, most - part.shape[-1]), value=ILLEGAL) for part in parts], -2)

    def side_by_side(self, by_axis: Tensor) -> Tensor:
        """The inverse of `by_axis`."""
        if min(self.counts) == max(self.counts):
            return by_axis.flatten(-2)
        return torch.cat([part[..., :count] for part, count in zip(by_axis.unbind(-2), self.counts, strict=True)], -1)

    def _one_hot(self, index: Tensor) -> Tensor:
        return self.side_by_side(index[..., None] == torch.arange(max(self.counts), device=index.device)).float()

    def encode(self, action: Tensor) -> Tensor:
        return self._one_hot(self.from_env(action))

    def from_env(self, action: Tensor) -> Tensor:
        return action.long().flatten(-len(self.space.shape)) - self.start

    def to_env(self, action: Tensor) -> Tensor:
        return (action + self.start).unflatten(-1, self.space.shape)

    def in_env_dtype(self, actions: np.ndarray) -> np.ndarray:
        return actions.astype(self.space.dtype, copy=False)

    def greedy(self, output: Tensor) -> Tensor:
        return self.by_axis(output).argmax(-1)

    def best(self, values: Tensor) -> Tensor:
        return self._one_hot(self.greedy(values))

    def cloning_error(self, output: Tensor, encoded: Tensor) -> Tensor:
        """The mean of the axes' cross-entropies."""
        return -self.taken(self.distribution(output).center, encoded)

    def distribution(self, output: Tensor, log_std: Tensor | None = None, tanh_mean: bool = False) -> Independent:
        return Independent(output, self.by_axis, self.side_by_side)
