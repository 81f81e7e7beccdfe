"""What the loop asks of a reward model, and the one that it uses when a config names none."""

from typing import ClassVar

from torch import Tensor

from ding.config.settings import Section
from ding.utils.state import Stateful
from ding.utils.types import Batch, Columns, Sampler


class RewardModel:
    """Scores steps when they are drawn, so that no stale reward is ever stored. This one pays the env's reward."""

    Config: ClassVar[type[Section]] = Section

    def __init__(self) -> None:
        self.parts: dict[str, Stateful] = {}  # what a checkpoint keeps

    def observe(self, steps: Columns) -> Columns:
        """See each step once, in time order. May update statistics, and add columns to store."""
        return steps

    def train(self, sample: Sampler) -> Batch:
        """Learn from the agent's steps, once a round, and return metrics."""
        return {}

    def score(self, window: Batch) -> Tensor:
        """A reward for each step. It changes nothing, and a step scores the same alone or in any batch."""
        return window["env_reward"]
