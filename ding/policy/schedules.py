"""Schedules that follow the count of updates. A policy applies them in `run_updates`, outside the captured step."""

import numpy as np

from ding.accel.flat import FlatOptimizer
from ding.core.types import Clock


def decay_rates(clock: Clock, span: int | None, *optimizers: FlatOptimizer) -> None:
    """Let learning rates fall linearly over `span` updates, to a twentieth. None leaves them as they are."""
    if span is not None:
        for optimizer in optimizers:
            optimizer.scale_rate(max(1 - clock.train_iter / span, 0.05))


def completes_period(clock: Clock, period: int, updates: int) -> np.ndarray:
    """For each of the next so many updates, whether it is the last of a period."""
    return (clock.train_iter + 1 + np.arange(updates)) % period == 0
