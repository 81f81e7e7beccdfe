"""TD3+BC (Fujimoto and Gu, 2021): TD3 whose actor also stays near the dataset's actions."""

from dataclasses import dataclass

from torch import Tensor

from ding.config.settings import setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.policy.actor_critic.td3 import TD3Config, TD3Policy
from ding.policy.datasets import OfflineActorCriticSettings
from ding.rl_utils.losses import weighted_mean


@dataclass(frozen=True, kw_only=True)
class TD3BCConfig(OfflineActorCriticSettings, TD3Config):
    alpha: float = setting(
        "learn.alpha", 2.5, "The weight of the value, over its mean size, beside the squared action error.", at_least=0
    )


@POLICY_REGISTRY.register("td3_bc")
class TD3BCPolicy(TD3Policy[TD3BCConfig]):
    """Offline TD3 with a cloning term, for a bounded Box of actions."""

    Config = TD3BCConfig

    def actor_loss(self, action: Tensor, value: Tensor, batch: Batch) -> Tensor:
        scale = self.config.alpha / value.detach().abs().mean().clamp(min=1e-6)
        error = self.actions.cloning_error(action, self.actions(batch["action"]))
        return weighted_mean(error - scale * value, batch.get("weight"))
