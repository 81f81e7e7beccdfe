"""The env's own reward, as one model among others."""

from torch import Tensor

from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch
from ding.reward_model.base import RewardConfig, RewardModel


@REWARD_MODEL_REGISTRY.register("env")
class EnvReward(RewardModel[RewardConfig]):
    """The env's own reward. In a list of models, it sets that reward's weight."""

    def score(self, steps: Batch) -> Tensor:
        return steps["env_reward"]
