"""One file a reward model, a mixer that weighs them, and the saved form of the result."""

from ding.reward_model import airl, env, gail, icm, pdeil, pwil, red, rnd, sqil  # noqa: F401  (registers them)
from ding.reward_model.learned import LearnedReward, load_reward
from ding.reward_model.protocol import BaseRewardModel, create_reward_model

__all__ = ["BaseRewardModel", "LearnedReward", "create_reward_model", "load_reward"]
