"""The values that the parts of a run hand to one another."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import Tensor

Columns = dict[str, np.ndarray]
"""Steps as they were collected: [time, env, ...]."""

Batch = dict[str, Tensor]
"""Tensors on the run's device. A window is [time, batch, ...]; minibatches are [update, batch, ...]."""

DataKind = Literal["envs", "dataset", "prompts"]
"""Where the steps that a policy learns from come from."""


@dataclass
class Clock:
    """How far a run has come."""

    env_step: int = 0
    train_iter: int = 0


@dataclass(frozen=True, kw_only=True)
class RolloutPlan:
    """A policy's request for the latest round of steps, whole, `repeats` times."""

    repeats: int = 1


@dataclass(frozen=True, kw_only=True)
class Prioritization:
    """Draws follow priority ** alpha. The exponent of importance weights rises from `beta` to 1."""

    alpha: float
    beta: float | None  # None leaves all weights at 1
    anneal_rounds: float


@dataclass(frozen=True, kw_only=True)
class HindsightPlan:
    """A `share` of the drawn windows get a goal that their episode achieved."""

    strategy: Literal["future", "final", "episode"]
    share: float


@dataclass(frozen=True, kw_only=True)
class RingPlan:
    """A policy's request for `windows` runs of `length` steps a round, from the last `capacity` steps."""

    capacity: int
    warm_up: int  # steps to collect before the first draw
    length: int
    windows: int
    lookback: int = 0  # how many of those steps come before the one that is drawn
    priority: Prioritization | None = None
    most_uses: float | None = None  # how often a step may be trained on
    trained: int = 1  # the steps of a window, from the one that is drawn, that count as trained on


ReplayPlan = RolloutPlan | RingPlan
