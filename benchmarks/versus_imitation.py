"""Seconds until GAIL reaches -200 on Pendulum, beside the `imitation` library, on one core.

python -m benchmarks.versus_imitation FILE

FILE is that library's public Pendulum demonstrations. Each side is judged on the same 20 episodes, and its time runs
from after its imports. Ours includes all evaluation, and theirs none.
A run that has not got there in 120 s shows as inf.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.peers import ROOT, keep_to_one_core, measured, row

TARGET, EPISODES, PATIENCE_SECONDS = -200, 20, 120


def run_ding(demos: str, seed: int) -> float:
    from ding.config import read_config
    from ding.entry import serial_pipeline

    started = time.perf_counter()
    main, create = read_config(ROOT / "configs" / "pendulum_sac_gail.py")
    main.env.update(stop_value=TARGET, n_evaluator_episode=EPISODES, evaluator_env_num=EPISODES)
    main.policy.eval.evaluator.eval_freq, main.reward_model.expert_data_path = 500, demos
    with tempfile.TemporaryDirectory() as main.exp_name:
        serial_pipeline((main, create), seed)
        reached = json.loads(Path(main.exp_name, "result.json").read_text())["stop"]
    return time.perf_counter() - started if reached else np.inf


def mean_return(model: Any, seed: int) -> float:
    envs = gym.vector.SyncVectorEnv([lambda: gym.make("Pendulum-v1")] * EPISODES)
    obs, total = envs.reset(seed=seed)[0], 0.0
    for _ in range(200):
        obs, reward, *_ = envs.step(model.predict(obs, deterministic=True)[0])
        total += reward.mean()
    return total


def run_imitation(demos: str, seed: int, generator: str) -> float:
    """Its SAC has the settings of ours. Its PPO has the usual ones for this task."""
    import stable_baselines3 as sb3
    from imitation.algorithms.adversarial.gail import GAIL
    from imitation.data import serialize
    from imitation.rewards.reward_nets import BasicRewardNet
    from imitation.util.networks import RunningNorm
    from stable_baselines3.common.env_util import make_vec_env

    started = time.perf_counter()
    envs = make_vec_env("Pendulum-v1", 8, seed=seed)
    if generator == "sac":
        options = dict(batch_size=128, gradient_steps=8, learning_starts=1000, tau=0.01, gamma=0.98)
        model = sb3.SAC("MlpPolicy", envs, 1e-3, policy_kwargs=dict(net_arch=[64, 64]), seed=seed, **options)
        rounds = dict(
            gen_train_timesteps=256, n_disc_updates_per_round=8, demo_batch_size=256, gen_replay_buffer_capacity=100_000
        )
    else:
        model = sb3.PPO("MlpPolicy", envs, 1e-3, n_steps=512, batch_size=128, gamma=0.9, seed=seed)
        rounds = dict(n_disc_updates_per_round=8, demo_batch_size=1024)
    reward = BasicRewardNet(envs.observation_space, envs.action_space, normalize_input_layer=RunningNorm)
    with tempfile.TemporaryDirectory() as folder:
        trainer = GAIL(
            demonstrations=serialize.load(demos), venv=envs, gen_algo=model, reward_net=reward, log_dir=folder, **rounds
        )
        spent = time.perf_counter() - started
        while spent < PATIENCE_SECONDS:
            started = time.perf_counter()
            trainer.train(512 if generator == "sac" else 8192)
            spent += time.perf_counter() - started
            if mean_return(model, seed) >= TARGET:
                return spent
    return np.inf


def compare(demos: str, *only: str) -> None:
    keep_to_one_core()
    sides = {
        "ding": ("ding", "ding"),
        "imitation, SAC": ("imitation", "sac"),
        "imitation, PPO": ("imitation", "ppo"),
    }
    row("Side", "Seconds, by seed", "Median", header=True)
    for name, (side, variant) in sides.items():
        if not only or variant in only:
            runs = [measured(side, "benchmarks.versus_imitation", demos, seed, variant) for seed in range(3)]
            seconds = [run["seconds"] for run in runs]
            row(name, ", ".join(f"{value:.1f}" for value in seconds), f"{statistics.median(seconds):.1f}")


if __name__ == "__main__" and sys.argv[1] in ("ding", "imitation"):
    side, file, number, kind = sys.argv[1:]
    took = run_ding(file, int(number)) if side == "ding" else run_imitation(file, int(number), kind)
    print(json.dumps({"seconds": took}))
elif __name__ == "__main__":
    compare(str(Path(sys.argv[1]).absolute()), *sys.argv[2:])
