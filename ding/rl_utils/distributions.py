"""Action distributions. Noise is an argument, which `torch.distributions` does not allow; zero noise gives the mode."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    """Over the last axis of `logit`."""

    def __init__(self, logit: Tensor) -> None:
        self.log_probs = logit.log_softmax(-1)

    def sample(self, gumbel_noise: Tensor) -> Tensor:
        return (self.log_probs + gumbel_noise).argmax(-1)

    def log_prob(self, index: Tensor) -> Tensor:
        return pick(self.log_probs, index)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)


class Gaussian(NamedTuple):
    """Independent over the last axis."""

    mean: Tensor
    log_std: Tensor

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

    def sample(self, normal_noise: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised sample and its log-density."""
        value = self.mean + self.log_std.exp() * normal_noise
        return value.tanh(), self._log_prob(value, normal_noise)

    def log_prob(self, action: Tensor) -> Tensor:
        """Finite on the bounds too, where experts often act."""
        value = action.clamp(-0.999, 0.999).atanh()
        return self._log_prob(value, (value - self.mean) * (-self.log_std).exp())

    def _log_prob(self, value: Tensor, noise: Tensor) -> Tensor:
        log_slope = 2 * (math.log(2) - value - softplus(-2 * value))  # log(1 - tanh^2), finite where tanh rounds to 1
        return -(0.5 * noise * noise + _HALF_LOG_TWO_PI + self.log_std + log_slope).sum(-1)


def action_error(output: Tensor, action: Tensor, discrete: bool) -> Tensor:
    """For each row: the cross-entropy of logits against a one-hot action, or else the mean squared error."""
    return -(output.log_softmax(-1) * action).sum(-1) if discrete else (output - action).square().mean(-1)


def pick(values: Tensor, index: Tensor) -> Tensor:
    """`values[..., index]`, as a product: a gather's backward pass is a slow scatter."""
    return (values * (index.unsqueeze(-1) == torch.arange(values.shape[-1], device=values.device))).sum(-1)


def weighted_mean(values: Tensor, weight: Tensor | None) -> Tensor:
    return (values if weight is None else values * weight).mean()


def kl_estimate(log_prob: Tensor, reference_log_prob: Tensor, kind: str) -> Tensor:
    """Of KL(policy, reference), from the policy's own samples (Schulman, 2020)."""
    gap = reference_log_prob.detach() - log_prob
    return -gap if kind == "k1" else 0.5 * gap * gap if kind == "k2" else gap.clamp(max=20).exp() - gap - 1
