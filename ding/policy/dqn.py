"""DQN (Mnih et al., 2015) with double Q-learning (van Hasselt et al., 2016), a dueling head and n-step returns."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor
from torch.nn.functional import mse_loss

from ding.accel.flat import FlatAdam, Target
from ding.accel.runtime import Runtime
from ding.config.settings import setting
from ding.model.networks import QNetwork
from ding.policy.base import Policy
from ding.policy.config import OffPolicyConfig, QNetworkSettings
from ding.rl_utils.distributions import pick
from ding.rl_utils.returns import td_target
from ding.utils.registry import POLICY_REGISTRY
from ding.utils.types import Batch, ReplayPlan, Task


@dataclass(frozen=True, kw_only=True)
class DQNConfig(QNetworkSettings, OffPolicyConfig):
    discount_factor: float = setting("discount_factor", 0.97, "Gamma.", at_least=0, at_most=1)
    nstep: int = setting("nstep", 1, "Rewards summed before bootstrapping.", at_least=1)
    update_per_collect: int = setting("learn.update_per_collect", 3, "Updates a round.", at_least=1)
    learning_rate: float = setting("learn.learning_rate", 1e-3, "Adam's step size.", at_least=0)
    max_grad_norm: float | None = setting("learn.grad_clip_value", None, "The gradient's largest norm.", above=0)
    target_update_freq: int = setting("learn.target_update_freq", 100, "Updates between target copies.", at_least=1)
    eps_type: Literal["exp", "linear"] = setting("other.eps.type", "exp", "How epsilon decays with env steps.")
    eps_start: float = setting("other.eps.start", 0.95, "The first epsilon.", at_least=0, at_most=1)
    eps_end: float = setting("other.eps.end", 0.1, "The last epsilon.", at_least=0, at_most=1)
    eps_decay: float = setting("other.eps.decay", 10_000, "Env steps: `exp`'s time constant, `linear`'s end.", above=0)

    no_effect = (*OffPolicyConfig.no_effect, "learn.target_theta")
    fixed = {**OffPolicyConfig.fixed, "noisy_net": False, "model.noise": False}  # noqa: RUF012

    def epsilon(self, env_step: int) -> float:
        if env_step < self.random_collect_size:
            return 1.0
        elapsed = env_step / self.eps_decay
        left = math.exp(-elapsed) if self.eps_type == "exp" else max(1 - elapsed, 0)
        return self.eps_end + (self.eps_start - self.eps_end) * left

    def mismatches(self, task: Task) -> list[str]:
        if not isinstance(task.action_space, Discrete):
            return [f"policy.type 'dqn' needs Discrete actions, but the env {task.name} has {task.action_space}."]
        return super().mismatches(task)


@POLICY_REGISTRY.register("dqn")
class DQNPolicy(Policy[DQNConfig]):
    """Double, dueling, n-step DQN, for Discrete actions."""

    Config = DQNConfig
    stochastic = False
    learns_off_policy = True

    def __init__(self, config: DQNConfig, task: Task, runtime: Runtime) -> None:
        super().__init__(config, task, runtime)
        widths = config.widths(self.encoder.size)
        self.q = self.adopt("q", QNetwork(config.layers, *widths, self.actions.size, config.dueling))
        self.optimizer = FlatAdam(self.q.parameters(), config.learning_rate, max_norm=config.max_grad_norm)
        self.actor_optimizer = self.optimizer
        self.target = Target(self.q, self.optimizer)
        self.training_state = {"target_model": self.target, "optimizer": self.optimizer}

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.nstep, self.config.update_per_collect * self.config.batch_size)

    def preference(self, obs: Tensor) -> Tensor:
        return self.q(self.encoder(obs))

    def noise(self, count: int) -> np.ndarray:
        """With probability epsilon, a row of random values that swamps any Q-value."""
        draws = self.rng.random((count, 1 + self.actions.size))
        return 1e30 * draws[:, 1:] * (draws[:, :1] < self.config.epsilon(self.runtime.clock.env_step))

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        values = self.preference(inputs["obs"])
        return {"action": self.actions.to_env((values + inputs["noise"]).argmax(-1))}

    def prepare(self, window: Batch) -> Batch:
        batches = self.n_step_batches(window)
        numbers = self.runtime.clock.train_iter + 1 + np.arange(len(batches["reward"]))
        copy_target = (numbers % self.config.target_update_freq == 0).astype(np.float32)
        return batches | {"copy_target": self.runtime.tensor(copy_target)}

    def update(self, batch: Batch) -> Batch:
        with torch.no_grad():
            next_features = self.encoder(batch["next_obs"])
            next_value = pick(self.target.network(next_features), self.q(next_features).argmax(-1))
            target = td_target(batch["reward"], batch["discount"], next_value)
        value = (self.preference(batch["obs"]) * self.actions(batch["action"])).sum(-1)
        loss = mse_loss(value, target)

        self.optimizer.step(loss)
        self.target.follow(batch["copy_target"])
        return {"total_loss": loss, "q_value": value.mean(), "target_q_value": target.mean()}
