"""D4PG (Barth-Maron et al., 2018): DDPG with the critic of C51."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ding.config.settings import default
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.model.adapters import ActorAdapter, CategoricalCriticAdapter
from ding.policy.actor_critic.td3 import DDPGConfig, TD3Policy
from ding.policy.batches import td_priorities
from ding.policy.categorical import Support, SupportSettings
from ding.rl_utils.losses import weighted_mean


@dataclass(frozen=True, kw_only=True)
class D4PGConfig(SupportSettings, DDPGConfig):
    nstep: int = default(3)
    priority: bool = default(True, "Draw steps by the size of their loss.")
    importance_weights: bool = default(True)

    fixed = {**DDPGConfig.fixed, "model.critic_head_type": "categorical"}  # noqa: RUF012

    def problems(self) -> list[str]:
        return super().problems() + ["model.twin_critic cannot be set: D4PG has one critic."] * self.twin_critic


@POLICY_REGISTRY.register("d4pg")
class D4PGPolicy(TD3Policy[D4PGConfig]):
    """DDPG whose critic learns the probabilities of evenly spaced returns."""

    Config = D4PGConfig
    model_adapters = {"actor": ActorAdapter, "critics": CategoricalCriticAdapter}  # noqa: RUF012

    def build(self) -> None:
        super().build()
        self.support = self.adopt("support", Support(self.config))

    def critic_sizes(self, sizes: Sequence[int]) -> list[int]:
        return [*super().critic_sizes(sizes)[:-1], self.config.atoms]

    def value(self, outputs: Tensor) -> Tensor:
        return (outputs[0].softmax(-1) * self.support.atoms()).sum(-1)

    def learn(self, window: Batch) -> Batch:
        updates, metrics = self.runtime.clock.train_iter, super().learn(window)
        self.support.warn_of_clipping(metrics["clipped_share"], updates)
        return metrics

    def update(self, batch: Batch) -> Batch:
        metrics = super().update(batch)
        self.support.follow(self.config.target_theta)
        return metrics

    def critic_metrics(self, outputs: Tensor, later: Tensor, batch: Batch) -> Batch:
        error, clipped = self.support.cross_entropy(outputs[0].log_softmax(-1), later[0].softmax(-1), batch)
        metrics = {"critic_loss": weighted_mean(error, batch.get("weight")), "q_value": self.value(outputs).mean()}
        return metrics | {"clipped_share": clipped} | td_priorities(error, batch)
