"""One file a reward model, a mixer that weighs them, and the saved form of the result."""

from ding.config.settings import setting
from ding.core.aliases import REWARD_CLASSES, REWARD_MODULES, alias_modules
from ding.reward_model import env  # noqa: F401  (importing a model registers it)
from ding.reward_model.base import RewardConfig, RewardModel
from ding.reward_model.comparison import drex, preference, trex  # noqa: F401
from ding.reward_model.exploration import e3b, icm, ngu, rnd  # noqa: F401
from ding.reward_model.imitation import airl, gail, guided_cost, pdeil, pwil, red, sqil  # noqa: F401
from ding.reward_model.imitation.base import ImitationConfig, ImitationModel
from ding.reward_model.learned import LearnedReward, load_reward
from ding.reward_model.protocol import BaseRewardModel, create_reward_model, get_reward_model_cls

__all__ = [
    "BaseRewardModel",
    "ImitationConfig",
    "ImitationModel",
    "LearnedReward",
    "RewardConfig",
    "RewardModel",
    "create_reward_model",
    "get_reward_model_cls",
    "load_reward",
    "setting",
]

alias_modules(__name__, REWARD_MODULES)


def __getattr__(name: str) -> type[BaseRewardModel]:
    if name not in REWARD_CLASSES:
        raise AttributeError(f"ding.reward_model has no {name!r}.")
    return get_reward_model_cls({"type": REWARD_CLASSES[name]})
