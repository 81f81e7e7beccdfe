"""Q-learning from demonstrations: DQfD (Hester et al., 2018), and R2D3 (Le Paine et al., 2020), its recurrent form.

The demonstrations are mixed into the draws, which mark them in the column `expert`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ding.config.settings import setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.policy.batches import n_step_batches
from ding.policy.datasets import ReplayedSettings
from ding.policy.value.dqn import DQNConfig, DQNPolicy
from ding.policy.value.r2d2 import R2D2Config, R2D2Policy
from ding.rl_utils.losses import weighted_mean


@dataclass(frozen=True, kw_only=True)
class DemonstrationLosses(ReplayedSettings):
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
        "learn.expert_replay_buffer_size", 10_000, "The steps that its entry records from a checkpoint.", at_least=0
    )

    def losses(self, values: Tensor, action: Tensor, errors: tuple[Tensor, Tensor], batch: Batch) -> Batch:
        """`action` is one-hot, and `errors` are the n-step and the 1-step TD errors."""
        n_step, one_step = (weighted_mean(error.square(), batch.get("weight")) for error in errors)
        margin = weighted_mean(margin_error(values, action, self.margin) * batch["expert"], batch.get("weight"))
        total = self.n_step_weight * n_step + self.one_step_weight * one_step + self.margin_weight * margin
        return {"total_loss": total, "n_step_loss": n_step, "one_step_loss": one_step, "margin_loss": margin}


def margin_error(values: Tensor, action: Tensor, margin: float) -> Tensor:
    """0 once the one-hot `action` leads every other by the margin."""
    return (values + margin * (1 - action)).amax(-1) - (values * action).sum(-1)


def _is_experts(window: Batch, batch_size: int) -> Tensor:
    """For each window, [K, batch]."""
    return window.get("expert", torch.zeros_like(window["edge"]))[0].reshape(-1, batch_size).float()


@dataclass(frozen=True, kw_only=True)
class DQfDConfig(DemonstrationLosses, DQNConfig):
    nstep: int = setting("nstep", 10, "Rewards summed before bootstrapping.", at_least=1)
    discount_factor: float = setting(
        "discount_factor", 0.99, "The discount of future rewards, gamma.", at_least=0, at_most=1
    )
    priority: bool = setting("priority", True, "Draw the agent's steps by the size of their TD error.")
    importance_weights: bool = setting(
        "priority_IS_weight", True, "With `priority`, weigh losses by importance weights, which undo its bias."
    )
    pretraining: int = setting(
        "learn.pretrain_updates", 10, "Updates on `collect.data_path` alone, before the first env step.", at_least=0
    )


@POLICY_REGISTRY.register("dqfd")
class DQfDPolicy(DQNPolicy[DQfDConfig]):
    """DQN that replays demonstrations too, and holds the expert's actions a margin above the others."""

    Config = DQfDConfig

    def build(self) -> None:
        super().build()
        self.optimizer.weight_decay = self.config.weight_decay

    def prepare(self, window: Batch) -> Batch:
        first = n_step_batches({name: column[:1] for name, column in window.items()}, self.config)
        one_step = {f"one_step_{name}": first[name] for name in ("reward", "discount", "next_obs")}
        return super().prepare(window) | one_step | {"expert": _is_experts(window, self.config.batch_size)}

    def losses(self, values: Tensor, error: Tensor, batch: Batch) -> Batch:
        action = self.actions(batch["action"])
        target = self.td_target({name: batch[f"one_step_{name}"] for name in ("reward", "discount", "next_obs")})
        return self.config.losses(values, action, (error, (values * action).sum(-1) - target), batch)


@dataclass(frozen=True, kw_only=True)
class R2D3Config(DemonstrationLosses, R2D2Config):
    burn_in: int = setting(
        "burnin_step", 2, "Steps before a sequence's trained steps, which only warm up the LSTM's state.", at_least=0
    )
    dataset_share: float = setting(
        "collect.dataset_share",
        0.25,
        "The share of each batch that is drawn from `collect.data_path`.",
        at_least=0,
        at_most=1,
    )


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
        one_step = {f"one_step_{name}": first[name] for name in ("reward", "discount", "bootstrap")}
        return super().prepare(window) | one_step | {"expert": _is_experts(window, size)}

    def losses(self, values: Tensor, lagging: Tensor, batch: Batch) -> tuple[Batch, Tensor]:
        one_step = batch | {name: batch[f"one_step_{name}"] for name in ("reward", "discount", "bootstrap")}
        errors = self.td_error(values, lagging, batch), self.td_error(values, lagging, one_step)
        losses = self.config.losses(self.recurrence.trained(values), self.actions(batch["action"]), errors, batch)
        return losses, errors[0]
