"""The agent of Never Give Up (Badia et al., 2020): R2D2 as a family of policies, from greedy to curious.

They share one memory, and each has a head that learns from every sequence. The bonus is the reward model `ngu`'s.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch, Columns
from ding.policy.value.r2d2 import R2D2Config, R2D2Policy
from ding.rl_utils.losses import weighted_mean


@dataclass(frozen=True, kw_only=True)
class NGUConfig(R2D2Config):
    policies: int = setting(
        "model.policies",
        4,
        "How many policies share the network. Each weighs the bonus differently, from 0 to 1.",
        at_least=2,
    )
    prev_action: bool = default(True)

    no_effect = (*R2D2Config.no_effect, "model.collector_env_num")


class SideBySide(nn.ModuleList):
    """The outputs of all its modules, joined on the last axis."""

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([module(inputs) for module in self], -1)


@POLICY_REGISTRY.register("ngu")
class NGUPolicy(R2D2Policy[NGUConfig]):
    """R2D2 with a head for each weight of an exploration bonus. The head that ignores the bonus is evaluated."""

    Config = NGUConfig
    model_adapters = {}  # noqa: RUF012
    has_second_critic = keeps_bonus_apart = True

    def make_head(self, encoder: Sequence[int]) -> nn.Module:
        return SideBySide([R2D2Policy.make_head(self, encoder) for _ in range(self.config.policies)])

    def add_second_critic(self) -> None:
        """Its heads are always there."""

    def actor_output(self, features: Tensor) -> Tensor:
        return self.q(features)[..., : self.actions.size]

    def extra_inputs(self, count: int, explore: bool) -> Columns:
        """The collector's envs take the heads in turn, the most curious first."""
        heads = self.config.policies
        return {"head": np.eye(heads, dtype=np.float32)[(-1 - np.arange(count)) % heads * explore]}

    def acting_values(self, context: Tensor, inputs: Batch) -> Tensor:
        if "head" not in inputs:  # as in an exported file
            return self.actor_output(context)
        return (self.q(context).unflatten(-1, (-1, self.actions.size)) * inputs["head"][..., None]).sum(-2)

    def prepare(self, window: Batch) -> Batch:
        bonus = window.get("intrinsic_reward", torch.zeros_like(window["reward"]))
        summed = self.recurrence.targets(window | {"reward": bonus}, self.config.nstep)["reward"]
        return super().prepare(window) | self.recurrence.in_minibatches({"bonus": summed}, self.config.batch_size)

    def losses(self, values: Tensor, lagging: Tensor, batch: Batch) -> tuple[Batch, Tensor]:
        count = self.config.policies
        heads = zip(np.linspace(0, 1, count).tolist(), values.chunk(count, -1), lagging.chunk(count, -1), strict=True)
        errors = torch.stack(
            [
                self.td_error(own, lag, batch | {"reward": batch["reward"] + beta * batch["bonus"]})
                for beta, own, lag in heads
            ]
        )
        return {"total_loss": weighted_mean(errors.square(), batch["weight"])}, errors.abs().mean(0)
