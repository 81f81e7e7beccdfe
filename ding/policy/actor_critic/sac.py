"""Soft actor-critic on the latest observation, for Box actions and for Discrete ones. The algorithm is in `soft.py`."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, ReplayPlan
from ding.model.adapters import CriticsAdapter, SoftActorAdapter
from ding.policy.actor_critic.soft import Contexts, SoftActorCritic, SoftSettings
from ding.policy.config import ActorCriticSizes, needs_actions


@dataclass(frozen=True, kw_only=True)
class SACConfig(SoftSettings, ActorCriticSizes):
    fixed = {**SoftSettings.fixed, "model.action_space": "reparameterization"}  # noqa: RUF012

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return needs_actions(spec, "continuous") or super().mismatches(spec)


@dataclass(frozen=True, kw_only=True)
class DiscreteSACConfig(SoftSettings, ActorCriticSizes):
    no_effect = (*SoftSettings.no_effect, "other.eps", "model.action_space")

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return needs_actions(spec, "discrete") or super().mismatches(spec)


@POLICY_REGISTRY.register("sac")
class SACPolicy(SoftActorCritic[SACConfig]):
    """Soft actor-critic, for a bounded Box of actions."""

    Config: ClassVar[type[SoftSettings]] = SACConfig
    model_adapters = {"actor": SoftActorAdapter, "critics": CriticsAdapter}  # noqa: RUF012
    has_log_prob = True

    def build(self) -> None:
        config = self.config
        (actor, size), (critic, _) = (self.layers.image_encoder(self.encoder.size, config.encoder) for _ in range(2))
        self.assemble((actor, [size, *config.actor_head]), (critic, [size, *config.critic_head]))

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.nstep)

    def context(self, obs: Tensor) -> Tensor:
        return self.actor.torso(self.encoder(obs))

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.distribution(self.context(obs)).log_prob(self.actions.from_env(action))

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        return {"action": self.choose(self.context(inputs["obs"]), inputs["noise"])}

    def prepare(self, window: Batch) -> Batch:
        return self.with_noise(self.n_step_batches(window))

    def contexts(self, batch: Batch) -> Contexts:
        features, next_features = self.encoder(batch["obs"]), self.encoder(batch["next_obs"])
        with torch.no_grad():
            later = self.actor.torso(next_features), self.target.network.torso(next_features)
        return Contexts(self.actor.torso(features), self.critics.torso(features), *later)


@POLICY_REGISTRY.register("discrete_sac")
class DiscreteSACPolicy(SACPolicy):
    """The same algorithm, for Discrete actions."""

    Config = DiscreteSACConfig
