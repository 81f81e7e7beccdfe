"""Soft actor-critic with a tuned temperature (Haarnoja et al., 2018), and its discrete form (Christodoulou, 2019)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, ReplayPlan
from ding.model.adapters import Adapter, CriticsAdapter, SoftActorAdapter
from ding.model.distributions import SoftDistribution
from ding.model.networks import Critics, Visible
from ding.model.spaces import features_outside
from ding.policy.base import Policy
from ding.policy.batches import n_step_batches, td_priorities
from ding.policy.config import PrivilegedSettings, needs_actions
from ding.policy.replay_config import ActorCriticSizes, AdamSettings, EpsilonSchedule, TwinCriticSettings, decay_setting
from ding.policy.schedules import decay_rates
from ding.rl_utils.losses import scale_free, weighted_mean
from ding.rl_utils.returns import td_target


@dataclass(frozen=True, kw_only=True)
class CriticSettings(TwinCriticSettings, AdamSettings):
    """What SAC and IQL share: all of SAC's keys except those of the temperature."""

    random_collect_size: int = default(10_000)
    learning_rate: float = default(3e-4, "Adam's learning rate for every part that does not have its own.")
    learning_rate_q: float | None = setting(
        "learn.learning_rate_q", None, "The critics' learning rate. None is `learning_rate`.", at_least=0
    )
    learning_rate_policy: float | None = setting(
        "learn.learning_rate_policy", None, "The actor's learning rate. None is `learning_rate`.", at_least=0
    )
    decay_updates: int | None = decay_setting()
    replay_buffer_size: int = default(1_000_000)

    fixed = {**AdamSettings.fixed, "learn.reparameterization": True, "learn.value_network": False}  # noqa: RUF012

    def adam(self, rate: float | None, *modules: nn.Module) -> FlatAdam:
        parameters = (parameter for module in modules for parameter in module.parameters())
        return FlatAdam(parameters, self.learning_rate if rate is None else rate, max_norm=self.max_grad_norm)


@dataclass(frozen=True, kw_only=True)
class SoftSettings(CriticSettings):
    learning_rate_alpha: float | None = setting(
        "learn.learning_rate_alpha", None, "The temperature's learning rate. None is `learning_rate`.", at_least=0
    )
    alpha: float = setting(
        "learn.alpha",
        0.2,
        "The temperature, which weighs the entropy. With `auto_alpha` it is the first value.",
        above=0,
    )
    auto_alpha: bool = setting(
        "learn.auto_alpha", True, "Tune the temperature so that the policy's entropy nears `target_entropy`."
    )
    target_entropy: float | None = setting(
        "learn.target_entropy",
        None,
        "The entropy that `auto_alpha` aims at. None is minus a Box's size, or 0.7 log n for n actions.",
    )


@dataclass(frozen=True, kw_only=True)
class SACConfig(SoftSettings, ActorCriticSizes, PrivilegedSettings):
    fixed = {**SoftSettings.fixed, "model.action_space": "reparameterization"}  # noqa: RUF012

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return needs_actions(spec, "continuous") or super().mismatches(spec)


@dataclass(frozen=True, kw_only=True)
class DiscreteSACConfig(EpsilonSchedule, SoftSettings, ActorCriticSizes, PrivilegedSettings):
    no_effect = (*SoftSettings.no_effect, "model.action_space")

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return needs_actions(spec, "discrete") or super().mismatches(spec)


class Contexts(NamedTuple):
    """What each network's torso makes of a batch. The last two are for the step that is bootstrapped from."""

    actor: Tensor
    critic: Tensor
    next_actor: Tensor
    next_target: Tensor


C = TypeVar("C", bound=SACConfig)


