"""GAIL (Ho and Ermon, 2016): pay the agent for steps that a discriminator takes for the expert's."""

from dataclasses import dataclass
from typing import Literal, TypeVar

from torch import Tensor, nn
from torch.nn.functional import softplus

from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos
from ding.data.replay.view import ReplayView
from ding.reward_model.base import Context
from ding.reward_model.imitation.base import ImitationModel
from ding.reward_model.imitation.discriminator import (
    SCALE_FLOOR,
    AdversarialConfig,
    Discriminator,
    network,
    with_end_flag,
)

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


C = TypeVar("C", bound=AdversarialConfig)


class LogitModel(ImitationModel[C]):
    """A model with one `network`, from a step to a logit, which its `discriminator` trains."""

    SCALE_FLOOR = SCALE_FLOOR
    network: nn.Module
    discriminator: Discriminator

    def observe_round(self, steps: Columns) -> None:
        super().observe_round(steps)
        self.discriminator.cadence.add(steps)

    def train(self, replay: ReplayView) -> Batch:
        return self.discriminator.train(replay)

    def inputs(self, steps: Batch) -> Tensor:
        return with_end_flag(self, steps)

    def logit(self, inputs: Tensor) -> Tensor:
        return self.network(inputs).squeeze(-1)


@REWARD_MODEL_REGISTRY.register("gail")
class GAIL(LogitModel[GAILConfig]):
    """Adversarial imitation."""

    Config = GAILConfig

    def __init__(self, config: GAILConfig, context: Context) -> None:
        super().__init__(config, context)
        self.network = self.adopt("discriminator", network(config, self.features, self.features.size + 1))
        # It descends -log D on the expert's steps and -log(1 - D) on the agent's, where D = sigmoid(logit).
        self.discriminator = Discriminator(self, self.inputs, self.logit)

    def trust_in_ends(self, demos: Demos) -> float:
        """The discriminator sees which steps are terminal, but a very smooth one pays them much as it pays others."""
        return super().trust_in_ends(demos) if self.config.scale_absorbing_reward else 1.0

    def reward(self, steps: Batch) -> Tensor:
        return REWARD_FORMS[self.config.reward_form](self.logit(self.inputs(steps)))
