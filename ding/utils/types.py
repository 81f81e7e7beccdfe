"""A released import path. The types are in `ding.core.types`."""

from ding.core.types import Batch, Columns, Prioritization, ReplayPlan, RingPlan, RolloutPlan

__all__ = ["Batch", "Columns", "Prioritization", "ReplayPlan", "RingPlan", "RolloutPlan"]