@POLICY_REGISTRY.register("sqil_sac")  # DI-engine's name for it beside SQIL's reward
@POLICY_REGISTRY.register("sac")
class SACPolicy(Policy[C]):
    """Soft actor-critic, for a bounded Box of actions."""

    Config: ClassVar[type[SoftSettings]] = SACConfig
    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {"actor": SoftActorAdapter, "critics": CriticsAdapter}
    has_log_prob = learns_off_policy = heeds_masks = True

    def build(self) -> None:
        config, actions = self.config, self.actions
        (actor_torso, actor_sizes), (critic_torso, critic_sizes) = self.torsos()
        self.actor = self.adopt("actor", actions.soft_actor(self.layers, actor_torso, actor_sizes))
        critics = Critics(self.layers, critic_torso, actions.critic_sizes(critic_sizes), config.twin_critic)
        self.critics = self.adopt("critics", critics)
        self.temperature = nn.ParameterDict({"log_alpha": torch.tensor(math.log(config.alpha))}).to(self.runtime.device)
        self.target_entropy = actions.default_target_entropy if config.target_entropy is None else config.target_entropy
        self.actor_optimizer = config.adam(config.learning_rate_policy, self.actor)
        self.critic_optimizer = config.adam(config.learning_rate_q, self.critics)
        self.alpha_optimizer = config.adam(config.learning_rate_alpha, self.temperature)
        self.target = Target(self.critics, self.critic_optimizer)
        self.training_state = {
            "target_model": self.target,
            "temperature": self.temperature,
            "optimizer_policy": self.actor_optimizer,
            "optimizer_q": self.critic_optimizer,
            "optimizer_alpha": self.alpha_optimizer,
        }

    def torsos(self) -> list[tuple[nn.Module, list[int]]]:
        """For the actor, then the critics: a torso, and the widths from its output to the last hidden layer."""
        config = self.config
        (actor, size), (critic, _) = (self.layers.image_encoder(self.encoder.size, config.encoder) for _ in range(2))
        if self.unread:
            actor = nn.Sequential(Visible(features_outside(self.spec.observation_space, self.unread)), actor)
        return [(actor, [size, *config.actor_head]), (critic, [size, *config.critic_head])]

    # Acting.

    def distribution(self, features: Tensor, legal: Tensor | None = None) -> SoftDistribution:
        return self.distribution_at(self.actor.torso(features), legal)

    def distribution_at(self, context: Tensor, legal: Tensor | None) -> SoftDistribution:
        return self.actions.soft_distribution(self.actions.mask(self.actor(context), legal))

    def noise(self, count: int) -> np.ndarray:
        return self.actions.noise(self.rng, count, dtype=np.float32)

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        distribution = self.distribution(self.encoder(inputs["obs"]), inputs.get("obs_mask"))
        return {"action": self.actions.to_env(distribution.sample(inputs["noise"]))}

    def actor_output(self, features: Tensor) -> Tensor:
        return self.distribution(features).center

    def network_outputs(self, features: Tensor) -> dict[str, Any]:
        return {"logit": self.distribution(features).logit}

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.distribution(self.encoder(obs), self.mask_in(obs)).log_prob(self.actions.from_env(action))

    # Learning.

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.nstep)

    def prepare(self, window: Batch) -> Batch:
        return self.with_noise(n_step_batches(window, self.config))

    def with_noise(self, batches: Batch) -> Batch:
        """Add the noise for the actions that an update samples. A sum over all actions needs none."""
        if self.actions.enumerable:
            return batches
        shape = batches["reward"].shape
        noise, next_noise = map(self.runtime.tensor, self.noise(2 * shape.numel()).reshape(2, *shape, -1))
        return batches | {"noise": noise, "next_noise": next_noise}

    def run_updates(self, batches: Batch) -> Batch:
        optimizers = self.actor_optimizer, self.critic_optimizer, self.alpha_optimizer
        decay_rates(self.runtime.clock, self.config.decay_updates, *optimizers)
        return super().run_updates(batches)

    def update(self, batch: Batch) -> Batch:
        seen, weight = self.contexts(batch), batch.get("weight")
        log_alpha = self.temperature["log_alpha"]
        alpha = log_alpha.detach().exp()

        # The critics learn the reward, plus the next state's value and entropy.
        with torch.no_grad():
            later = self.distribution_at(seen.next_actor, batch.get("next_obs_mask"))
            value, entropy = self.value_and_entropy(
                self.target.network, seen.next_target, later, batch.get("next_noise")
            )
            target = td_target(batch["reward"], batch["discount"], self.next_value(value, alpha * entropy))
        values = self.actions.q_value(self.critics, seen.critic, self.actions.encode(batch["action"]))
        error = values - target  # [critic, ...]
        critic_loss, penalties = weighted_mean(error.square(), weight), self.critic_penalties(seen, values, batch)

        # The actor raises this state's value and entropy.
        now = self.distribution_at(seen.actor, batch.get("obs_mask"))
        value, entropy = self.value_and_entropy(self.critics, seen.critic, now, batch.get("noise"))
        policy_loss = -weighted_mean(value + alpha * entropy, weight)
        entropy = weighted_mean(entropy.detach(), batch.get("share"))  # `share` leaves out a sequence's padding
        metrics = dict(critic_loss=critic_loss, policy_loss=policy_loss, entropy=entropy, alpha=alpha, **penalties)
        if "expert_obs" in batch:  # with a cloning term, it also stays near the expert
            metrics["cloning_loss"] = self.cloning_loss(batch)
            policy_loss = scale_free(policy_loss) + self.config.cloning_weight * metrics["cloning_loss"]

        # The actor goes first: its gradient passes through the critics as they were.
        self.actor_optimizer.step(policy_loss)
        self.critic_optimizer.step(sum(penalties.values(), critic_loss))
        if self.config.auto_alpha:  # the temperature rises while the entropy is below its target
            self.alpha_optimizer.step(log_alpha * (entropy - self.wanted_entropy(batch)))
        self.target.follow(self.config.target_theta)

        metrics["q_value"] = weighted_mean(values, batch.get("share"))
        priorities = self.recurrence.priorities if self.recurrence else td_priorities
        return metrics | priorities(error.detach().abs().mean(0), batch)

    def wanted_entropy(self, batch: Batch) -> Tensor | float:
        """With a mask, the target is the same share of the most that the legal actions allow."""
        if "obs_mask" not in batch or self.actions.size == 1:
            return self.target_entropy
        most = weighted_mean(batch["obs_mask"].float().sum(-1).log(), batch.get("share"))
        return self.target_entropy / math.log(self.actions.size) * most

    def next_value(self, value: Tensor, entropy_bonus: Tensor) -> Tensor:
        return value + entropy_bonus

    def critic_penalties(self, seen: Contexts, values: Tensor, batch: Batch) -> Batch:
        """Further terms of the critics' loss, by the names to log them under."""
        return {}

    def contexts(self, batch: Batch) -> Contexts:
        features, next_features = self.encoder(batch["obs"]), self.encoder(batch["next_obs"])
        with torch.no_grad():
            later = self.actor.torso(next_features), self.target.network.torso(next_features)
        return Contexts(self.actor.torso(features), self.critics.torso(features), *later)

    def value_and_entropy(
        self, critics: nn.Module, critic_context: Tensor, actor: SoftDistribution, noise: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The lower critic's value of the actor's actions, and their entropy."""

        def lower_critic(action: Tensor | None = None) -> Tensor:
            return critics(critic_context.detach(), action).amin(0)

        return actor.value_and_entropy(lower_critic, noise)


@POLICY_REGISTRY.register("discrete_sac")
class DiscreteSACPolicy(SACPolicy):
    """Soft actor-critic, for Discrete actions."""

    Config = DiscreteSACConfig

    def noise(self, count: int) -> np.ndarray:
        return self.config.with_epsilon(super().noise(count), self.rng, self.runtime.clock.env_step)
