"""Distributions over actions, which the heads of `actions` make from a network's output.

Noise is an argument, which `torch.distributions` does not allow, and zero noise gives the greedy action.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import softplus

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class _Sampled(Protocol):
    @property
    def center(self) -> Tensor:
        """Logits, or the greedy action: what behaviour cloning fits."""

    @property
    def logit(self) -> Any:
        """Its parameters, as DI-engine's models return them under that name."""

    def sample(self, noise: Tensor, /) -> Tensor: ...

    def log_prob(self, action: Tensor, /) -> Tensor: ...


class Distribution(_Sampled, Protocol):
    """For an actor that is trained through the log-probabilities of its actions, as in PPO."""

    def entropy(self) -> Tensor: ...


class SoftDistribution(_Sampled, Protocol):
    """For an actor that is trained through its critics, as in SAC."""

    def value_and_entropy(self, critic: Callable[..., Tensor], noise: Any, /) -> tuple[Tensor, Tensor]:
        """The critic's expected value and the entropy, or unbiased estimates. Gradients reach the actor by both."""


def pick(values: Tensor, index: Tensor) -> Tensor:
    """`values[..., index]`, as a product: a gather's backward pass is a slow scatter."""
    return (values * (index.unsqueeze(-1) == torch.arange(values.shape[-1], device=values.device))).sum(-1)


class Categorical:
    """Over the last axis of `logit`."""

    def __init__(self, logit: Tensor) -> None:
        self.logit, self.log_probs = logit, logit.log_softmax(-1)

    @property
    def center(self) -> Tensor:
        return self.log_probs

    def sample(self, gumbel_noise: Tensor) -> Tensor:
        return (self.log_probs + gumbel_noise).argmax(-1)

    def log_prob(self, index: Tensor) -> Tensor:
        return pick(self.log_probs, index)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)


class Independent:
    """A categorical on each axis. The two functions turn `logit` into [..., axis, option], and back."""

    def __init__(
        self, logit: Tensor, by_axis: Callable[[Tensor], Tensor], side_by_side: Callable[[Tensor], Tensor]
    ) -> None:
        self.logit, self._axes = logit, Categorical(by_axis(logit))
        self._by_axis, self._side_by_side = by_axis, side_by_side

    @property
    def center(self) -> Tensor:
        return self._side_by_side(self._axes.log_probs)

    def sample(self, gumbel_noise: Tensor) -> Tensor:
        return self._axes.sample(self._by_axis(gumbel_noise))

    def log_prob(self, index: Tensor) -> Tensor:
        return self._axes.log_prob(index).sum(-1)

    def entropy(self) -> Tensor:
        return self._axes.entropy().sum(-1)


class SoftCategorical(NamedTuple):
    """A categorical whose expectations are exact sums over all actions (Christodoulou, 2019)."""

    logit: Tensor

    @property
    def center(self) -> Tensor:
        return self.logit

    def sample(self, gumbel_noise: Tensor) -> Tensor:
        return (self.logit + gumbel_noise).argmax(-1)

    def log_prob(self, index: Tensor) -> Tensor:
        return Categorical(self.logit).log_prob(index)

    def value_and_entropy(self, critic: Callable[[], Tensor], noise: None) -> tuple[Tensor, Tensor]:
        choices = Categorical(self.logit)
        with torch.no_grad():
            values = critic()
        return (choices.log_probs.exp() * values).sum(-1), choices.entropy()


class Gaussian(NamedTuple):
    """Independent over the last axis."""

    mean: Tensor
    log_std: Tensor

    @property
    def center(self) -> Tensor:
        return self.mean

    @property
    def logit(self) -> dict[str, Tensor]:
        return {"mu": self.mean, "sigma": self.log_std.exp().expand_as(self.mean)}

    def sample(self, normal_noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * normal_noise

    def log_prob(self, value: Tensor) -> Tensor:
        noise = (value - self.mean) * (-self.log_std).exp()
        return -(0.5 * noise * noise + self.log_std + _HALF_LOG_TWO_PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _HALF_LOG_TWO_PI)).sum(-1).expand(self.mean.shape[:-1])


class SquashedGaussian(NamedTuple):
    """tanh of a Gaussian, on (-1, 1) (Haarnoja et al., 2018, appendix C)."""

    mean: Tensor
    log_std: Tensor

    @property
    def center(self) -> Tensor:
        return self.mean.tanh()

    @property
    def logit(self) -> list[Tensor]:
        return [self.mean, self.log_std.exp()]

    def sample(self, normal_noise: Tensor) -> Tensor:
        return Gaussian(*self).sample(normal_noise).tanh()

    def log_prob(self, action: Tensor) -> Tensor:
        """It is finite on the bounds too, where experts often act."""
        value = action.clamp(-0.999, 0.999).atanh()
        return self._log_prob(value, (value - self.mean) * (-self.log_std).exp())

    def value_and_entropy(self, critic: Callable[[Tensor], Tensor], normal_noise: Tensor) -> tuple[Tensor, Tensor]:
        """Both are estimated from one reparameterised sample."""
        action, log_prob = self.draw(normal_noise)
        return critic(action), -log_prob

    def draw(self, normal_noise: Tensor) -> tuple[Tensor, Tensor]:
        """A sample, and its exact log-probability."""
        value = Gaussian(*self).sample(normal_noise)
        return value.tanh(), self._log_prob(value, normal_noise)

    def _log_prob(self, value: Tensor, noise: Tensor) -> Tensor:
        log_slope = 2 * (math.log(2) - value - softplus(-2 * value))  # log(1 - tanh^2), finite where tanh rounds to 1
        return -(0.5 * noise * noise + _HALF_LOG_TWO_PI + self.log_std + log_slope).sum(-1)
