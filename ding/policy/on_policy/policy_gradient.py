"""PPO's parts without its clipped ratio: A2C (Mnih et al., 2016), REINFORCE, and IMPALA (Espeholt et al., 2018)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch, ReplayPlan, RolloutPlan
from ding.model.adapters import ActorOnlyAdapter, Adapter
from ding.model.networks import ActorOnly
from ding.policy.config import NO_PRIORITIES
from ding.policy.on_policy.ppo import PPOPolicy
from ding.policy.on_policy.ppo_config import CriticSettings, PolicyGradientSettings
from ding.policy.replay_config import OffPolicyConfig
from ding.rl_utils import PpoLossResult
from ding.rl_utils.returns import Masks, vtrace


@dataclass(frozen=True, kw_only=True)
class OnePassSettings(PolicyGradientSettings):
    """Each step is learned from once, by default."""

    on_policy: bool = default(True, "This policy always learns from the latest rollout.")
    learning_rate: float = default(1e-3)
    entropy_weight: float = default(0.01)
    grad_clip_value: float = default(0.5, key="learn.grad_norm")
    epochs: int = setting("learn.epoch_per_collect", 1, "Passes over each rollout.", at_least=1)

    no_effect = (*PolicyGradientSettings.no_effect, *NO_PRIORITIES)
    fixed = {**PolicyGradientSettings.fixed, "learn.update_per_collect": 1}  # noqa: RUF012

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return RolloutPlan()

    def updates_per_draw(self, rows: int) -> int:
        return max(rows // self.batch_size, 1) * self.epochs


@dataclass(frozen=True, kw_only=True)
class A2CConfig(CriticSettings, OnePassSettings):
    adv_norm: bool = default(False)
    n_sample: int = default(64)
    discount_factor: float = default(0.9)


@POLICY_REGISTRY.register("a2c")
class A2CPolicy(PPOPolicy):
    """Advantage actor-critic: one pass of the plain policy gradient over each rollout, for any actions."""

    Config: ClassVar[type[PolicyGradientSettings]] = A2CConfig

    def losses(
        self, log_prob: Tensor, advantage: Tensor, value: Tensor, target: Tensor, entropy: Tensor, batch: Batch
    ) -> PpoLossResult:
        policy_loss, value_loss, entropy = -(advantage * log_prob).mean(), mse_loss(value, target), entropy.mean()
        total = policy_loss + self.config.value_weight * value_loss - self.config.entropy_weight * entropy
        return PpoLossResult(policy_loss, value_loss, entropy, total)


@dataclass(frozen=True, kw_only=True)
class PGConfig(OnePassSettings):
    n_sample: int = default(2048, "Env steps a round: enough for several episodes.")
    grad_clip_value: float = default(5.0)

    value_weight, gae_lambda, value_norm = 0.0, 1.0, True
    fixed = {**OnePassSettings.fixed, "deterministic_eval": True}  # noqa: RUF012


@POLICY_REGISTRY.register("pg")
class PGPolicy(A2CPolicy):
    """REINFORCE, for any actions. Its baseline is the mean return, which also stands in for what a round cuts off."""

    Config = PGConfig
    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {"network": ActorOnlyAdapter}
    has_second_critic = False

    def make_network(self, outputs: int) -> nn.Module:
        config = self.config
        return ActorOnly(
            self.layers, self.widths, [config.actor_size] * config.actor_layers, outputs, config.orthogonal
        )


@dataclass(frozen=True, kw_only=True)
class IMPALAConfig(CriticSettings, PolicyGradientSettings, OffPolicyConfig):
    unroll: int = setting("unroll_len", 32, "Steps in a sequence.", at_least=1)
    batch_size: int = default(16, "Sequences in one update.")
    n_sample: int = default(16, "Sequences a round, rounded up to fill every env.")
    update_per_collect: int = default(4)
    learning_rate: float = default(5e-4)
    entropy_weight: float = default(1e-4)
    adv_norm: bool = default(False)
    grad_clip_value: float = default(0.5, key="learn.clip_value")
    discount_factor: float = default(0.99, key="learn.discount_factor")
    gae_lambda: float = default(0.95, "The lambda of V-trace.", key="learn.lambda_")
    most_rho: float = setting(
        "learn.rho_clip_ratio", 1.0, "V-trace's limit on the importance weight of a TD error.", above=0
    )
    most_trace: float = setting(
        "learn.c_clip_ratio",
        1.0,
        "V-trace's limit on the importance weights that carry later TD errors back to a step.",
        above=0,
    )
    most_actor_rho: float = setting(
        "learn.rho_pg_clip_ratio",
        1.0,
        "The limit on the importance weight of an advantage, in the policy gradient.",
        above=0,
    )

    no_effect = (*PolicyGradientSettings.no_effect, "other.replay_buffer.sliced")
    fixed = {**PolicyGradientSettings.fixed, "learn.optim": "adam"}  # noqa: RUF012

    @property
    def batch_rows(self) -> int:
        return self.batch_size * self.unroll

    def round_length(self, envs: int) -> int:
        return -(-self.n_sample * self.unroll // envs)

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return RolloutPlan() if on_policy else self.ring(self.unroll)

    def updates_per_draw(self, rows: int) -> int:
        return self.update_per_collect


@POLICY_REGISTRY.register("impala")
class IMPALAPolicy(A2CPolicy):
    """Actor-critic on replayed sequences, which V-trace corrects for the older policy that played them."""

    Config = IMPALAConfig

    config: IMPALAConfig  # type: ignore[assignment]

    def estimate(
        self, reward: Tensor, value: Tensor, next_value: Tensor, mask: Masks, window: Batch
    ) -> tuple[Tensor, Tensor]:
        config, output = self.config, self.in_parts(self.network.actor, window["obs"])
        log_prob = self.distribution(output, window.get("obs_mask")).log_prob(window["sample"])
        ratio = torch.exp(log_prob - window["log_prob"])
        limits = config.most_rho, config.most_trace, config.most_actor_rho
        return vtrace(reward, value, next_value, mask, ratio, config.discount_factor, config.gae_lambda, limits)
