"""Behaviour cloning (Pomerleau, 1989): supervised learning of the expert's actions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ding.accel.flat import FlatAdam, FlatSGD
from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, ReplayPlan, RolloutPlan
from ding.model.actions import action_head
from ding.model.adapters import PlainAdapter
from ding.model.networks import QNetwork
from ding.policy.base import Policy
from ding.policy.batches import shuffled_rows
from ding.policy.config import NO_PRIORITIES, DatasetSettings, PolicyConfig, QNetworkSettings
from ding.policy.replay_config import EpsilonSchedule
from ding.rl_utils.batches import take_rows


@dataclass(frozen=True, kw_only=True)
class BCConfig(EpsilonSchedule, DatasetSettings, QNetworkSettings):
    continuous: bool | None = setting(
        "continuous", None, "Whether the actions are continuous. It is only checked against the env."
    )
    loss_type: Literal["mse_loss", "l1_loss"] = setting(
        "loss_type", "mse_loss", "The loss for continuous actions. Discrete ones use the cross-entropy."
    )
    actor_size: int | None = setting(
        "model.actor_head_hidden_size",
        None,
        "One width for all hidden layers, in place of the encoder's and the head's.",
        at_least=1,
    )
    actor_layers: int = setting(
        "model.actor_head_layer_num", 1, "With `actor_head_hidden_size`, the hidden layers after the first.", at_least=0
    )
    epochs: int = setting("learn.train_epoch", 100, "Passes over the demonstrations.", at_least=1)
    held_out_share: float = setting(
        "learn.held_out_share",
        0.0,
        "The share of the steps, from the end, that only measures `validation_loss`, and is never trained on.",
        at_least=0,
        below=1,
    )
    batch_size: int = default(32)
    optimizer: Literal["Adam", "SGD"] = setting("learn.optimizer", "Adam", "The optimiser.")
    learning_rate: float = setting("learn.learning_rate", 1e-3, "The optimiser's learning rate.", at_least=0)
    momentum: float = setting("learn.momentum", 0.9, "The momentum of the SGD optimiser.", at_least=0, below=1)
    weight_decay: float = setting(
        "learn.weight_decay", 1e-4, "The L2 penalty: this multiple of the weights is added to the gradient.", at_least=0
    )
    lr_decay: bool = setting(
        "learn.lr_decay", False, "Warm up for `warmup_epoch` epochs, then cut the learning rate every `decay_epoch`."
    )
    warmup_epoch: int = setting(
        "learn.warmup_epoch", 3, "With `lr_decay`, the first epochs, which use `warmup_lr`.", at_least=0
    )
    warmup_lr: float = setting(
        "learn.warmup_lr", 1e-4, "With `lr_decay`, the learning rate of the warm-up epochs.", at_least=0
    )
    decay_epoch: int = setting(
        "learn.decay_epoch", 30, "With `lr_decay`, the epochs between cuts of the learning rate.", at_least=1
    )
    decay_rate: float = setting(
        "learn.decay_rate",
        0.1,
        "With `lr_decay`, the factor by which each cut multiplies the learning rate.",
        at_least=0,
    )

    no_effect = (*PolicyConfig.no_effect, *NO_PRIORITIES, "learn.update_per_collect", "model.action_space")
    fixed = {**PolicyConfig.fixed, "learn.tanh_mask": False}  # noqa: RUF012

    def split(self, rows: int) -> tuple[int, int]:
        """How many rows are trained on, and the updates in one epoch."""
        trained = rows - int(rows * self.held_out_share + 1e-9)
        return trained, max(trained // self.batch_size, 1)

    def total_updates(self, rows: int) -> int | None:
        return self.epochs * self.split(rows)[1]

    def rate(self, epoch: int, base_rate: float) -> float:
        """The schedule, scaled to `base_rate`, which is `learning_rate` unless that was changed during the run."""
        if not self.lr_decay:
            return base_rate
        if epoch < self.warmup_epoch:
            return self.warmup_lr * (base_rate / self.learning_rate if self.learning_rate else 1)
        return base_rate * self.decay_rate ** ((epoch - self.warmup_epoch) // self.decay_epoch)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        found = super().mismatches(spec)
        if self.continuous not in (None, action_head(spec.action_space).kind == "continuous"):
            found.append(f"policy.continuous is {self.continuous}, but the env {spec.name} has {spec.action_space}.")
        return found


@POLICY_REGISTRY.register("bc")
class BCPolicy(Policy[BCConfig]):
    """Behaviour cloning, for any actions. It steps envs only to be evaluated."""

    Config = BCConfig
    model_adapters = {"network": PlainAdapter}  # noqa: RUF012
    data = "dataset"
    sample_format = "pairs"
    stochastic = False
    heeds_masks = True

    def build(self) -> None:
        config = self.config
        encoder = [self.encoder.size, *self.layers.widths(config.encoder)]
        head = config.head(encoder)
        if config.actor_size is not None:
            encoder, head = [self.encoder.size, config.actor_size], [config.actor_size] * config.actor_layers
        dueling = config.dueling and self.actions.enumerable
        network = QNetwork(self.layers, encoder, head, self.actions.size, dueling)
        self.network = network = self.adopt("network", network)
        rate, decay = config.learning_rate, config.weight_decay
        self.optimizer = self.actor_optimizer = (
            FlatAdam(network.parameters(), rate, weight_decay=decay)
            if config.optimizer == "Adam"
            else FlatSGD(network.parameters(), rate, config.momentum, weight_decay=decay)
        )
        self.training_state = {"optimizer": self.optimizer}

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return RolloutPlan()

    def actor_output(self, features: Tensor) -> Tensor:
        return self.network(features)

    def noise(self, count: int) -> np.ndarray:
        noise = self.actions.noise(self.rng, count, std=0.1)
        if not self.actions.enumerable:
            return noise
        return self.config.with_epsilon(noise, self.rng, self.runtime.clock.env_step)

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        output = self.actions.mask(self.network(self.encoder(inputs["obs"])), inputs.get("obs_mask"))
        return {"action": self.actions.to_env(self.actions.sample(output, inputs["noise"]))}

    def prepare(self, window: Batch) -> Batch:
        """The window is all the demonstrations, and one epoch is made of it."""
        trained, updates = self.config.split(window["first"].numel())
        epoch = self.runtime.clock.train_iter // updates % self.config.epochs  # with new labels, it starts again
        self.optimizer.learning_rate.fill_(self.config.rate(epoch, self.optimizer.base_rate))
        index = self.runtime.tensor(shuffled_rows(self.rng, trained, self.config.batch_size, updates))
        return take_rows({name: window[name].flatten(0, 1) for name in ("obs", "action")}, index)

    def loss(self, batch: Batch) -> Tensor:
        output, action = self.network(self.encoder(batch["obs"])), self.actions(batch["action"])
        if self.config.loss_type == "l1_loss":
            return self.actions.l1_cloning_loss(output, action)
        return self.actions.cloning_error(output, action).mean()

    def update(self, batch: Batch) -> Batch:
        loss = self.loss(batch)
        self.optimizer.step(loss)
        return {"total_loss": loss}

    def learn(self, window: Batch) -> Batch:
        metrics = super().learn(window)
        trained, _ = self.config.split(window["first"].numel())
        held_out = {name: window[name].flatten(0, 1)[trained:] for name in ("obs", "action")}
        if len(held_out["obs"]):
            with torch.no_grad():
                metrics["validation_loss"] = self.loss(held_out)
        return metrics
