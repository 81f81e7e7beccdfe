"""Implicit Q-learning (Kostrikov et al., 2022): it never asks a critic about an action that is not in the dataset."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ding.accel.flat import Target
from ding.config.settings import setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, ReplayPlan
from ding.model.adapters import CriticsAdapter, MeanAdapter
from ding.model.distributions import Gaussian
from ding.model.networks import Actor, Critics
from ding.policy.actor_critic.sac import CriticSettings
from ding.policy.base import Policy
from ding.policy.batches import n_step_batches, td_priorities
from ding.policy.config import needs_actions
from ding.policy.datasets import OfflineActorCriticSettings
from ding.policy.replay_config import ActorCriticSizes
from ding.policy.schedules import decay_rates
from ding.rl_utils.losses import scale_free, weighted_mean
from ding.rl_utils.returns import td_target

_MOST_WEIGHT = 100


@dataclass(frozen=True, kw_only=True)
class IQLConfig(OfflineActorCriticSettings, CriticSettings, ActorCriticSizes):
    expectile: float = setting(
        "learn.tau",
        0.7,
        "A state's value is this expectile of its actions' values. 0.5 is their mean.",
        above=0,
        below=1,
    )
    beta: float = setting(
        "learn.beta", 1.0, "The actor clones each step with a weight of exp(beta * advantage), up to 100.", at_least=0
    )
    adv_norm: bool = setting(
        "learn.adv_norm", False, "Divide advantages by their typical size, so that `beta` suits rewards of any scale."
    )

    no_effect = (*CriticSettings.no_effect, "model.action_space", "learn.learning_rate_alpha")
    fixed = {**CriticSettings.fixed, "learn.alpha": 0.2, "learn.auto_alpha": False}  # noqa: RUF012

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return needs_actions(spec, "continuous") or super().mismatches(spec)


def expectile_loss(advantage: Tensor, expectile: float) -> Tensor:
    return torch.where(advantage > 0, expectile, 1 - expectile) * advantage.square()


@POLICY_REGISTRY.register("iql")
class IQLPolicy(Policy[IQLConfig]):
    """Implicit Q-learning, for a bounded Box of actions. Its actor is a Gaussian whose spread ignores the state."""

    Config = IQLConfig
    model_adapters = {"actor": MeanAdapter, "critics": CriticsAdapter}  # noqa: RUF012
    has_log_prob = learns_off_policy = True

    def build(self) -> None:
        config, layers, actions = self.config, self.layers, self.actions
        (actor, size), (critic, _), (value, _) = (
            layers.image_encoder(self.encoder.size, config.encoder) for _ in range(3)
        )
        self.actor = self.adopt("actor", Actor(layers, actor, [size, *config.actor_head], actions.size, squash=True))
        self.spread = self.adopt("spread", nn.ParameterDict({"log_std": torch.full((actions.size,), -0.5)}))
        critics = Critics(layers, critic, actions.critic_sizes([size, *config.critic_head]), config.twin_critic)
        self.critics = self.adopt("critics", critics)
        self.value = self.adopt("value", nn.Sequential(value, layers.mlp([size, *config.critic_head, 1])))
        self.actor_optimizer = config.adam(config.learning_rate_policy, self.actor, self.spread)
        self.critic_optimizer = config.adam(config.learning_rate_q, self.critics)
        self.value_optimizer = config.adam(config.learning_rate_q, self.value)
        self.target = Target(self.critics, self.critic_optimizer)
        self.training_state = {
            "target_model": self.target,
            "optimizer_policy": self.actor_optimizer,
            "optimizer_q": self.critic_optimizer,
            "optimizer_value": self.value_optimizer,
        }

    def actor_output(self, features: Tensor) -> Tensor:
        return self.actor(self.actor.torso(features))

    def distribution(self, features: Tensor) -> Gaussian:
        return Gaussian(self.actor_output(features), self.spread["log_std"].clamp(-5, 2))

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.distribution(self.encoder(obs)).log_prob(self.actions.from_env(action))

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        action = self.distribution(self.encoder(inputs["obs"])).sample(inputs["noise"])
        return {"action": self.actions.to_env(action)}

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.nstep)

    def prepare(self, window: Batch) -> Batch:
        return n_step_batches(window, self.config)

    def run_updates(self, batches: Batch) -> Batch:
        optimizers = self.actor_optimizer, self.critic_optimizer, self.value_optimizer
        decay_rates(self.runtime.clock, self.config.decay_updates, *optimizers)
        return super().run_updates(batches)

    def update(self, batch: Batch) -> Batch:
        config, weight = self.config, batch.get("weight")
        features, action = self.encoder(batch["obs"]), self.actions(batch["action"])

        # A state's value follows the better of the dataset's actions there.
        with torch.no_grad():
            lagging = self.target.network(self.target.network.torso(features), action).amin(0)
        advantage = lagging - self.value(features).squeeze(-1)
        value_loss = weighted_mean(expectile_loss(advantage, config.expectile), weight)

        # The critics learn the reward, plus the next state's value.
        values = self.critics(self.critics.torso(features), action)
        error = values - self.td_target(batch)
        critic_loss = weighted_mean(error.square(), weight)

        # The actor clones the dataset, its better actions most.
        advantage = advantage.detach()
        if config.adv_norm:
            advantage = advantage / (advantage.square().mean().sqrt() + 1e-8)
        preference = (config.beta * advantage).clamp(max=math.log(_MOST_WEIGHT)).exp()
        policy_loss = -weighted_mean(preference * self.distribution(features).log_prob(action), weight)
        metrics = dict(value_loss=value_loss, critic_loss=critic_loss, policy_loss=policy_loss, q_value=values.mean())
        if "expert_obs" in batch:
            metrics["cloning_loss"] = self.cloning_loss(batch)
            policy_loss = scale_free(policy_loss) + config.cloning_weight * metrics["cloning_loss"]

        self.actor_optimizer.step(policy_loss)
        self.value_optimizer.step(value_loss)
        self.critic_optimizer.step(critic_loss)
        self.target.follow(config.target_theta)
        return metrics | td_priorities(error.detach().abs().mean(0), batch)

    @torch.no_grad()
    def td_target(self, batch: Batch) -> Tensor:
        return td_target(batch["reward"], batch["discount"], self.value(self.encoder(batch["next_obs"])).squeeze(-1))
