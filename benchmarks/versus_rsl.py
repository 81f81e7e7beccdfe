"""PPO on 4,096 rovers, beside rsl-rl-lib with equal networks, batches and epochs; and with fewer and more rovers.

python -m benchmarks.versus_rsl

Each side has one core. Its time is that of its rounds, which on our side includes the compiling.
The exit status is 1 if ding is under 1.3 times as fast.
"""

import contextlib
import io
import json
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.peers import ROOT, keep_to_one_core, measured, row
from dizoo.toy.rovers import STEPS, Rovers

LENGTH, LEAST_RATIO = 24, 1.3
NETWORKS = {"64-64": (12, 3), "256-128-64": (4, 1)}  # rounds, and seeds
COUNTS = {256: 160, 4096: 10, 40_960: 3}  # rounds


def score(act: Callable[[torch.Tensor], torch.Tensor]) -> float:
    """The mean return of 1,000 fresh episodes."""
    env = Rovers(1000)
    obs, is_live, total = env.reset(seed=1_000_000)[0], torch.ones(1000, dtype=torch.bool), 0.0
    for _ in range(STEPS):
        with torch.no_grad():
            obs, reward, terminated, _, _ = env.step(act(obs))
        total, is_live = total + (reward * is_live).mean().item(), is_live & ~terminated
    return total


def train_ding(widths: list[int], envs: int, rounds: int, seed: int, device: str = "cpu") -> dict[str, Any]:
    from ding.config import read_config
    from ding.entry import Trainer

    main, create = read_config(ROOT / "configs/rovers_ppo.py")
    main.env.update(collector_env_num=envs, evaluator_env_num=0, env_kwargs=dict(device=device))
    main.policy.model.update(
        encoder_hidden_size_list=widths[:-1], actor_head_hidden_size=widths[-1], critic_head_hidden_size=widths[-1]
    )
    main.policy.cuda, main.policy.collect.n_sample = device == "cuda", LENGTH * envs
    main.policy.learn.batch_size = LENGTH * envs // 4
    with tempfile.TemporaryDirectory() as folder, Trainer((main | {"exp_name": folder}, create), seed) as trainer:
        before, times = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, [time.perf_counter()]
        for _ in range(rounds):
            trainer.step()
            times.append(time.perf_counter())
        growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
        paid = score(lambda obs: trainer.policy.act.on_tensors(obs, explore=False)["action"])
    later = (times[-1] - times[1]) / (rounds - 1)
    return {"seconds": times[-1] - times[0], "return": paid, "round": later, "bytes": growth}


def train_rsl(widths: list[int], envs: int, rounds: int, seed: int) -> dict[str, Any]:
    from rsl_rl.runners import OnPolicyRunner
    from tensordict import TensorDict

    class Adapted:
        num_envs, num_actions, max_episode_length, device, cfg = envs, 3, STEPS, "cpu", None

        def __init__(self) -> None:
            self.env = Rovers(envs)
            self.obs = self.env.reset(seed=seed)[0]

        def get_observations(self) -> Any:
            return TensorDict({"policy": self.obs}, [envs])

        def step(self, actions: torch.Tensor) -> Any:
            self.obs, reward, terminated, truncated, _ = self.env.step(actions)
            return self.get_observations(), reward, (terminated | truncated).long(), {"time_outs": truncated}

    torch.manual_seed(seed)
    network = dict(class_name="MLPModel", hidden_dims=widths, activation="elu")
    config = dict(
        num_steps_per_env=LENGTH,
        obs_groups={"actor": ["policy"], "critic": ["policy"]},
        actor=network | dict(distribution_cfg=dict(class_name="GaussianDistribution", init_std=0.6)),
        critic=dict(network),
        algorithm=dict(class_name="PPO", entropy_coef=0.0),
    )
    with contextlib.redirect_stdout(io.StringIO()):
        runner, started = OnPolicyRunner(Adapted(), config), time.perf_counter()
        runner.learn(rounds)
    seconds, actor = time.perf_counter() - started, runner.get_inference_policy()
    return {"seconds": seconds, "return": score(lambda obs: actor(TensorDict({"policy": obs}, [len(obs)])))}


def main() -> None:
    keep_to_one_core()
    row("Networks", "Rounds", "ding, steps/s", "rsl-rl", "Ratio", "Returns: ding", "rsl-rl", header=True)
    ratios = []
    for network, (rounds, seeds) in NETWORKS.items():
        runs = [
            [measured(side, "benchmarks.versus_rsl", network, 4096, rounds, seed) for side in ("ding", "rsl")]
            for seed in range(seeds)
        ]
        sides = list(zip(*runs, strict=True))
        speeds = [rounds * LENGTH * 4096 / statistics.median(run["seconds"] for run in side) for side in sides]
        ratios.append(speeds[0] / speeds[1])
        returns = (", ".join(f"{run['return']:.1f}" for run in side) for side in sides)
        row(network, rounds, *(f"{speed:,.0f}" for speed in speeds), f"{ratios[-1]:.2f}", *returns)
    print()
    row("Envs", "µs a step, after the first round", "Bytes a step of a round", header=True)
    for envs, rounds in COUNTS.items():
        found = measured("ding", "benchmarks.versus_rsl", "64-64", envs, rounds, 0)
        row(f"{envs:,}", f"{1e6 * found['round'] / (LENGTH * envs):.1f}", f"{found['bytes'] / (LENGTH * envs):,.0f}")
    sys.exit(int(min(ratios) < LEAST_RATIO))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train = train_ding if sys.argv[1] == "ding" else train_rsl
        print(json.dumps(train([*map(int, sys.argv[2].split("-"))], *map(int, sys.argv[3:]))))
    else:
        main()
