"""Guided cost learning (Finn et al., 2016), on single steps: maximum-entropy IRL with the policy as its sampler."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ding.config.settings import default
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch
from ding.reward_model.base import Context, Needs
from ding.reward_model.imitation.discriminator import AdversarialConfig, AdversarialModel, Discriminator, network

_MOST_LOG_WEIGHT = 3.0  # else one action that the policy has since given up would be the whole estimate


@dataclass(frozen=True, kw_only=True)
class GuidedCostConfig(AdversarialConfig):
    collect_count: int = default(10_000, "How many steps the entry function records from an expert's checkpoint.")

    no_effect = (
        *AdversarialConfig.no_effect,
        *("continuous", "action_shape", "log_every_n_train", "store_model_every_n_train"),
    )

    @property
    def needs(self) -> Needs:
        return Needs(hidden_env_reward=True, expert_share=self.expert_share, action_probabilities=True)


def guided_cost_loss(logits: Tensor, log_weights: Tensor) -> Tensor:
    """The expert's mean cost, plus the log of the partition function. A logit is minus a cost.

    Both are [2, batch]: the expert's rows, then the agent's. All rows estimate the partition function, the agent's
    with their weights, and the expert's with a weight of 1.
    """
    pooled = torch.cat([logits[0], logits[1] + log_weights[1]])
    return pooled.logsumexp(0) - math.log(len(pooled)) - logits[0].mean()


@REWARD_MODEL_REGISTRY.register("guided_cost")
class GuidedCost(AdversarialModel[GuidedCostConfig]):
    """Pays minus a cost, under which the expert's steps are the likeliest."""

    Config = GuidedCostConfig

    def __init__(self, config: GuidedCostConfig, context: Context) -> None:
        super().__init__(config, context)
        self.network = cost = self.adopt("cost", network(config, self.features, self.features.size + 1))
        cost[-1].bias = None  # the loss ignores a constant, so Adam would move it by rounding errors alone
        self.discriminator = Discriminator(self, self.log_weight, guided_cost_loss)

    def log_weight(self, steps: Batch) -> Tensor:
        """One over the action's probability."""
        assert self.context.log_prob is not None
        return -self.context.log_prob(steps["obs"], steps["action"]).clamp(-_MOST_LOG_WEIGHT, _MOST_LOG_WEIGHT)
