"""PPO (Schulman et al., 2017), on the latest rollout or on fragments from a ring."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from ding.accel.flat import FlatAdam
from ding.accel.runtime import Runtime
from ding.config.settings import setting
from ding.model.moments import RunningMoments
from ding.model.networks import ActorCritic
from ding.policy.base import Policy
from ding.policy.config import OffPolicyConfig, PolicyConfig
from ding.rl_utils import PpoLossConfig, ppo_loss
from ding.rl_utils.distributions import Categorical, Gaussian
from ding.rl_utils.returns import gae
from ding.utils.registry import POLICY_REGISTRY
from ding.utils.types import Batch, Columns, ReplayPlan, RolloutPlan, Task

ActionKind = Literal["discrete", "continuous"]


@dataclass(frozen=True, kw_only=True)
class PPOSettings(PolicyConfig, ABC):
    """What both schedules of PPO share."""

    action_kind: ActionKind | None = setting("action_space", None, "Checked against the env.")
    model_action_kind: ActionKind | None = setting("model.action_space", None, "Checked against the env.")
    encoder: tuple[int, ...] = setting("model.encoder_hidden_size_list", (128, 128, 64), "Layer widths.", at_least=1)
    share_encoder: bool = setting("model.share_encoder", True, "One encoder for the actor and the critic.")
    actor_size: int = setting("model.actor_head_hidden_size", 64, "Width of the actor's head.", at_least=1)
    actor_layers: int = setting("model.actor_head_layer_num", 1, "Its hidden layers.", at_least=0)
    critic_size: int = setting("model.critic_head_hidden_size", 64, "Width of the critic's head.", at_least=1)
    critic_layers: int = setting("model.critic_head_layer_num", 1, "Its hidden layers.", at_least=0)
    bound_type: Literal["tanh"] | None = setting("model.bound_type", None, "Squash the mean of continuous actions.")
    learning_rate: float = setting("learn.learning_rate", 3e-4, "Adam's step size.", at_least=0)
    value_weight: float = setting("learn.value_weight", 0.5, "Weight of the value's squared error.", at_least=0)
    entropy_weight: float = setting("learn.entropy_weight", 0.0, "Weight of the entropy bonus.", at_least=0)
    clip_ratio: float = setting("learn.clip_ratio", 0.2, "How far the probability ratio may move.", above=0, below=1)
    adv_norm: bool = setting("learn.adv_norm", True, "Standardise advantages in each minibatch.")
    value_norm: bool = setting("learn.value_norm", True, "The critic predicts returns over their running std.")
    orthogonal: bool = setting("learn.ppo_param_init", True, "Orthogonal initial weights.")
    grad_clip_type: Literal["clip_norm", "clip_value"] | None = setting("learn.grad_clip_type", "clip_norm", "How.")
    grad_clip_value: float = setting("learn.grad_clip_value", 0.5, "Where the gradient is clipped.", above=0)
    decay_rounds: int | None = setting(
        "learn.lr_scheduler.epoch_num", None, "The learning rate falls linearly to 0 over so many rounds.", at_least=1
    )
    decay_floor: float = setting("learn.lr_scheduler.min_lr_lambda", 0.0, "But not below this share.", at_least=0)
    n_sample: int = setting("collect.n_sample", 1024, "Env steps a round, rounded up to fill every env.", at_least=1)
    discount_factor: float = setting("collect.discount_factor", 0.99, "Gamma.", at_least=0, at_most=1)
    gae_lambda: float = setting("collect.gae_lambda", 0.95, "GAE's lambda.", at_least=0, at_most=1)

    fixed = {  # noqa: RUF012
        **PolicyConfig.fixed,
        **{"model.sigma_type": "independent", "learn.kl_beta": 0, "learn.pretrained_model_path": None},
    }

    @abstractmethod
    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan: ...

    @abstractmethod
    def updates_per_draw(self, rows: int) -> int: ...

    def mismatches(self, task: Task) -> list[str]:
        actual = "discrete" if isinstance(task.action_space, Discrete) else "continuous"
        claims = {"action_space": self.action_kind, "model.action_space": self.model_action_kind}
        return super().mismatches(task) + [
            f"policy.{key} is {kind!r}, but the env {task.name} has {task.action_space}."
            for key, kind in claims.items()
            if kind not in (None, actual)
        ]


@dataclass(frozen=True, kw_only=True)
class PPOConfig(PPOSettings):
    on_policy: bool = setting("on_policy", True, "`ppo` always learns from the latest rollout.")
    recompute_adv: bool = setting("recompute_adv", True, "Compute advantages anew for each epoch.")
    epochs: int = setting("learn.epoch_per_collect", 10, "Passes over each rollout.", at_least=1)

    no_effect = (*PolicyConfig.no_effect, "learn.update_per_collect", "learn.kl_type")

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return RolloutPlan(repeats=self.epochs if self.recompute_adv else 1)

    def updates_per_draw(self, rows: int) -> int:
        return max(rows // self.batch_size, 1) * (1 if self.recompute_adv else self.epochs)


@dataclass(frozen=True, kw_only=True)
class OffPolicyPPOConfig(PPOSettings, OffPolicyConfig):
    update_per_collect: int = setting("learn.update_per_collect", 5, "Updates a round.", at_least=1)
    learning_rate: float = setting("learn.learning_rate", 1e-3, "Adam's step size.", at_least=0)
    entropy_weight: float = setting("learn.entropy_weight", 0.01, "Weight of the entropy bonus.", at_least=0)
    adv_norm: bool = setting("learn.adv_norm", False, "Standardise advantages in each minibatch.")
    n_sample: int = setting("collect.n_sample", 64, "Env steps a round, rounded up to fill every env.", at_least=1)

    no_effect = (
        *PolicyConfig.no_effect,
        *("recompute_adv", "nstep", "learn.epoch_per_collect", "learn.nstep", "learn.nstep_return", "learn.kl_type"),
    )
    fixed = {**PPOSettings.fixed, "nstep_return": False}  # noqa: RUF012

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        if on_policy:
            return RolloutPlan()
        return self.ring(round_length, -(-self.update_per_collect * self.batch_size // round_length))

    def updates_per_draw(self, rows: int) -> int:
        return self.update_per_collect


@POLICY_REGISTRY.register("ppo")
class PPOPolicy(Policy[PPOSettings]):
    """PPO on the latest rollout, for Discrete or Box actions."""

    Config: ClassVar[type[PPOSettings]] = PPOConfig

    def __init__(self, config: PPOSettings, task: Task, runtime: Runtime) -> None:
        super().__init__(config, task, runtime)
        network = ActorCritic(
            config.layers,
            [self.encoder.size, *config.encoder],
            [config.actor_size] * config.actor_layers,
            [config.critic_size] * config.critic_layers,
            self.actions.size,
            share_encoder=config.share_encoder,
            orthogonal=config.orthogonal,
        )
        if not self.actions.discrete:
            network.log_std = nn.Parameter(torch.full((self.actions.size,), -0.5 if config.orthogonal else 0.0))
        self.network = self.adopt("network", network)
        self.returns = self.adopt("returns", RunningMoments())
        self.optimizer = FlatAdam(
            network.parameters(),
            config.learning_rate,
            max_norm=config.grad_clip_value if config.grad_clip_type == "clip_norm" else None,
            max_value=config.grad_clip_value if config.grad_clip_type == "clip_value" else None,
        )
        self.loss_config = PpoLossConfig(config.clip_ratio, config.value_weight, config.entropy_weight)
        self.training_state = {"optimizer": self.optimizer}

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.replay_plan(round_length, on_policy)

    def distribution(self, output: Tensor) -> Categorical | Gaussian:
        if self.actions.discrete:
            return Categorical(output)
        return Gaussian(output.tanh() if self.config.bound_type == "tanh" else output, self.network.log_std)

    def noise(self, count: int) -> np.ndarray:
        draw = self.rng.gumbel if self.actions.discrete else self.rng.normal
        return draw(size=(count, self.actions.size))

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        distribution = self.distribution(self.network.actor(self.encoder(inputs["obs"])))
        sample = distribution.sample(inputs["noise"])  # before clipping: this is what has the probability
        return {"action": self.actions.to_env(sample), "sample": sample, "log_prob": distribution.log_prob(sample)}

    def observe(self, steps: Columns) -> None:
        super().observe(steps)
        if self.config.decay_rounds is not None:
            rounds = self.runtime.clock.env_step // steps["first"].size - 1
            share = max(1 - rounds / self.config.decay_rounds, self.config.decay_floor)
            self.optimizer.learning_rate.fill_(share * self.config.learning_rate)

    def prepare(self, window: Batch) -> Batch:
        config = self.config
        observations = torch.stack([window["obs"], window["next_obs"]])
        value, next_value = self.network.critic(self.encoder(observations)) * self.returns.std
        advantage = gae(
            window["reward"], value, next_value, self.masks(window), config.discount_factor, config.gae_lambda
        )
        target = value + advantage
        if config.value_norm:
            self.returns.update(target)

        columns = {name: window[name] for name in ("obs", "sample", "log_prob")}
        columns |= {"advantage": advantage / self.returns.std, "target": target / self.returns.std}
        index = self._minibatches(advantage.numel())
        batches = {name: column.flatten(0, 1)[index] for name, column in columns.items()}
        if config.adv_norm and index.shape[1] > 1:
            std, mean = torch.std_mean(batches["advantage"], dim=1, keepdim=True)
            batches["advantage"] = (batches["advantage"] - mean) / (std + 1e-8)
        return batches

    def _minibatches(self, rows: int) -> Tensor:
        """Row numbers, [K, batch]. Each pass is a fresh shuffle, less the rows that do not fill a batch."""
        size, updates = min(self.config.batch_size, rows), self.config.updates_per_draw(rows)
        per_pass = rows // size
        passes = [self.rng.permutation(rows)[: per_pass * size] for _ in range(-(-updates // per_pass))]
        return self.runtime.tensor(np.concatenate(passes).reshape(-1, size)[:updates])

    def update(self, batch: Batch) -> Batch:
        output, value = self.network(self.encoder(batch["obs"]))
        distribution = self.distribution(output)
        log_prob, entropy = distribution.log_prob(batch["sample"]), distribution.entropy()
        loss = ppo_loss(
            log_prob, batch["log_prob"], batch["advantage"], value, batch["target"], entropy, self.loss_config
        )
        self.optimizer.step(loss.total_loss)
        return {**loss._asdict(), "approx_kl": (batch["log_prob"] - log_prob).mean()}


@POLICY_REGISTRY.register("ppo_offpolicy")
class OffPolicyPPOPolicy(PPOPolicy):
    """The same algorithm, on fragments from a ring of recent steps."""

    Config = OffPolicyPPOConfig
