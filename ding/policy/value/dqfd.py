"""Q-learning from demonstrations: DQfD (Hester et al., 2018), and R2D3 (Le Paine et al., 2020), its recurrent form.

The demonstrations are mixed into the draws, which mark them in the column `expert`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ding.config.settings import Section, default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.model.actions import ChoiceHead
from ding.policy.batches import n_step_batches
from ding.policy.value.dqn import DQNConfig, DQNPolicy
from ding.policy.value.r2d2 import R2D2Config, R2D2Policy
from ding.rl_utils.losses import weighted_mean

_OF_A_TARGET = ("reward", "discount", "next_obs", "next_obs_mask", "bootstrap")


@dataclass(frozen=True, kw_only=True)
class DemonstrationLosses(Section):
    n_step_weight: float = setting("learn.lambda1", 1.0, "The weight of the n-step TD loss.", at_least=0)
    one_step_weight: float = setting("learn.lambda_one_step_td", 1.0, "The weight of the 1-step TD loss.", at_least=0)
    margin_weight: float = setting("learn.lambda2", 1.0, "The weight of the margin loss.", at_least=0)
    weight_decay: float = setting(
        "learn.lambda3", 1e-5, "This multiple of the weights is added to the gradient.", at_least=0
    )
    margin: float = setting(
        "learn.margin_function", 0.8, "By how much the expert's action is to be worth more than any other.", at_least=0
    )
    recorded_steps: int = setting(
        "learn.expert_replay_buffer_size",
        10_000,
        "How many steps the entry function records from an expert's checkpoint.",
        at_least=0,
    )

    @property
    def expects_dataset(self) -> bool:
        return True

    def losses(self, actions: ChoiceHead, values: Tensor, errors: tuple[Tensor, Tensor], batch: Batch) -> Batch:
        """`errors` are the n-step and the 1-step TD errors."""
        n_step, one_step = (weighted_mean(error.square(), batch.get("weight")) for error in errors)
        shortfall = margin_error(actions, values, actions(batch["action"]), self.margin, batch.get("obs_mask"))
        margin = weighted_mean(shortfall * batch["expert"], batch.get("weight"))
        total = self.n_step_weight * n_step + self.one_step_weight * one_step + self.margin_weight * margin
        return {"total_loss": total, "n_step_loss": n_step, "one_step_loss": one_step, "margin_loss": margin}


def margin_error(actions: ChoiceHead, values: Tensor, action: Tensor, margin: float, legal: Tensor | None) -> Tensor:
    """0 once the encoded `action` leads every other by the margin."""
    raised = values + margin * (1 - action)
    return actions.taken(raised, actions.best(actions.mask(raised, legal))) - actions.taken(values, action)


def _of_one_step(columns: Batch) -> Batch:
    """What a 1-step target needs, under names of its own."""
    return {f"one_step_{name}": columns[name] for name in _OF_A_TARGET if name in columns}


def _as_one_step(batch: Batch) -> Batch:
    return batch | {name: batch[f"one_step_{name}"] for name in _OF_A_TARGET if f"one_step_{name}" in batch}


def _is_experts(window: Batch, batch_size: int) -> Tensor:
    """For each window, [K, batch]."""
    return window.get("expert", torch.zeros_like(window["edge"]))[0].reshape(-1, batch_size).float()


@dataclass(frozen=True, kw_only=True)
class DQfDConfig(DemonstrationLosses, DQNConfig):
    nstep: int = default(10)
    discount_factor: float = default(0.99)
    priority: bool = default(True, "Draw the agent's steps by the size of their TD error.")
    importance_weights: bool = default(True)
    pretraining: int = default(10)


@POLICY_REGISTRY.register("dqfd")
class DQfDPolicy(DQNPolicy[DQfDConfig]):
    """DQN that replays demonstrations too, and holds the expert's actions a margin above the others."""

    Config = DQfDConfig

    def build(self) -> None:
        super().build()
        self.optimizer.weight_decay = self.config.weight_decay

    def prepare(self, window: Batch) -> Batch:
        first = n_step_batches({name: column[:1] for name, column in window.items()}, self.config)
        return super().prepare(window) | _of_one_step(first) | {"expert": _is_experts(window, self.config.batch_size)}

    def losses(self, values: Tensor, error: Tensor, batch: Batch) -> Batch:
        one_step = self.actions.taken(values, self.actions(batch["action"])) - self.td_target(_as_one_step(batch))
        return self.config.losses(self.actions, values, (error, one_step), batch)


@dataclass(frozen=True, kw_only=True)
class R2D3Config(DemonstrationLosses, R2D2Config):
    burn_in: int = default(2)
    dataset_share: float = default(0.25)


@POLICY_REGISTRY.register("r2d3")
class R2D3Policy(R2D2Policy[R2D3Config]):
    """R2D2 that replays demonstrations too, with the losses of DQfD."""

    Config = R2D3Config

    def build(self) -> None:
        super().build()
        self.optimizer.weight_decay = self.config.weight_decay

    def prepare(self, window: Batch) -> Batch:
        size = self.config.batch_size
        first = self.recurrence.in_minibatches(self.recurrence.targets(window, nstep=1), size)
        return super().prepare(window) | _of_one_step(first) | {"expert": _is_experts(window, size)}

    def losses(self, values: Tensor, lagging: Tensor, batch: Batch) -> tuple[Batch, Tensor]:
        errors = self.td_error(values, lagging, batch), self.td_error(values, lagging, _as_one_step(batch))
        return self.config.losses(self.actions, self.recurrence.trained(values), errors, batch), errors[0]
