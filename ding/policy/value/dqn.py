"""DQN (Mnih et al., 2015) with double Q-learning (van Hasselt et al., 2016), a dueling head and n-step returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch, Columns, ReplayPlan
from ding.model.actions import ChoiceHead
from ding.model.adapters import Adapter, PlainAdapter
from ding.model.networks import QNetwork
from ding.model.noisy import noise_sizes, weight_noise
from ding.policy.base import Policy
from ding.policy.batches import n_step_batches, td_priorities
from ding.policy.config import QNetworkSettings
from ding.policy.exploration import epsilon_noise
from ding.policy.replay_config import AdamSettings, EpsilonSettings, decay_setting
from ding.policy.schedules import decay_rates
from ding.rl_utils.losses import weighted_mean
from ding.rl_utils.returns import td_target
from ding.utils.log import logger


@dataclass(frozen=True, kw_only=True)
class DQNConfig(QNetworkSettings, EpsilonSettings, AdamSettings):
    discount_factor: float = default(0.97)
    update_per_collect: int = default(3)
    target_update_freq: int = setting(
        "learn.target_update_freq", 100, "Updates between copies of the Q-network to its target.", at_least=1
    )
    decay_updates: int | None = decay_setting()
    noisy: bool = setting("noisy_net", False, "Explore by learned noise on the head's weights, beside epsilon.")

    no_effect = (*AdamSettings.no_effect, "learn.target_theta")  # beside `target_update_freq`: see compat.methods

    @property
    def rate(self) -> float:
        return self.learning_rate


C = TypeVar("C", bound=DQNConfig)


@POLICY_REGISTRY.register("dqn")
class DQNPolicy(Policy[C]):
    """Double, dueling, n-step DQN, for Discrete, MultiDiscrete or MultiBinary actions."""

    Config: ClassVar[type[DQNConfig]] = DQNConfig
    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {"q": PlainAdapter}
    stochastic = False
    learns_off_policy = heeds_masks = True

    actions: ChoiceHead

    def build(self) -> None:
        config = self.config
        self.q = self.adopt("q", self.make_network([self.encoder.size, *self.layers.widths(config.encoder)]))
        self.noise_size = sum(noise_sizes(self.q))
        if config.noisy and not self.noise_size:
            logger.warning("policy.noisy_net adds no noise to a model= of your own, so epsilon must do the exploring.")
        self.optimizer = FlatAdam(self.q.parameters(), config.rate, max_norm=config.max_grad_norm)
        self.actor_optimizer = self.optimizer
        self.target = Target(self.q, self.optimizer)
        self.training_state = {"target_model": self.target, "optimizer": self.optimizer}

    def make_network(self, encoder: Sequence[int]) -> nn.Module:
        """`encoder` has the widths from the features to the heads."""
        return self.q_network(encoder)

    def q_network(self, encoder: Sequence[int], atoms: int = 0) -> QNetwork:
        config = self.config
        return QNetwork(
            self.layers, encoder, config.head(encoder), self.actions.size, config.dueling, atoms, config.noisy
        )

    def q_head(self, encoder: Sequence[int]) -> QNetwork:
        """The same, for the encoder's output."""
        config, layers = self.config, replace(self.layers, images=())
        return QNetwork(layers, encoder[-1:], config.head(encoder), self.actions.size, config.dueling, 0, config.noisy)

    def values(self, network: nn.Module, features: Tensor, noise: Tensor | None = None) -> Tensor:
        """Each action's mean return, by `q` or by its target."""
        return network(features) if noise is None else network(features, noise)

    # Acting.

    def actor_output(self, features: Tensor) -> Tensor:
        return self.values(self.q, features)

    def noise(self, count: int) -> np.ndarray:
        return epsilon_noise(self.rng, count, self.actions.size, self.config.epsilon(self.runtime.clock.env_step))

    def extra_inputs(self, count: int, explore: bool) -> Columns:
        return {"weight_noise": weight_noise(self.rng, count, self.noise_size)} if explore and self.noise_size else {}

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        values = self.values(self.q, self.encoder(inputs["obs"]), inputs.get("weight_noise"))
        values = self.actions.mask(values, inputs.get("obs_mask"))
        return {"action": self.actions.to_env(self.actions.sample(values, inputs["noise"]))}

    # Learning.

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.nstep)

    def prepare(self, window: Batch) -> Batch:
        batches = n_step_batches(window, self.config)
        if not self.noise_size:
            return batches
        noise = weight_noise(self.rng, 3, len(batches["reward"]), 1, self.noise_size)
        return batches | self.runtime.batch(
            dict(zip(("weight_noise", "next_noise", "target_noise"), noise, strict=True))
        )

    def run_updates(self, batches: Batch) -> Batch:
        """The target is copied between calls, so that no update pays for it."""
        decay_rates(self.runtime.clock, self.config.decay_updates, self.optimizer)
        period, count = self.config.target_update_freq, batches["reward"].shape[0]
        due = range(period - self.runtime.clock.train_iter % period, count + 1, period)
        if not due:
            return super().run_updates(batches)
        parts = []
        for start, stop in pairwise(dict.fromkeys([0, *due, count])):
            parts.append(super().run_updates({name: column[start:stop] for name, column in batches.items()}))
            if stop in due:
                self.copy_to_target()
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def copy_to_target(self) -> None:
        self.target.follow(1.0)

    def update(self, batch: Batch) -> Batch:
        target = self.td_target(batch)
        values = self.values(self.q, self.encoder(batch["obs"]), batch.get("weight_noise"))
        value = self.actions.taken(values, self.actions(batch["action"]))
        error = value - target
        losses = self.losses(values, error, batch)

        self.optimizer.step(losses["total_loss"])
        return losses | {"q_value": value.mean(), "target_q_value": target.mean()} | td_priorities(error, batch)

    @torch.no_grad()
    def td_target(self, batch: Batch) -> Tensor:
        return td_target(batch["reward"], batch["discount"], self.next_value(self.encoder(batch["next_obs"]), batch))

    def next_action(self, features: Tensor, batch: Batch) -> Tensor:
        """The legal action that the trained network prefers, encoded."""
        values = self.values(self.q, features, batch.get("next_noise"))
        return self.actions.best(self.actions.mask(values, batch.get("next_obs_mask")))

    def next_value(self, features: Tensor, batch: Batch) -> Tensor:
        values = self.values(self.target.network, features, batch.get("target_noise"))
        return self.actions.taken(values, self.next_action(features, batch))

    def taken_and_next(self, batch: Batch, is_double: bool) -> tuple[Tensor, Tensor]:
        """For a team's mixer: the value of the action that was taken, and the target's at the next state."""
        with torch.no_grad():
            features = self.encoder(batch["next_obs"])
            lagging = self.values(self.target.network, features)
            chooser = self.values(self.q, features) if is_double else lagging
            later = self.actions.taken(
                lagging, self.actions.best(self.actions.mask(chooser, batch.get("next_obs_mask")))
            )
        return self.actions.taken(self.values(self.q, self.encoder(batch["obs"])), self.actions(batch["action"])), later

    def soft_next_value(self, features: Tensor, batch: Batch, temperature: float) -> Tensor:
        values = self.values(self.target.network, features, batch.get("target_noise"))
        return self.actions.soft_maximum(self.actions.mask(values, batch.get("next_obs_mask")), temperature)

    def losses(self, values: Tensor, error: Tensor, batch: Batch) -> Batch:
        """`total_loss`, and any parts of it to log, from every action's value and the taken one's TD error."""
        return {"total_loss": weighted_mean(error.square(), batch.get("weight"))}
