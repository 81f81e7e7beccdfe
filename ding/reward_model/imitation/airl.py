"""AIRL (Fu et al., 2018): a discriminator of the form f - log pi, whose f is a reward plus potential shaping."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch
from ding.reward_model.base import Context, Needs
from ding.reward_model.imitation.discriminator import AdversarialConfig, AdversarialModel, Discriminator, network


@dataclass(frozen=True, kw_only=True)
class AIRLConfig(AdversarialConfig):
    use_action: bool = setting("use_action", True, "False learns g(s), which transfers better than g(s, a).")

    @property
    def needs(self) -> Needs:
        return replace(super().needs, action_probabilities=True)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        found = super().mismatches(spec)
        if self.state_only:
            found.append("state_only cannot be set: AIRL weighs the expert's actions. For g(s), set use_action=False.")
        return found


@REWARD_MODEL_REGISTRY.register("airl")
class AIRL(AdversarialModel[AIRLConfig]):
    """Adversarial inverse RL, for policies with action probabilities."""

    Config = AIRLConfig
    LOG_PROB_FLOOR = -5.0  # a dimension. Below it a row would say nothing of f, whichever side it came from.
    READS_NEXT_OBS = True

    def __init__(self, config: AIRLConfig, context: Context) -> None:
        super().__init__(config, context)
        self.base_size = (self.features.size if config.use_action else self.features.state_size) + 1
        self.base = self.adopt("base", network(config, self.features, self.base_size))
        self.potential = self.adopt("potential", network(config, self.features, self.features.state_size))
        # It descends -log D on the expert's steps and -log(1 - D) on the agent's, where D = sigmoid(f - log pi).
        self.discriminator = Discriminator(self, self.offset)

    def inputs(self, steps: Batch) -> Tensor:
        """[the input of g, which starts with the state; the next state; the discount]."""
        flagged = super().inputs(steps)
        goes_on = ~steps["terminated"] | self.context.bootstraps_ends
        parts = flagged[..., : self.base_size - 1], flagged[..., -1:], self.features.state(steps["next_obs"])
        return torch.cat([*parts, self.context.gamma * goes_on.unsqueeze(-1)], -1)

    def logit(self, inputs: Tensor) -> Tensor:
        """f = g + gamma * (not terminated) * V(next state) - V(state)."""
        step, next_state, discount = inputs.split([self.base_size, self.features.state_size, 1], -1)
        shaping = discount.detach() * self.potential(next_state) - self.potential(step[..., : self.features.state_size])
        return (self.base(step) + shaping).squeeze(-1)

    def offset(self, steps: Batch) -> Tensor:
        assert self.context.log_prob is not None
        floor = self.LOG_PROB_FLOOR * self.features.actions.dimensions
        return -self.context.log_prob(steps["obs"], steps["action"]).clamp(min=floor)

    def score(self, steps: Batch) -> Tensor:
        """Pays f, not f - log pi, which would count SAC's entropy twice.

        An absorbing step goes on paying g alone, so that the shaping still telescopes.
        """
        base = self.base(self.inputs(steps)[..., : self.base_size]).squeeze(-1)
        return self.reward(steps) + steps["terminated"] * self.absorbing_steps * base
