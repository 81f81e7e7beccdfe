"""Cuts windows of raw steps into what a recurrent network trains on, with R2D2's burn-in (Kapturowski et al., 2019)."""

import torch
from torch import Tensor

from ding.rl_utils.returns import Masks, fold_n_step


def same_episode(link: Tensor, anchor: int) -> Tensor:
    """[time, batch]: which rows are linked to row `anchor` without a break, before it or after it."""
    is_last = (~link).long()
    episode = is_last.cumsum(0) - is_last
    return episode == episode[anchor]


def fold_along_time(reward: Tensor, mask: Masks, gamma: float, n: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each row that has n - 1 more after it: (reward, discount, the row whose `next_obs` is bootstrapped from)."""
    row = torch.arange(len(reward), device=reward.device)[:, None].expand_as(reward)
    reward, row, boot, link = (column.unfold(0, n, 1).movedim(-1, 0).flatten(1) for column in (reward, row, *mask))
    total, discount, last = fold_n_step(reward, row, Masks(boot, link), gamma)
    shape = (-1, mask.link.shape[1])
    return total.view(shape), discount.reshape(shape), last.reshape(shape)


def sequence_priority(error: Tensor, valid: Tensor) -> Tensor:
    """[time, batch] to [batch]: 0.9 of the largest absolute error and 0.1 of the mean, over valid steps."""
    size = error.abs() * valid
    return 0.9 * size.amax(0) + 0.1 * size.sum(0) / valid.sum(0)
