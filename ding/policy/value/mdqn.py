"""Munchausen DQN (Vieillard et al., 2020): soft Q-learning that adds its action's log-probability to the reward."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.policy.value.dqn import DQNConfig, DQNPolicy


@dataclass(frozen=True, kw_only=True)
class MDQNConfig(DQNConfig):
    temperature: float = setting("entropy_tau", 0.03, "The softmax's temperature, for rewards near 1.", above=0)
    bonus_weight: float = setting("m_alpha", 0.9, "The weight of the scaled log-probability.", at_least=0, at_most=1)
    n_sample: int = default(4)


@POLICY_REGISTRY.register("mdqn")
class MDQNPolicy(DQNPolicy[MDQNConfig]):
    """DQN that widens the gap between the best action's value and the others'."""

    Config = MDQNConfig

    def next_value(self, features: Tensor, batch: Batch) -> Tensor:
        return self.soft_next_value(features, batch, self.config.temperature)

    @torch.no_grad()
    def td_target(self, batch: Batch) -> Tensor:
        values = self.values(self.target.network, self.encoder(batch["obs"]), batch.get("target_noise"))
        most = self.actions.soft_maximum(self.actions.mask(values, batch.get("obs_mask")), self.config.temperature)
        scaled_log_prob = self.actions.taken(values, self.actions(batch["action"])) - most
        return super().td_target(batch) + self.config.bonus_weight * scaled_log_prob.clamp(-1, 0)
