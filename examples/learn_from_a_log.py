"""Train a policy from a CSV log of mostly poor play, with no env, and export it. It needs the `export` extra."""

import gymnasium as gym
import numpy as np
import onnxruntime

from ding.entry import record_demos, serial_pipeline_offline
from dizoo.toy.two_goals import expert_action

# This stands in for your log: an operator who acts at random in four steps of five.
env, rng = gym.make("dizoo.toy:TwoGoals-v0", goal="left"), np.random.default_rng(0)


def operator(obs: np.ndarray) -> np.ndarray:
    return expert_action(obs, "left", rng) if rng.random() < 0.2 else rng.uniform(-1, 1, 2)


log = record_demos(env, operator, episodes=300, path="log.csv")

main_config = dict(
    exp_name="runs/from_a_log",
    max_train_iter=1500,
    env=dict(action_space=dict(low=-1, high=1, shape=[2])),
    policy=dict(
        model=dict(actor_head_hidden_size=64, critic_head_hidden_size=64),
        learn=dict(learning_rate=1e-3, discount_factor=0.9, target_theta=0.02),
        collect=dict(data_path="log.csv"),
    ),
)
policy, _ = serial_pipeline_offline((main_config, dict(policy=dict(type="iql"))))

policy.export("policy.onnx")
session = onnxruntime.InferenceSession("policy.onnx")
played = record_demos(env, lambda obs: session.run(None, {"obs": obs[None]})[0][0], episodes=20, seed=1000)
print(f"Mean return: {log.episode_returns.mean():.1f} in the log, and {played.episode_returns.mean():.1f} when learned")
