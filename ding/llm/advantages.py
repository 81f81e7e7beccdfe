"""A completion's advantage over the others of its group: GRPO (Shao et al., 2024) and Dr. GRPO (Liu et al., 2025).

Groups are consecutive rewards. One that is None or NaN has no advantage, and is left out of its group's statistics.
A tensor gives a tensor of its shape, and anything else a NumPy array.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding.llm.function_registry import register_advantage_estimator


@register_advantage_estimator("grpo")
def standardised(rewards: Any, num_generations: int) -> Any:
    """(R - mean) / (std + 1e-6), with the sample's std."""
    groups = _groups(rewards, num_generations)
    gaps, scored = _gaps(groups), (~groups.isnan()).sum(1, keepdim=True)
    std = (gaps.square().sum(1, keepdim=True) / (scored - 1).clamp(min=1)).sqrt()
    return _like(rewards, gaps / (std + 1e-6))


@register_advantage_estimator("drgrpo")
def centred(rewards: Any, num_generations: int) -> Any:
    """R - mean."""
    return _like(rewards, _gaps(_groups(rewards, num_generations)))


@register_advantage_estimator("rloo")
def leave_one_out(rewards: Any, num_generations: int) -> Any:
    """R - the mean of the group's other rewards (Ahmadian et al., 2024)."""
    groups = _groups(rewards, num_generations)
    scored = (~groups.isnan()).sum(1, keepdim=True).double()
    return _like(rewards, _gaps(groups) * scored / (scored - 1).clamp(min=1))


def is_tied(groups: Tensor) -> Tensor:
    """Of each row: whether no two of its scores differ."""
    return groups.nan_to_num(-torch.inf).amax(1) <= groups.nan_to_num(torch.inf).amin(1)


def _gaps(groups: Tensor) -> Tensor:
    """Exactly 0 in a tie: a mean's rounding error, over a std of 0, would pass for a signal."""
    return (groups - groups.nanmean(1, keepdim=True)).nan_to_num(0) * ~is_tied(groups)[:, None]


def _groups(rewards: Any, size: int) -> Tensor:
    values = rewards.detach().double() if isinstance(rewards, Tensor) else torch.tensor(np.array(rewards, float))
    if size < 2 or not values.numel() or values.numel() % size:
        raise ValueError(f"{values.numel()} rewards are not whole groups of num_generations={size}, of 2 or more.")
    return values.reshape(-1, size)


def _like(rewards: Any, advantages: Tensor) -> Any:
    if isinstance(rewards, Tensor):
        return advantages.view(rewards.shape).to(rewards.dtype if rewards.is_floating_point() else torch.float32)
    given = np.asarray(rewards)
    return advantages.numpy().reshape(given.shape).astype(given.dtype if given.dtype.kind == "f" else float)
