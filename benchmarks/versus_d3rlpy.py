"""IQL and TD3+BC beside d3rlpy's, on the Hopper dataset of `benchmarks.learning`, on one core.

python -m benchmarks.versus_d3rlpy FOLDER

FOLDER holds the public demonstrations, from which the dataset is recorded. Both sides make the same number of updates,
with the same networks, batch size and rates, and are judged on the same episodes. Otherwise d3rlpy has the settings of
its own reproductions. The time runs from after the imports to the last update, so ours includes compiling.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.peers import ROOT, keep_to_one_core, measured, row

EPISODES, JUDGE_SEED = 20, 1_000_000
TRIALS = (128, 10_000, 3), (256, 3000, 1)  # the width, the updates and the seeds. The second is only for its speed.
Trained = tuple[Callable[[np.ndarray], Any], float]  # how it acts, and the seconds that training took


def train_ding(algorithm: str, file: str, seed: int, width: int, updates: int) -> Trained:
    from ding.config import read_config
    from ding.entry import serial_pipeline_offline

    started, (main, create) = time.process_time(), read_config(ROOT / "configs" / f"hopper_{algorithm}.py")
    main.update(exp_name="run", max_train_iter=updates)
    main.policy.model.update(actor_head_hidden_size=width, critic_head_hidden_size=width)
    main.env.evaluator_env_num, main.policy.learn.held_out_share, main.policy.collect.data_path = 0, 0, file
    policy, _ = serial_pipeline_offline((main, create), seed)
    return lambda obs: policy.compute_single_action(obs)[0], time.process_time() - started


def train_d3rlpy(algorithm: str, file: str, seed: int, width: int, updates: int) -> Trained:
    import d3rlpy

    started, steps = time.process_time(), np.load(file)
    d3rlpy.seed(seed)
    ends = steps["terminated"], steps["truncated"] & ~steps["terminated"]
    dataset = d3rlpy.dataset.MDPDataset(steps["obs"], steps["action"], steps["reward"], *ends)
    network = d3rlpy.models.VectorEncoderFactory([width, width])
    shared = dict(actor_encoder_factory=network, critic_encoder_factory=network, batch_size=256)
    shared |= dict(actor_learning_rate=1e-3, critic_learning_rate=1e-3)
    shared |= dict(observation_scaler=d3rlpy.preprocessing.StandardObservationScaler())
    if algorithm == "iql":
        scaler = d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000)
        cosine = d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=d3rlpy.optimizers.CosineAnnealingLRFactory(updates))
        shared |= dict(reward_scaler=scaler, actor_optim_factory=cosine, value_encoder_factory=network)
        learner = d3rlpy.algos.IQLConfig(**shared).create()
    else:
        learner = d3rlpy.algos.TD3PlusBCConfig(
            tau=0.04, **shared
        ).create()  # it moves its targets at every other update
    learner.fit(dataset, updates, updates, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    return lambda obs: learner.predict(obs[None])[0], time.process_time() - started


def run(side: str, algorithm: str, file: str, *numbers: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        act, seconds = (train_ding if side == "ding" else train_d3rlpy)(algorithm, file, *map(int, numbers))
    env, total = gym.make("Hopper-v5"), 0.0
    for episode in range(EPISODES):
        obs, done = env.reset(seed=JUDGE_SEED + episode)[0], False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(act(obs))
            total, done = total + float(reward), terminated or truncated
    return {"return": total / EPISODES, "speed": int(numbers[-1]) / seconds}


def compare(public: Path) -> None:
    from benchmarks.recordings import mixed_hopper

    keep_to_one_core()
    file, sides = mixed_hopper(public), ("ding", "d3rlpy")
    row("Algorithm", "Width", "Updates", "Library", "Returns", "Mean", "Updates a second", header=True)
    for (width, updates, seeds), algorithm in product(TRIALS, ("iql", "td3_bc")):
        pairs = [
            [measured(side, "benchmarks.versus_d3rlpy", algorithm, file, seed, width, updates) for side in sides]
            for seed in range(seeds)
        ]
        for side, runs in zip(sides, zip(*pairs, strict=True), strict=True):
            returns, speed = [round(run["return"]) for run in runs], np.median([run["speed"] for run in runs])
            row(algorithm, width, updates, side, str(returns)[1:-1], round(np.mean(returns)), round(speed))


if __name__ == "__main__" and sys.argv[2:]:
    print(json.dumps(run(*sys.argv[1:])))
elif __name__ == "__main__":
    compare(Path(sys.argv[1])) if sys.argv[1:] else sys.exit(__doc__)
