"""PPO (Schulman et al., 2017), on the latest rollout or on fragments from a ring."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ding.accel.flat import FlatAdam
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch, Columns, ReplayPlan
from ding.model.adapters import ActorCriticAdapter, Adapter
from ding.model.distributions import Distribution
from ding.model.moments import ValueScale
from ding.model.networks import ActorCritic
from ding.model.spaces import features_outside
from ding.policy.base import Policy
from ding.policy.batches import shuffled_rows, window_masks
from ding.policy.on_policy.ppo_config import OffPolicyPPOConfig, PolicyGradientSettings, PPOConfig, PPOSettings
from ding.policy.schedules import RateByKL
from ding.rl_utils import PpoLossConfig, PpoLossResult, ppo_loss
from ding.rl_utils.batches import take_rows
from ding.rl_utils.losses import kl_estimate
from ding.rl_utils.returns import Masks, gae
from ding.rl_utils.sequences import sequence_priority


@POLICY_REGISTRY.register("ppo")
class PPOPolicy(Policy[PPOSettings]):
    """PPO on the latest rollout, for any actions."""

    Config: ClassVar[type[PolicyGradientSettings]] = PPOConfig
    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {"network": ActorCriticAdapter}
    sample_format = "rollouts"
    has_log_prob = has_second_critic = heeds_masks = True

    def build(self) -> None:
        config, actions = self.config, self.actions
        free_sigma = config.sigma_type == "independent" and self.user_model is None
        self.widths = [self.encoder.size, *self.layers.widths(config.encoder)]
        network: Any = self.make_network(actions.size + (0 if free_sigma else actions.log_std_size))
        if free_sigma and actions.log_std_size:
            network.log_std = nn.Parameter(torch.full((actions.log_std_size,), -0.5 if config.orthogonal else 0.0))
        self.network = network = self.adopt("network", network)
        self.scale = self.adopt("scale", ValueScale())
        self.optimizer = self.actor_optimizer = FlatAdam(
            network.parameters(),
            config.learning_rate,
            betas=config.betas,
            eps=config.adam_eps,
            max_norm=config.grad_clip_value if config.grad_clip_type == "clip_norm" else None,
            max_value=config.grad_clip_value if config.grad_clip_type == "clip_value" else None,
        )
        self.training_state = {"optimizer": self.optimizer}
        self.pace: RateByKL | None = None
        if (desired := getattr(config, "desired_kl", None)) is not None:
            self.pace = self.training_state["pace"] = RateByKL(desired).to(self.runtime.device)
        self.second: Any = None
        self._priorities: Batch = {}  # of the latest draw's windows, where the replay has them

    def make_network(self, outputs: int) -> nn.Module:
        config = self.config
        heads = [config.actor_size] * config.actor_layers, [config.critic_size] * config.critic_layers
        is_shared = config.share_encoder and not config.privileged
        visible = features_outside(self.spec.observation_space, config.privileged) if config.privileged else None
        return ActorCritic(
            self.layers,
            self.widths,
            *heads,
            outputs,
            share_encoder=is_shared,
            orthogonal=config.orthogonal,
            visible=visible,
        )

    def add_second_critic(self) -> None:
        """It has a trunk of its own, and stays out of `model`, so the policy loads without its reward model."""
        config = self.config
        head = self.layers.mlp([self.widths[-1], *[config.critic_size] * config.critic_layers, 1])
        critic = self.layers.trunk(self.widths) + head + nn.Sequential(nn.Flatten(-2))
        self.second = nn.ModuleDict({"critic": critic, "scale": ValueScale()}).to(self.runtime.device)
        self.second_optimizer = FlatAdam(critic.parameters(), config.learning_rate)
        self.training_state |= {"second_critic": self.second, "second_optimizer": self.second_optimizer}

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.replay_plan(round_length, on_policy)

    def distribution(self, output: Tensor, legal: Tensor | None = None) -> Distribution:
        tanh_mean = self.config.bound_type == "tanh" and self.user_model is None
        return self.actions.distribution(self.actions.mask(output, legal), self.network.log_std, tanh_mean)

    def actor_output(self, features: Tensor) -> Tensor:
        return self.distribution(self.network.actor(features)).center

    def network_outputs(self, features: Tensor) -> dict[str, Any]:
        output, value = self.network(features)
        return {"logit": self.distribution(output).logit, "value": self.scale(value)[:, None]}

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        distribution = self.distribution(self.network.actor(self.encoder(obs)), self.mask_in(obs))
        return distribution.log_prob(self.actions.from_env(action))

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        distribution = self.distribution(self.network.actor(self.encoder(inputs["obs"])), inputs.get("obs_mask"))
        sample = distribution.sample(inputs["noise"])  # before clipping: this is what has the probability
        return {"action": self.actions.to_env(sample), "sample": sample, "log_prob": distribution.log_prob(sample)}

    def observe(self, steps: Columns) -> None:
        super().observe(steps)
        if self.config.decay_rounds is not None:
            rounds = self.runtime.clock.env_step * self.agent_count // math.prod(steps["first"].shape) - 1
            self.optimizer.scale_rate(max(1 - rounds / self.config.decay_rounds, self.config.decay_floor))

    def prepare(self, window: Batch) -> Batch:
        config = self.config
        columns: Batch = {name: window[name] for name in ("obs", "sample", "log_prob", "obs_mask") if name in window}
        values = self.values(self.network.critic, window)
        advantage, columns["target"] = self._targets("reward", values, window_masks(window, config), self.scale, window)
        if self.second is not None:
            # Novelty does not end with an episode: the bonus's return runs on into the next one.
            edge, values = window["edge"], self.values(self.second["critic"], window)
            values[1] = torch.where(edge, values[1], values[0].roll(-1, 0))
            endless = Masks(boot=torch.full_like(values[0], config.discount_factor), link=~edge)
            bonus, columns["second_target"] = self._targets(
                "intrinsic_reward", values, endless, self.second["scale"], window
            )
            advantage = advantage + bonus
        columns["advantage"] = advantage / self.scale.spread.std
        if (reference := self.reference) is not None:
            output = reference.network.actor(reference.encoder(window["obs"]))
            columns["reference_log_prob"] = reference.distribution(output, window.get("obs_mask")).log_prob(
                window["sample"]
            )
        if "weight" in window:
            columns["weight"] = window["weight"]
            self._priorities = {"priority": sequence_priority(columns["advantage"], torch.ones_like(advantage))}

        rows = advantage.numel()
        index = self.runtime.tensor(shuffled_rows(self.rng, rows, config.batch_rows, config.updates_per_draw(rows)))
        batches = take_rows({name: column.flatten(0, 1) for name, column in columns.items()}, index)
        if config.adv_norm and index.shape[1] > 1:
            std, mean = torch.std_mean(batches["advantage"], dim=1, keepdim=True)
            batches["advantage"] = (batches["advantage"] - mean) / (std + 1e-8)
        return batches

    def learn(self, window: Batch) -> Batch:
        return super().learn(window) | self._priorities

    def values(self, critic: Callable[[Tensor], Tensor], window: Batch) -> Tensor:
        """A critic's outputs for `obs` and `next_obs`, [2, time, batch]."""
        return self.in_parts(critic, torch.cat([window["obs"], window["next_obs"]])).unflatten(0, (2, -1))

    def in_parts(self, network: Callable[[Tensor], Tensor], obs: Tensor) -> Tensor:
        """Its outputs for [time, batch] observations, a part at a time, which bounds the memory and fits a cache."""
        parts = obs.flatten(0, 1).split(max(2**23 // max(self.encoder.size, 2**10 * obs.is_cpu), 1))
        return torch.cat([network(self.encoder(part)) for part in parts]).unflatten(0, obs.shape[:2])

    def advantages(self, window: Batch) -> Tensor:
        """GAE under the critic as it is, [time, batch]. Unlike `prepare`, it moves no statistics."""
        config, (value, next_value) = self.config, self.scale(self.values(self.network.critic, window))
        mask = window_masks(window, config)
        return gae(window["reward"], value, next_value, mask, config.discount_factor, config.gae_lambda)

    def _targets(
        self, name: str, outputs: Tensor, mask: Masks, scale: ValueScale, window: Batch
    ) -> tuple[Tensor, Tensor]:
        """For the reward of that name, from a critic's `values`: advantages in reward units, and targets in its own."""
        if self.config.value_norm:
            value, next_value = scale(outputs)
            scale.recentre(window[name] + mask.boot * next_value - value, mask.boot)
        value, next_value = scale(outputs)
        advantage, target = self.estimate(window[name], value, next_value, mask, window)
        if self.config.value_norm:
            scale.spread.update(target - scale.level)
        return advantage, scale.as_output(target)

    def estimate(
        self, reward: Tensor, value: Tensor, next_value: Tensor, mask: Masks, window: Batch
    ) -> tuple[Tensor, Tensor]:
        """Advantages, and the values' targets."""
        advantage = gae(reward, value, next_value, mask, self.config.discount_factor, self.config.gae_lambda)
        return advantage, value + advantage

    def update(self, batch: Batch) -> Batch:
        features = self.encoder(batch["obs"])
        output, value = self.network(features)
        distribution = self.distribution(output, batch.get("obs_mask"))
        log_prob, entropy = distribution.log_prob(batch["sample"]), distribution.entropy()
        advantage, target = batch["advantage"], batch["target"]
        if (weight := batch.get("weight")) is not None:
            advantage, entropy = advantage * weight, entropy * weight
            value, target = value * weight.sqrt(), target * weight.sqrt()  # their error is squared
        loss = self.losses(log_prob, advantage, value, target, entropy, batch)
        metrics = {**loss._asdict(), "approx_kl": (batch["log_prob"] - log_prob).mean()}
        if self.reference is not None:
            metrics["kl_div"] = kl_estimate(log_prob, batch["reference_log_prob"], self.config.kl_type).mean()
            metrics["total_loss"] = loss.total_loss + self.config.kl_beta * metrics["kl_div"]
        if "expert_obs" in batch:
            metrics["cloning_loss"] = self.cloning_loss(batch)
            metrics["total_loss"] = metrics["total_loss"] + self.config.cloning_weight * metrics["cloning_loss"]
        if self.pace is None:
            self.optimizer.step(metrics["total_loss"])
        else:
            kl = kl_estimate(batch["log_prob"], log_prob.detach(), "k3").mean()
            metrics["learning_rate"] = self.pace.step(self.optimizer, metrics["total_loss"], kl)
        if self.second is not None:
            metrics["second_value_loss"] = mse_loss(self.second["critic"](features), batch["second_target"])
            self.second_optimizer.step(metrics["second_value_loss"])
        return metrics

    def losses(
        self, log_prob: Tensor, advantage: Tensor, value: Tensor, target: Tensor, entropy: Tensor, batch: Batch
    ) -> PpoLossResult:
        weights = PpoLossConfig(self.config.clip_ratio, self.config.value_weight, self.config.entropy_weight)
        return ppo_loss(log_prob, batch["log_prob"], advantage, value, target, entropy, weights)


@POLICY_REGISTRY.register("ppo_offpolicy")
class OffPolicyPPOPolicy(PPOPolicy):
    """PPO on fragments from a replay buffer of recent steps."""

    Config = OffPolicyPPOConfig
