"""The env's own reward, as one model among others."""

from dataclasses import dataclass

from torch import Tensor

from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.teams import REWARD_OFFSETS
from ding.core.types import Batch
from ding.reward_model.base import Needs, RewardConfig, RewardModel


@dataclass(frozen=True, kw_only=True)
class EnvRewardConfig(RewardConfig):
    @property
    def needs(self) -> Needs:
        return Needs(recorded_reward=True)


@REWARD_MODEL_REGISTRY.register("env")
class EnvReward(RewardModel[EnvRewardConfig]):
    """The env's own reward. In a list of models, it sets that reward's weight."""

    Config = EnvRewardConfig

    def score(self, steps: Batch) -> Tensor:
        return steps["env_reward"]

    def score_agents(self, steps: Batch) -> tuple[Tensor, Tensor | None]:
        return self.score(steps), steps.get(REWARD_OFFSETS)
