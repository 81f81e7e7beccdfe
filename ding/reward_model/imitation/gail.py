"""GAIL (Ho and Ermon, 2016): pay the agent for steps that a discriminator takes for the expert's."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor
from torch.nn.functional import softplus

from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch
from ding.data.demos.base import Demos
from ding.reward_model.base import Context, RewardModel
from ding.reward_model.imitation.base import ImitationModel
from ding.reward_model.imitation.by_agent import ByAgent
from ding.reward_model.imitation.discriminator import AdversarialConfig, AdversarialModel, Discriminator, network

REWARD_FORMS = {
    "positive": softplus,  # -log(1 - D), where D is the probability of "expert"
    "negative": lambda logit: -softplus(-logit),  # log D
    "logit": lambda logit: logit,  # their sum
}


@dataclass(frozen=True, kw_only=True)
class GAILConfig(AdversarialConfig):
    reward_form: Literal["positive", "negative", "logit"] = setting(
        "reward_form", "positive", "The reward, from the discriminator's logit h: softplus(h), -softplus(-h), or h."
    )
    scale_absorbing_reward: bool = setting(
        "scale_absorbing_reward", False, "Scale the absorbing reward by the share of expert episodes that terminate."
    )
    by_agent: bool = setting(
        "by_agent", True, "In a team, judge each agent's step alone. False judges the team's, and pays all alike."
    )
    agent_ids: bool = setting("agent_ids", True, "With `by_agent`, it sees which agent of a kind took the step.")

    def make_model(self, registered: type, context: Context) -> RewardModel:
        is_split = self.by_agent and context.spec.agents
        return ByAgent(registered, self, context) if is_split else registered(self, context)


@REWARD_MODEL_REGISTRY.register("gail")
class GAIL(AdversarialModel[GAILConfig]):
    """Adversarial imitation."""

    Config = GAILConfig

    def __init__(self, config: GAILConfig, context: Context) -> None:
        super().__init__(config, context)
        self.network = self.adopt("discriminator", network(config, self.features, self.features.size + 1))
        # It descends -log D on the expert's steps and -log(1 - D) on the agent's, where D = sigmoid(logit).
        self.discriminator = Discriminator(self)

    def trust_in_ends(self, demos: Demos) -> float:
        """The discriminator sees which steps are terminal, but a very smooth one scores them like any other step."""
        return ImitationModel.trust_in_ends(self, demos) if self.config.scale_absorbing_reward else 1.0

    def reward(self, steps: Batch) -> Tensor:
        return REWARD_FORMS[self.config.reward_form](super().reward(steps))
