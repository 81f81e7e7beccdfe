"""`make demo`: train an expert on Pendulum, record ten episodes, and imitate them on an env that pays nothing."""

import time
from pathlib import Path

import gymnasium as gym

from ding import entry
from ding.config import read_config

folder = Path("runs") / time.strftime("demo_%y%m%d_%H%M%S")
demos = folder / "expert.npz"

config = read_config(Path(__file__).parents[1] / "dizoo/classic_control/pendulum/config/pendulum_sac_config.py")
config[0].exp_name, config[0].env.act_scale = folder / "expert", False
expert = entry.serial_pipeline(config, seed=0, max_env_step=7000)
entry.collect_episodic_demo_data(config, 0, 10, demos, state_dict=expert.collect_mode.state_dict())


def unpaid_pendulum() -> gym.Env:
    return gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda _: 0.0)


imitator = entry.imitate(unpaid_pendulum, demos, max_env_step=30_000, exp_name=folder / "imitator")

# Both play the same 100 episodes of the real env, which neither has seen.
env = gym.make("Pendulum-v1")
for name, policy in (("Expert", expert), ("Imitator", imitator)):
    total = 0.0
    for episode in range(100):
        obs, done = env.reset(seed=1000 + episode)[0], False
        while not done:
            obs, reward, _, done, _ = env.step(policy.compute_single_action(obs)[0])
            total += float(reward)
    print(f"{name}: mean return {total / 100:.1f}")
