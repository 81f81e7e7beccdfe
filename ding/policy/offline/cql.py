"""Conservative Q-learning (Kumar et al., 2020): lower the values of all actions, and raise those of the dataset's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam
from ding.config.settings import setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.model.distributions import SquashedGaussian
from ding.model.quantiles import Quantiles
from ding.policy.actor_critic.sac import Contexts, SACConfig, SACPolicy
from ding.policy.datasets import OfflineActorCriticSettings, OfflineSettings
from ding.policy.value.dqn import DQNConfig, DQNPolicy
from ding.policy.value.quantile import QRDQNPolicy
from ding.rl_utils.losses import weighted_mean


@dataclass(frozen=True, kw_only=True)
class ConservativeSettings(OfflineSettings):
    penalty_weight: float = setting(
        "learn.min_q_weight", 1.0, "The weight of the penalty on values outside the dataset.", at_least=0
    )


@dataclass(frozen=True, kw_only=True)
class CQLConfig(ConservativeSettings, OfflineActorCriticSettings, SACConfig):
    samples: int = setting(
        "learn.num_actions",
        10,
        "Actions drawn uniformly, and as many from the policy at each of two states.",
        at_least=1,
    )
    entropy_in_target: bool = setting("learn.with_q_entropy", False, "The critics' target counts the entropy.")
    lagrange: bool = setting(
        "learn.with_lagrange", False, "Tune a factor of the penalty, so that the gap nears `lagrange_thresh`."
    )
    target_gap: float = setting(
        "learn.lagrange_thresh", -1.0, "The gap to aim at, between all actions' values and the dataset's."
    )

    def problems(self) -> list[str]:
        is_unset = self.lagrange and self.target_gap <= 0
        return super().problems() + ["learn.lagrange_thresh must be above 0 with learn.with_lagrange."] * is_unset


@POLICY_REGISTRY.register("cql")
class CQLPolicy(SACPolicy[CQLConfig]):
    """Offline SAC with conservative critics, for a bounded Box of actions."""

    Config = CQLConfig

    def build(self) -> None:
        super().build()
        if self.config.lagrange:
            self.lagrange = nn.ParameterDict({"log_factor": torch.zeros(())}).to(self.runtime.device)
            self.lagrange_optimizer = FlatAdam(self.lagrange.parameters(), self.critic_optimizer.base_rate)
            self.training_state |= {"lagrange": self.lagrange, "optimizer_lagrange": self.lagrange_optimizer}

    def prepare(self, window: Batch) -> Batch:
        batches = super().prepare(window)
        updates, rows = batches["reward"].shape
        shape = (updates, self.config.samples, rows, self.actions.size)
        noise = {name: self.rng.standard_normal(shape, np.float32) for name in ("noise_here", "noise_later")}
        return batches | self.runtime.batch(noise | {"uniform": 2 * self.rng.random(shape, np.float32) - 1})

    def next_value(self, value: Tensor, entropy_bonus: Tensor) -> Tensor:
        return value + entropy_bonus if self.config.entropy_in_target else value

    def critic_penalties(self, seen: Contexts, values: Tensor, batch: Batch) -> Batch:
        """The log of the integral of exp(Q) over actions is estimated by importance sampling."""
        with torch.no_grad():
            here, later = (SquashedGaussian(*self.actor(part)) for part in (seen.actor, seen.next_actor))
            uniform = batch["uniform"], torch.full_like(batch["uniform"][..., 0], -self.actions.size * math.log(2))
            drawn = uniform, here.draw(batch["noise_here"]), later.draw(batch["noise_later"])
            actions, log_density = map(torch.cat, zip(*drawn, strict=True))
        sampled = self.critics(seen.critic.expand(len(actions), -1, -1), actions)  # [critic, sample, batch]
        gap = weighted_mean((sampled - log_density).logsumexp(1) - values, batch.get("weight"))
        weight: Tensor | float = self.config.penalty_weight
        if self.config.lagrange:  # the factor rises while the gap is above its target
            log_factor = self.lagrange["log_factor"]
            weight = weight * log_factor.detach().exp().clamp(max=1e6)
            self.lagrange_optimizer.step(log_factor * (self.config.target_gap - gap.detach()))
        return {"conservative_loss": weight * gap}


@dataclass(frozen=True, kw_only=True)
class DiscreteCQLConfig(ConservativeSettings, DQNConfig):
    quantiles: int | None = setting(
        "model.num_quantiles", None, "How many quantiles of a return are learned. None learns its mean.", at_least=2
    )
    kappa: float = setting("learn.kappa", 1.0, "The error beyond which the Huber loss is linear.", above=0)


@POLICY_REGISTRY.register("discrete_cql")
class DiscreteCQLPolicy(DQNPolicy[DiscreteCQLConfig]):
    """Offline DQN with conservative values, for Discrete actions."""

    Config = DiscreteCQLConfig

    def __new__(cls, config: Any = None, spec: Any = None, runtime: Any = None, model: Any = None) -> Any:
        """With `model.num_quantiles`, our own network is QR-DQN's."""
        has_quantiles = cls is DiscreteCQLPolicy and getattr(config, "quantiles", None) and model is None
        return super().__new__(QuantileCQLPolicy if has_quantiles else cls)

    def penalty(self, values: Tensor, batch: Batch) -> Tensor:
        """The gap between all values' logsumexp and the taken action's value is their cross-entropy."""
        action = self.actions(batch["action"])  # it counts as legal, whatever a file's mask says
        legal_values = self.actions.mask(values, batch["obs_mask"] | (action > 0) if "obs_mask" in batch else None)
        gap = weighted_mean(self.actions.cloning_error(legal_values, action), batch.get("weight"))
        return self.config.penalty_weight * gap

    def losses(self, values: Tensor, error: Tensor, batch: Batch) -> Batch:
        penalty, td_loss = self.penalty(values, batch), super().losses(values, error, batch)["total_loss"]
        return {"total_loss": td_loss + penalty, "td_loss": td_loss, "conservative_loss": penalty}


class QuantileCQLPolicy(QRDQNPolicy, DiscreteCQLPolicy):
    """The same penalty, on the means of QR-DQN's quantiles."""

    Config = DiscreteCQLConfig  # type: ignore[assignment]

    def total_loss(self, loss: Tensor, now: Quantiles, action: Tensor, batch: Batch) -> Tensor:
        return loss + self.penalty(now.values.mean(-2), batch)
