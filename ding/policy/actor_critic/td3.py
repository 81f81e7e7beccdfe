"""TD3 (Fujimoto et al., 2018). With one critic, no smoothing and no delay, it is DDPG (Lillicrap et al., 2016)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, ReplayPlan
from ding.model.adapters import ActorAdapter, Adapter, CriticsAdapter
from ding.model.networks import Actor, Critics
from ding.policy.base import Policy
from ding.policy.batches import n_step_batches, td_priorities
from ding.policy.config import needs_actions
from ding.policy.replay_config import ActorCriticSizes, TwinCriticSettings
from ding.policy.schedules import completes_period
from ding.rl_utils.losses import scale_free, weighted_mean
from ding.rl_utils.returns import td_target


@dataclass(frozen=True, kw_only=True)
class TD3Config(TwinCriticSettings, ActorCriticSizes):
    random_collect_size: int = default(25_000, "Env steps with uniformly random actions, before the first update.")
    learning_rate_actor: float = setting("learn.learning_rate_actor", 1e-3, "The actor's learning rate.", at_least=0)
    learning_rate_critic: float = setting("learn.learning_rate_critic", 1e-3, "The critics' learning rate.", at_least=0)
    actor_update_freq: int = setting("learn.actor_update_freq", 2, "Critic updates for each of the actor.", at_least=1)
    smoothing: bool = setting("learn.noise", True, "Add smoothing noise to the target actor's action.")
    smoothing_sigma: float = setting(
        "learn.noise_sigma", 0.2, "The standard deviation of the target action's smoothing noise.", at_least=0
    )
    smoothing_min: float = setting(
        "learn.noise_range.min", -0.5, "The lower limit of the target action's smoothing noise.", at_most=0
    )
    smoothing_max: float = setting(
        "learn.noise_range.max", 0.5, "The upper limit of the target action's smoothing noise.", at_least=0
    )
    noise_sigma: float = setting(
        "collect.noise_sigma",
        0.1,
        "The standard deviation of exploration noise, on actions scaled to [-1, 1].",
        at_least=0,
    )
    replay_buffer_size: int = default(100_000)

    fixed = {**TwinCriticSettings.fixed, "model.action_space": "regression"}  # noqa: RUF012

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return needs_actions(spec, "continuous") or super().mismatches(spec)


@dataclass(frozen=True, kw_only=True)
class DDPGConfig(TD3Config):
    twin_critic: bool = default(False)
    actor_update_freq: int = default(1)
    smoothing: bool = default(False)


C = TypeVar("C", bound=TD3Config)


@POLICY_REGISTRY.register("td3")
class TD3Policy(Policy[C]):
    """Twin delayed deterministic policy gradients, for a bounded Box of actions."""

    Config: ClassVar[type[TD3Config]] = TD3Config
    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {"actor": ActorAdapter, "critics": CriticsAdapter}
    stochastic = False
    learns_off_policy = True

    def build(self) -> None:
        config = self.config
        layers, actions = self.layers, self.actions.size
        (actor, size), (critic, _) = (layers.image_encoder(self.encoder.size, config.encoder) for _ in range(2))
        self.actor = self.adopt("actor", Actor(layers, actor, [size, *config.actor_head], actions, squash=True))
        critics = Critics(layers, critic, self.critic_sizes([size, *config.critic_head]), config.twin_critic)
        self.critics = self.adopt("critics", critics)
        self.actor_optimizer = FlatAdam(self.actor.parameters(), config.learning_rate_actor)
        self.critic_optimizer = FlatAdam(self.critics.parameters(), config.learning_rate_critic)
        self.target_actor = Target(self.actor, self.actor_optimizer)
        self.target = Target(self.critics, self.critic_optimizer)
        self.training_state = {
            "target_model": self.target,
            "target_actor": self.target_actor,
            "optimizer_actor": self.actor_optimizer,
            "optimizer_critic": self.critic_optimizer,
        }
        self._update_actor = self.runtime.capture(self.update_actor)

    def critic_sizes(self, sizes: Sequence[int]) -> list[int]:
        return self.actions.critic_sizes(sizes)

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.nstep)

    def actor_output(self, features: Tensor) -> Tensor:
        return self.actor(self.actor.torso(features))

    def noise(self, count: int) -> np.ndarray:
        return self.actions.noise(self.rng, count, self.config.noise_sigma)

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        output = self.actor_output(self.encoder(inputs["obs"]))
        return {"action": self.actions.to_env(self.actions.sample(output, inputs["noise"]))}

    def random_action(self, count: int) -> np.ndarray | None:
        if self.runtime.clock.env_step >= self.config.random_collect_size:
            return None
        uniform = self.rng.uniform(-1, 1, (count, self.actions.size)).astype(np.float32)
        return self.actions.to_env(self.runtime.tensor(uniform)).cpu().numpy()

    def prepare(self, window: Batch) -> Batch:
        config, batches = self.config, n_step_batches(window, self.config)
        noise = self.rng.standard_normal((*batches["reward"].shape, self.actions.size), np.float32)
        noise = (noise * (config.smoothing_sigma * config.smoothing)).clip(config.smoothing_min, config.smoothing_max)
        return batches | {"smoothing": self.runtime.tensor(noise)}

    def run_updates(self, batches: Batch) -> Batch:
        """The actor's step is captured apart, so that an update without one does not pay for it."""
        critic_steps, actor_steps = [], []
        actor_is_due = completes_period(self.runtime.clock, self.config.actor_update_freq, len(batches["reward"]))
        for index, due in enumerate(actor_is_due):
            batch = {name: column[index] for name, column in batches.items()}
            critic_steps.append(self._update(batch))
            if due:
                actor_steps.append(self._update_actor(batch))
        phases = filter(None, (critic_steps, actor_steps))
        return {name: torch.stack([step[name] for step in steps]) for steps in phases for name in steps[0]}

    def update(self, batch: Batch) -> Batch:
        actor, critics = self.target_actor.network, self.target.network
        with torch.no_grad():
            features = self.encoder(batch["next_obs"])
            next_action = (actor(actor.torso(features)) + batch["smoothing"]).clamp(-1, 1)
            later = critics(critics.torso(features), next_action)
        outputs = self.critics(self.critics.torso(self.encoder(batch["obs"])), self.actions(batch["action"]))
        metrics = self.critic_metrics(outputs, later, batch)

        self.critic_optimizer.step(metrics["critic_loss"])
        self.target.follow(self.config.target_theta)
        return metrics

    def critic_metrics(self, outputs: Tensor, later: Tensor, batch: Batch) -> Batch:
        """`critic_loss` and what else to report, from the critics' outputs and their targets', [critic, batch, ...]."""
        error = outputs - td_target(batch["reward"], batch["discount"], later.amin(0))
        metrics = {"critic_loss": weighted_mean(error.square(), batch.get("weight")), "q_value": outputs.mean()}
        return metrics | td_priorities(error.detach().abs().mean(0), batch)

    def value(self, outputs: Tensor) -> Tensor:
        """What the actor raises."""
        return outputs[0]

    def update_actor(self, batch: Batch) -> Batch:
        features = self.encoder(batch["obs"])
        with torch.no_grad():
            context = self.critics.torso(features)
        action = self.actor_output(features)
        loss = self.actor_loss(action, self.value(self.critics(context, action)), batch)
        metrics = {"actor_loss": loss}
        if "expert_obs" in batch:
            metrics["cloning_loss"] = self.cloning_loss(batch)
            loss = scale_free(loss) + self.config.cloning_weight * metrics["cloning_loss"]

        self.actor_optimizer.step(loss)
        # The target actor moves as far in one period as the target critics do.
        self.target_actor.follow(1 - (1 - self.config.target_theta) ** self.config.actor_update_freq)
        return metrics

    def actor_loss(self, action: Tensor, value: Tensor, batch: Batch) -> Tensor:
        return -weighted_mean(value, batch.get("weight"))


@POLICY_REGISTRY.register("ddpg")
class DDPGPolicy(TD3Policy):
    """Deep deterministic policy gradients: TD3 with one critic, no smoothing and no delay, by default."""

    Config = DDPGConfig
