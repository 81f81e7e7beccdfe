"""Learn a reward from demonstrations, and put it on a Gymnasium env, where any library can train on it."""

from pathlib import Path

import gymnasium as gym
import numpy as np

from ding.config import read_config
from ding.entry import Trainer, record_demos
from ding.reward_model import load_reward
from dizoo.toy.two_goals import expert_action

env, rng = gym.make("dizoo.toy:TwoGoals-v0"), np.random.default_rng(0)  # it pays nothing

main_config, create_config = read_config(Path(__file__).parents[1] / "configs" / "two_goals_sac.py")
main_config.reward_model.expert_data_path = record_demos(env, lambda obs: expert_action(obs, "left", rng), episodes=10)
with Trainer((main_config, create_config)) as trainer:
    trainer.run(max_env_step=6000)

paid = load_reward(trainer.folder).wrap(env)
returns = {
    goal: record_demos(paid, lambda obs, goal=goal: expert_action(obs, goal, rng), episodes=10).episode_returns.mean()
    for goal in ("left", "right")
}
print(f"Learned return: {returns['left']:.1f} for going left, as shown, and {returns['right']:.1f} for going right")
