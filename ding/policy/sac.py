"""Soft actor-critic with a tuned temperature (Haarnoja et al., 2018)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from ding.accel.flat import FlatAdam, Target
from ding.accel.runtime import Runtime
from ding.config.settings import setting
from ding.model.networks import Critics, GaussianActor
from ding.model.spaces import is_bounded
from ding.policy.base import Policy
from ding.policy.config import OffPolicyConfig
from ding.rl_utils.distributions import SquashedGaussian
from ding.rl_utils.returns import td_target
from ding.utils.registry import POLICY_REGISTRY
from ding.utils.types import Batch, ReplayPlan, Task


@dataclass(frozen=True, kw_only=True)
class SACConfig(OffPolicyConfig):
    random_collect_size: int = setting("random_collect_size", 10_000, "Env steps before the first update.", at_least=0)
    nstep: int = setting("nstep", 1, "Rewards summed before bootstrapping.", at_least=1)
    twin_critic: bool = setting("model.twin_critic", True, "Use the lower of two critics.")
    actor_size: int = setting("model.actor_head_hidden_size", 64, "Width of the actor.", at_least=1)
    actor_layers: int = setting("model.actor_head_layer_num", 1, "Hidden layers after its first.", at_least=0)
    critic_size: int = setting("model.critic_head_hidden_size", 64, "Width of each critic.", at_least=1)
    critic_layers: int = setting("model.critic_head_layer_num", 1, "Hidden layers after its first.", at_least=0)
    batch_size: int = setting("learn.batch_size", 256, "Steps in one update.", at_least=1)
    learning_rate_q: float = setting("learn.learning_rate_q", 3e-4, "For the critics.", at_least=0)
    learning_rate_policy: float = setting("learn.learning_rate_policy", 3e-4, "For the actor.", at_least=0)
    learning_rate_alpha: float = setting("learn.learning_rate_alpha", 3e-4, "For the temperature.", at_least=0)
    target_theta: float = setting("learn.target_theta", 0.005, "The target critics' soft rate.", above=0, at_most=1)
    discount_factor: float = setting("learn.discount_factor", 0.99, "Gamma.", at_least=0, at_most=1)
    alpha: float = setting("learn.alpha", 0.2, "The temperature, or its first value.", above=0)
    auto_alpha: bool = setting("learn.auto_alpha", True, "Tune the temperature.")
    target_entropy: float | None = setting("learn.target_entropy", None, "None is minus the action's size.")
    n_sample: int = setting("collect.n_sample", 1, "Env steps a round, rounded up to fill every env.", at_least=1)
    replay_buffer_size: int = setting("other.replay_buffer.replay_buffer_size", 1_000_000, "Steps kept.", at_least=1)

    no_effect = (
        *OffPolicyConfig.no_effect,
        "learn.reparameterization",
        "learn.value_network",
        "collect.collector_logit",
    )
    fixed = {**OffPolicyConfig.fixed, "model.action_space": "reparameterization"}  # noqa: RUF012

    def mismatches(self, task: Task) -> list[str]:
        space = task.action_space
        if not isinstance(space, Box) or not is_bounded(space.low, space.high).all():
            return [f"policy.type 'sac' needs a bounded Box of actions, but the env {task.name} has {space}."]
        return super().mismatches(task)


@POLICY_REGISTRY.register("sac")
class SACPolicy(Policy[SACConfig]):
    """Soft actor-critic, for a bounded Box of actions."""

    Config = SACConfig
    has_log_prob = learns_off_policy = True

    def __init__(self, config: SACConfig, task: Task, runtime: Runtime) -> None:
        super().__init__(config, task, runtime)
        features, actions = self.encoder.size, self.actions.size
        actor_sizes = [features, *[config.actor_size] * (config.actor_layers + 1)]
        critic_sizes = [features + actions, *[config.critic_size] * (config.critic_layers + 1)]
        self.actor = self.adopt("actor", GaussianActor(config.layers, actor_sizes, actions))
        self.critics = self.adopt("critics", Critics(config.layers, critic_sizes, 2 if config.twin_critic else 1))
        self.temperature = nn.ParameterDict({"log_alpha": torch.tensor(math.log(config.alpha))}).to(runtime.device)
        self.target_entropy = -actions if config.target_entropy is None else config.target_entropy

        self.actor_optimizer = FlatAdam(self.actor.parameters(), config.learning_rate_policy)
        self.critic_optimizer = FlatAdam(self.critics.parameters(), config.learning_rate_q)
        self.alpha_optimizer = FlatAdam(self.temperature.parameters(), config.learning_rate_alpha)
        self.target = Target(self.critics, self.critic_optimizer)
        self.training_state = {
            "target_model": self.target,
            "temperature": self.temperature,
            "optimizer_policy": self.actor_optimizer,
            "optimizer_q": self.critic_optimizer,
            "optimizer_alpha": self.alpha_optimizer,
        }

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.nstep, self.config.update_per_collect * self.config.batch_size)

    def preference(self, obs: Tensor) -> Tensor:
        return self.actor(self.encoder(obs))[0].tanh()

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        return SquashedGaussian(*self.actor(self.encoder(obs))).log_prob(self.actions(action))

    def noise(self, count: int) -> np.ndarray:
        return self.rng.standard_normal((count, self.actions.size), dtype=np.float32)

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        action, _ = SquashedGaussian(*self.actor(self.encoder(inputs["obs"]))).sample(inputs["noise"])
        return {"action": self.actions.to_env(action)}

    def prepare(self, window: Batch) -> Batch:
        batches = self.n_step_batches(window)
        shape = batches["reward"].shape
        noise, next_noise = self.runtime.tensor(self.noise(2 * shape.numel())).view(2, *shape, -1)
        return batches | {"noise": noise, "next_noise": next_noise}

    def update(self, batch: Batch) -> Batch:
        features, next_features = self.encoder(batch["obs"]), self.encoder(batch["next_obs"])
        log_alpha = self.temperature["log_alpha"]
        alpha = log_alpha.detach().exp()

        with torch.no_grad():
            next_action, next_log_prob = SquashedGaussian(*self.actor(next_features)).sample(batch["next_noise"])
            next_value = self.target.network(next_features, next_action).amin(0) - alpha * next_log_prob
            target = td_target(batch["reward"], batch["discount"], next_value)
        values = self.critics(features, self.actions(batch["action"]))  # [critic, batch]
        critic_loss = (values - target).square().mean()

        action, log_prob = SquashedGaussian(*self.actor(features)).sample(batch["noise"])
        policy_loss = (alpha * log_prob - self.critics(features, action).amin(0)).mean()
        entropy = -log_prob.detach().mean()

        # The actor goes first: its gradient passes through the critics as they were.
        self.actor_optimizer.step(policy_loss)
        self.critic_optimizer.step(critic_loss)
        if self.config.auto_alpha:
            self.alpha_optimizer.step(log_alpha * (entropy - self.target_entropy))
        self.target.follow(self.config.target_theta)
        return dict(
            critic_loss=critic_loss, policy_loss=policy_loss, q_value=values.mean(), entropy=entropy, alpha=alpha
        )
