"""The clipped surrogate loss of PPO (Schulman et al., 2017)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ding.rl_utils.checks import require_same_shape


@dataclass(frozen=True)
class PpoLossConfig:
    """The clip range and the weights of the loss's parts. They are checked by `ppo_loss`."""

    clip_epsilon: float = 0.2
    value_coefficient: float = 0.5
    entropy_coefficient: float = 0.01


class PpoLossResult(NamedTuple):
    """Scalars, with `total_loss = policy_loss + value_coefficient * value_loss - entropy_coefficient * entropy`."""

    policy_loss: Tensor
    value_loss: Tensor
    entropy: Tensor
    total_loss: Tensor


def ppo_clipped_policy(new_log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip_epsilon: float) -> Tensor:
    """The mean negative clipped surrogate. The gradient reaches `new_log_prob` alone."""
    _, bounded = _log_ratios(new_log_prob, old_log_prob, advantage, clip_epsilon)
    return -(advantage.detach() * bounded.exp()).mean()


@torch.no_grad()
def ppo_clipped_policy_backward(
    new_log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip_epsilon: float
) -> Tensor:
    """The gradient of `ppo_clipped_policy` for `new_log_prob`: -advantage * ratio / n, and 0 where clipped."""
    log_ratio, bounded = _log_ratios(new_log_prob, old_log_prob, advantage, clip_epsilon)
    return -advantage * bounded.exp() * (bounded == log_ratio) / advantage.numel()


def ppo_loss(
    new_log_prob: Tensor,
    old_log_prob: Tensor,
    advantage: Tensor,
    value: Tensor,
    target_return: Tensor,
    entropy: Tensor,
    config: PpoLossConfig,
) -> PpoLossResult:
    """The clipped surrogate, the value's mean squared error, and the entropy bonus."""
    _require_alike(new_log_prob=new_log_prob, value=value, target_return=target_return, entropy=entropy)
    for name in ("value_coefficient", "entropy_coefficient"):
        if not 0 <= getattr(config, name) < math.inf:
            raise ValueError(f"{name} must be finite and not negative, not {getattr(config, name)}.")
    policy_loss = ppo_clipped_policy(new_log_prob, old_log_prob, advantage, config.clip_epsilon)
    value_loss = torch.nn.functional.mse_loss(value, target_return.detach())
    mean_entropy = entropy.mean()
    total_loss = policy_loss + config.value_coefficient * value_loss - config.entropy_coefficient * mean_entropy
    return PpoLossResult(policy_loss, value_loss, mean_entropy, total_loss)


def _log_ratios(new_log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """The log ratio, and the same after clipping.

    min(r * A, clip(r) * A) caps the ratio where A is positive, and floors it elsewhere. Doing that before the
    exponential keeps a huge, clipped ratio from overflowing into a NaN gradient.
    """
    _require_alike(new_log_prob=new_log_prob, old_log_prob=old_log_prob, advantage=advantage)
    if not 0 < epsilon < 1:
        raise ValueError(f"clip_epsilon must be strictly between 0 and 1, not {epsilon}.")
    log_ratio = new_log_prob - old_log_prob.detach()
    capped, floored = log_ratio.clamp(max=math.log1p(epsilon)), log_ratio.clamp(min=math.log1p(-epsilon))
    return log_ratio, torch.where(advantage >= 0, capped, floored)


def _require_alike(**tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor) or tensor.dtype != torch.float32 or tensor.numel() == 0:
            raise ValueError(f"{name} must be a float32 tensor that is not empty.")
    if len({tensor.device for tensor in tensors.values()}) > 1:
        raise ValueError(f"{', '.join(tensors)} must be on one device.")
    require_same_shape(**tensors)
