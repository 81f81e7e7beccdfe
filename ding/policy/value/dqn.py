"""DQN (Mnih et al., 2015) with double Q-learning (van Hasselt et al., 2016), a dueling head and n-step returns."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch, ReplayPlan
from ding.model.adapters import PlainAdapter
from ding.model.networks import QNetwork
from ding.policy.base import Policy
from ding.policy.batches import n_step_batches, td_priorities
from ding.policy.config import EpsilonSettings, QNetworkSettings, TDSettings
from ding.policy.exploration import epsilon_noise
from ding.rl_utils.losses import weighted_mean
from ding.rl_utils.returns import td_target


@dataclass(frozen=True, kw_only=True)
class DQNConfig(QNetworkSettings, EpsilonSettings, TDSettings):
    discount_factor: float = setting(
        "discount_factor", 0.97, "The discount of future rewards, gamma.", at_least=0, at_most=1
    )
    update_per_collect: int = setting(
        "learn.update_per_collect", 3, "Updates after each round of collection.", at_least=1
    )
    learning_rate: float = setting("learn.learning_rate", 1e-3, "Adam's learning rate.", at_least=0)
    max_grad_norm: float | None = setting(
        "learn.grad_clip_value", None, "Clip the gradient to this norm. None does not clip.", above=0
    )
    target_update_freq: int = setting(
        "learn.target_update_freq", 100, "Updates between copies of the Q-network to its target.", at_least=1
    )

    no_effect = (*TDSettings.no_effect, "learn.target_theta", "noisy_net", "model.noise")


C = TypeVar("C", bound=DQNConfig)


@POLICY_REGISTRY.register("dqn")
class DQNPolicy(Policy[C]):
    """Double, dueling, n-step DQN, for Discrete actions."""

    Config: ClassVar[type[DQNConfig]] = DQNConfig
    model_adapters = {"q": PlainAdapter}  # noqa: RUF012
    stochastic = False
    learns_off_policy = True

    def build(self) -> None:
        config = self.config
        encoder = [self.encoder.size, *self.layers.widths(config.encoder)]
        network = QNetwork(self.layers, encoder, config.head(encoder), self.actions.size, config.dueling)
        self.q = self.adopt("q", network)
        self.optimizer = FlatAdam(self.q.parameters(), config.learning_rate, max_norm=config.max_grad_norm)
        self.actor_optimizer = self.optimizer
        self.target = Target(self.q, self.optimizer)
        self.training_state = {"target_model": self.target, "optimizer": self.optimizer}

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.nstep)

    def actor_output(self, features: Tensor) -> Tensor:
        return self.q(features)

    def noise(self, count: int) -> np.ndarray:
        return epsilon_noise(self.rng, count, self.actions.size, self.config.epsilon(self.runtime.clock.env_step))

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        values = self.q(self.encoder(inputs["obs"]))
        return {"action": self.actions.to_env(self.actions.sample(values, inputs["noise"]))}

    def prepare(self, window: Batch) -> Batch:
        return n_step_batches(window, self.config)

    def run_updates(self, batches: Batch) -> Batch:
        """The target is copied between calls, so that no update pays for it."""
        period, count = self.config.target_update_freq, batches["reward"].shape[0]
        due = range(period - self.runtime.clock.train_iter % period, count + 1, period)
        if not due:
            return super().run_updates(batches)
        parts = []
        for start, stop in pairwise(dict.fromkeys([0, *due, count])):
            parts.append(super().run_updates({name: column[start:stop] for name, column in batches.items()}))
            if stop in due:
                self.target.follow(1.0)
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def update(self, batch: Batch) -> Batch:
        target = self.td_target(batch)
        values = self.q(self.encoder(batch["obs"]))
        value = (values * self.actions(batch["action"])).sum(-1)
        error = value - target
        losses = self.losses(values, error, batch)

        self.optimizer.step(losses["total_loss"])
        return losses | {"q_value": value.mean(), "target_q_value": target.mean()} | td_priorities(error, batch)

    @torch.no_grad()
    def td_target(self, batch: Batch) -> Tensor:
        return td_target(batch["reward"], batch["discount"], self.next_value(self.encoder(batch["next_obs"])))

    def next_value(self, features: Tensor) -> Tensor:
        """The target network's value of the action that the trained one prefers."""
        best = self.q(features).argmax(-1, keepdim=True)
        return self.target.network(features).gather(-1, best).squeeze(-1)

    def losses(self, values: Tensor, error: Tensor, batch: Batch) -> Batch:
        """`total_loss`, and any parts of it to log, from every action's value and the taken one's TD error."""
        return {"total_loss": weighted_mean(error.square(), batch.get("weight"))}
