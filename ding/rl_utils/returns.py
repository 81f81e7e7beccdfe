"""Targets from windows of raw steps, [time, batch]: n-step returns, GAE (Schulman et al., 2016), and V-trace.

Masks and n-step returns take NumPy's arrays as well as tensors.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ding.rl_utils.checks import require_same_shape

Array = TypeVar("Array", Tensor, np.ndarray)


class Masks(NamedTuple, Generic[Array]):
    """How each step of a window joins what follows it."""

    boot: Array  # the weight of V(next_obs): gamma, or 0 after a termination. A time limit keeps it.
    link: Array  # whether the window's next row is this episode's next step


def masks(terminated: Array, truncated: Array, edge: Array, gamma: float, ignore_done: bool = False) -> Masks[Array]:
    """`edge` marks the rows after which the window, or the stored data, ends."""
    require_same_shape(terminated=terminated, truncated=truncated, edge=edge)
    return Masks(boot=bootstrap_weight(terminated, gamma, ignore_done), link=~(terminated | truncated | edge))


def bootstrap_weight(terminated: Array, gamma: float, ignore_done: bool = False) -> Array:
    goes_on: Any = terminated | True if ignore_done else ~terminated
    return goes_on * np.float32(gamma)


def fold_n_step(reward: Array, next_obs: Array, mask: Masks[Array], gamma: float) -> tuple[Array, Array, Array]:
    """(reward, discount, next_obs) such that the first step's target is `reward + discount * V(next_obs)`."""
    require_same_shape(reward=reward, boot=mask.boot)
    where = np.where if isinstance(reward, np.ndarray) else torch.where
    total, discount, final_obs = reward[-1], mask.boot[-1], next_obs[-1]
    for t in reversed(range(len(reward) - 1)):
        link = mask.link[t]
        total = reward[t] + gamma * total * link
        discount = where(link, gamma * discount, mask.boot[t])
        final_obs = where(link.reshape(-1, *[1] * (final_obs.ndim - 1)), final_obs, next_obs[t])
    return total, discount, final_obs


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """The bootstrapped target, [batch]."""
    require_same_shape(reward=reward, discount=discount, next_value=next_value)
    return reward + discount * next_value.detach()


def gae(reward: Tensor, value: Tensor, next_value: Tensor, mask: Masks, gamma: float, lambda_: float) -> Tensor:
    """A[t] = delta[t] + gamma * lambda * link[t] * A[t + 1]."""
    require_same_shape(reward=reward, value=value, next_value=next_value, boot=mask.boot)
    return _summed_backwards(reward + mask.boot * next_value - value, gamma * lambda_ * mask.link)


def vtrace(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    mask: Masks,
    ratio: Tensor,
    gamma: float,
    lambda_: float,
    limits: tuple[float, float, float],
) -> tuple[Tensor, Tensor]:
    """Advantages, and targets for the values, from steps that are `ratio` times as likely now (Espeholt et al., 2018).

    `limits` cap the ratio where it weighs a TD error, the steps after it, and an advantage.
    """
    require_same_shape(reward=reward, value=value, next_value=next_value, boot=mask.boot, ratio=ratio)
    rho, trace, actor_rho = (ratio.clamp(max=limit) for limit in limits)
    error = reward + mask.boot * next_value - value
    correction = _summed_backwards(rho * error, gamma * lambda_ * trace * mask.link)
    return actor_rho * (error + gamma * mask.link * correction.roll(-1, 0)), value + correction


def _summed_backwards(total: Tensor, weight: Tensor) -> Tensor:
    """S[t] = total[t] + weight[t] * S[t + 1], in log2(time) passes rather than a loop over time."""
    span = 1  # total[t] covers `span` steps, and weight[t] is what the steps after them are worth
    while span < len(total):
        total = torch.cat([total[:-span] + weight[:-span] * total[span:], total[-span:]])
        weight = torch.cat([weight[:-span] * weight[span:], weight[-span:]])
        span *= 2
    return total


def squash(value: Tensor, slope: float = 1e-3) -> Tensor:
    """Roughly a square root, so that one network can learn values of any size (Pohlen et al., 2018)."""
    return value.sign() * ((value.abs() + 1).sqrt() - 1) + slope * value


def unsquash(value: Tensor, slope: float = 1e-3) -> Tensor:
    """Its inverse, in a form that loses no digits near 0."""
    size = value.abs() + 1 + slope
    root = 2 * size / (1 + (1 + 4 * slope * size).sqrt())
    return value.sign() * (root * root - 1)
