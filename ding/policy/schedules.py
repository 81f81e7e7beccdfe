"""Schedules of learning rates. A policy applies those that follow the count of updates outside its captured step."""

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatOptimizer
from ding.core.types import Clock
from ding.distributed import ranks


def decay_rates(clock: Clock, span: int | None, *optimizers: FlatOptimizer) -> None:
    """Let learning rates fall linearly over `span` updates, to a twentieth. None leaves them as they are."""
    if span is not None:
        for optimizer in optimizers:
            optimizer.scale_rate(max(1 - clock.train_iter / span, 0.05))


def completes_period(clock: Clock, period: int, updates: int) -> np.ndarray:
    """For each of the next so many updates, whether it is the last of a period."""
    return (clock.train_iter + 1 + np.arange(updates)) % period == 0


class RateByKL(nn.Module):
    """A learning rate that follows the KL divergence from the policy that collected the steps (Rudin et al., 2022).

    It falls while that is over twice the `desired` one, and rises while it is under half.
    """

    CHANGE, MOST = 1.5, 30.0
    UNMOVED = 1e-7  # as at a round's first update, which says nothing of the rate

    factor: Tensor

    def __init__(self, desired: float) -> None:
        super().__init__()
        self.desired = desired
        self.register_buffer("factor", torch.ones(()))

    def step(self, optimizer: FlatOptimizer, loss: Tensor, kl: Tensor) -> Tensor:
        """Descend the loss at the adapted rate, and return that."""
        kl, factor = ranks.average(kl.detach()[None])[0], self.factor
        changed = torch.where((kl > self.UNMOVED) & (kl < self.desired / 2), factor * self.CHANGE, factor)
        factor.copy_(torch.where(kl > 2 * self.desired, factor / self.CHANGE, changed).clamp(1 / self.MOST, self.MOST))
        scheduled = optimizer.learning_rate.clone()
        optimizer.learning_rate.copy_(rate := scheduled * factor)
        optimizer.step(loss)
        optimizer.learning_rate.copy_(scheduled)
        return rate
