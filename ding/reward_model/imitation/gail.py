"""GAIL (Ho and Ermon, 2016): pay the agent for steps that a discriminator takes for the expert's."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor
from torch.nn.functional import softplus

from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch
from ding.reward_model.imitation.adversarial import AdversarialConfig, AdversarialModel

REWARD_FORMS = {
    "positive": softplus,  # -log(1 - D), where D is the probability of "expert"
    "negative": lambda logit: -softplus(-logit),  # log D
    "logit": lambda logit: logit,  # their sum
}


@dataclass(frozen=True, kw_only=True)
class GAILConfig(AdversarialConfig):
    reward_form: Literal["positive", "negative", "logit"] = setting(
        "reward_form", "positive", "Of the logit h: softplus(h), -softplus(-h), or h."
    )


@REWARD_MODEL_REGISTRY.register("gail")
class GAIL(AdversarialModel[GAILConfig]):
    """Adversarial imitation."""

    Config = GAILConfig

    def build(self) -> None:
        self.discriminator = self.network("discriminator", self.features.size + 1)

    def inputs(self, steps: Batch) -> Tensor:
        return self.flagged(steps)

    def logit(self, inputs: Tensor) -> Tensor:
        return self.discriminator(inputs).squeeze(-1)

    def reward(self, steps: Batch) -> Tensor:
        return REWARD_FORMS[self.config.reward_form](self.logit(self.inputs(steps)))
