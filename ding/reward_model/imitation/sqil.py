"""SQIL (Reddy et al., 2020): half of each batch is the expert's, at reward 1, and half the agent's, at 0."""

from dataclasses import dataclass, replace

from torch import Tensor

from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch
from ding.reward_model.base import Needs
from ding.reward_model.imitation.base import ImitationConfig, ImitationModel


@dataclass(frozen=True, kw_only=True)
class SQILConfig(ImitationConfig):
    @property
    def needs(self) -> Needs:
        return replace(super().needs, expert_share=self.expert_share or 0.5, own_steps_only=True)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        found = super().mismatches(spec)
        if self.state_only:
            found.append("state_only cannot be: SQIL trains on the expert's actions. Use gail, pwil or red.")
        return found


@REWARD_MODEL_REGISTRY.register("sqil")
class SQIL(ImitationModel[SQILConfig]):
    """Imitation by Q-learning on a mix of expert and agent steps. It learns no reward that could be saved."""

    Config = SQILConfig
    portable = False

    def reward(self, steps: Batch) -> Tensor:
        return steps["expert"].float()
