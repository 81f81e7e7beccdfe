"""Small parts of losses that several algorithms share."""

from torch import Tensor


def weighted_mean(values: Tensor, weight: Tensor | None) -> Tensor:
    return (values if weight is None else values * weight).mean()


def kl_estimate(log_prob: Tensor, reference_log_prob: Tensor, kind: str) -> Tensor:
    """An estimate of KL(policy, reference) from the policy's own samples (Schulman, 2020)."""
    gap = reference_log_prob.detach() - log_prob
    return -gap if kind == "k1" else 0.5 * gap * gap if kind == "k2" else gap.clamp(max=20).exp() - gap - 1


def scale_free(loss: Tensor) -> Tensor:
    """An actor's loss over its own size, so that one cloning weight suits rewards of any scale (as in TD3+BC)."""
    return loss / (loss.detach().abs() + 1)
