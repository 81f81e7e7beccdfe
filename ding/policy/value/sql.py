"""Soft Q-learning (Haarnoja et al., 2017) for Discrete actions: DQN with a soft maximum in place of the maximum."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ding.config.settings import setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.policy.value.dqn import DQNConfig, DQNPolicy


@dataclass(frozen=True, kw_only=True)
class SQLConfig(DQNConfig):
    alpha: float = setting("learn.alpha", 0.1, "The temperature, which weighs the entropy.", above=0)


@POLICY_REGISTRY.register("sql")
class SQLPolicy(DQNPolicy[SQLConfig]):
    """Soft Q-learning. It explores by the softmax of its values, and by epsilon."""

    Config = SQLConfig

    def noise(self, count: int) -> np.ndarray:
        return super().noise(count) + self.config.alpha * self.actions.noise(self.rng, count)

    def next_value(self, features: Tensor, batch: Batch) -> Tensor:
        return self.soft_next_value(features, batch, self.config.alpha)
