"""The intrinsic curiosity module (Pathak et al., 2017): a bonus for outcomes that a forward model gets wrong."""

import math
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from ding.config.settings import default, setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch
from ding.model.actions import action_head
from ding.model.layers import init_orthogonal
from ding.reward_model.exploration.bonus import BonusConfig, BonusModel


@dataclass(frozen=True, kw_only=True)
class ICMConfig(BonusConfig):
    bonus_weight: float | None = default(0.003)
    reverse_scale: float = setting("reverse_scale", 1.0, "Multiplies the inverse loss's weight of 0.8.", at_least=0)


C = TypeVar("C", bound=BonusConfig)


class InverseBonus(BonusModel[C]):
    """A bonus in features that the agent's actions affect: `phi` learns to tell the action from two states."""

    def build(self) -> None:
        layers, width = self.layers, self.config.hidden_sizes[-1]
        self.actions = self.adopt("actions", action_head(self.context.spec.action_space))
        # The features keep one scale, or the bonus would follow their growth rather than novelty.
        phi = layers.reader([self.encoder.size, *self.config.hidden_sizes])
        init_orthogonal(phi, math.sqrt(2), keep_bias=True)
        self.phi = self.adopt("phi", phi.append(nn.LayerNorm(width, elementwise_affine=False)))
        self.inverse = self.adopt("inverse", layers.mlp([2 * width, width, self.actions.size]))

    def embed(self, steps: Batch) -> tuple[Tensor, Tensor, Tensor]:
        now, then = (self.phi(self.encoder(steps[name])) for name in ("obs", "next_obs"))
        return now, self.actions(steps["action"]), then

    def inverse_loss(self, now: Tensor, action: Tensor, then: Tensor) -> Tensor:
        return self.actions.cloning_error(self.inverse(torch.cat([now, then], -1)), action).mean()


@REWARD_MODEL_REGISTRY.register("icm")
class ICM(InverseBonus[ICMConfig]):
    """An exploration bonus for surprising transitions, in features that the agent's actions affect."""

    Config = ICMConfig

    def build(self) -> None:
        super().build()
        width = self.config.hidden_sizes[-1]
        self.dynamics = self.adopt("dynamics", self.layers.mlp([width + self.actions.size, width, width]))

    def surprise(self, now: Tensor, action: Tensor, then: Tensor) -> Tensor:
        """Only the inverse loss shapes phi: this one would be least if phi were constant."""
        return 0.5 * (self.dynamics(torch.cat([now.detach(), action], -1)) - then.detach()).square().sum(-1)

    def error(self, steps: Batch) -> Tensor:
        return self.surprise(*self.embed(steps))

    def update(self, batch: Batch) -> Batch:
        now, action, then = self.embed(batch)
        inverse_loss = self.inverse_loss(now, action, then)
        forward_loss = self.surprise(now, action, then).mean()
        self.optimizer.step(0.8 * self.config.reverse_scale * inverse_loss + 0.2 * forward_loss)
        return {"inverse_loss": inverse_loss, "forward_loss": forward_loss}
