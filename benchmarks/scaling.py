"""How costs grow with a run's length, its envs, its replay and its workers, and what starting costs. Needs Linux.

python -m benchmarks.scaling [startup] [long] [envs] [grid] [collectors]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import torch

from benchmarks.memory import resident_bytes
from benchmarks.peers import ROOT, measured, row
from benchmarks.workloads import ENVS, STEPS, ding_config
from ding.distributed.cluster import ray_session
from ding.entry import serial_pipeline
from ding.utils.log import quietly
from ding.utils.run_folder import RunFolder


def seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, cwd=ROOT)
    return time.perf_counter() - started


def startup(_: Path) -> None:
    def best(*arguments: str) -> float:
        return min(seconds(*arguments) for _ in range(5))

    row("`ding --help`, seconds", f"{best('-m', 'ding.entry', '--help'):.2f}", 0.5)
    extra = best("-c", "from ding.entry import serial_pipeline") - best("-c", "import torch")
    row("Importing an entry, seconds more than torch", f"{extra:.2f}", 0.7)


def long(folder: Path) -> None:
    """The DQN workload, for long enough to fill a replay of a million steps and go on."""
    main, create = ding_config("ding", "dqn", "cpu", ENVS)
    main["policy"]["other"]["replay_buffer"]["replay_buffer_size"] = 10**6
    main["policy"]["eval"]["evaluator"]["eval_freq"] = STEPS["dqn"] * 5 // 8
    memory, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(1):
            memory.append(resident_bytes())

    threading.Thread(target=watch).start()
    try:
        phases = serial_pipeline(
            (main | {"exp_name": folder}, create), max_env_step=20 * STEPS["dqn"]
        ).runtime.timer.seconds
    finally:
        done.set()
    times = [found["seconds"] for found in json.loads((folder / "history.json").read_text())["evaluations"]]
    spans = [later - earlier for earlier, later in pairwise(times[:21])]
    row("Speed of a run's last fifth, over its first", f"{sum(spans[:4]) / sum(spans[-4:]):.2f}", "0.9 to 1.1")
    growth = statistics.median(memory[-5:]) - statistics.median(memory[int(0.82 * len(memory)) :][:5])
    row("Memory's growth once the replay is full, MB", f"{growth / 1e6:.1f}", "")
    row("Checkpoints' share of a run with a million-row replay", f"{phases['save'] / sum(phases.values()):.1%}", "3%")


def envs(_: Path) -> None:
    for workload in ("ppo", "dqn"):
        steps = STEPS[workload] // 2
        few, many = (measured("ding", "benchmarks.workloads", workload, steps, "cpu", count) for count in (8, 80))
        row(f"A step's cost with 80 envs, over 8: {workload}", f"{few['speed'] / many['speed']:.2f}", 1)


def grid(folder: Path) -> None:
    def run(jobs: int) -> tuple[float, list[dict[str, torch.Tensor]]]:
        options = ["--exp-name", folder / str(jobs), "--jobs", jobs, *(f"-s{seed}" for seed in range(4))]
        took = seconds("-m", "ding.entry", "-c", "configs/pendulum_td3.py", *options)
        last = [next(iter(RunFolder(folder / str(jobs) / f"seed{seed}").checkpoints().values())) for seed in range(4)]
        return took, [torch.load(path)["model"] for path in last]

    seconds("-m", "ding.entry", "-c", "configs/pendulum_td3.py", "--exp-name", folder / "warm", "--train-iter", 200)
    (one, weights), (two, others) = run(1), run(2)
    torch.testing.assert_close(weights, others, atol=0, rtol=0)
    row("A grid's speed with two workers, over one, to the same weights", f"{one / two:.2f}", 1.7)


class Slow(gym.Wrapper):
    def step(self, action: int) -> tuple:
        time.sleep(0.01)
        return self.env.step(action)


def collectors(folder: Path) -> None:
    """Timed from the second evaluation, when the workers have started."""
    speeds = {}
    with ray_session(None):
        for workers in (1, 4):
            main, create = ding_config("ding", "dqn", "cpu", ENVS)
            main["env"] |= dict(wrappers=["benchmarks.scaling:Slow"], n_evaluator_episode=1, max_eval_steps=1)
            main["policy"]["collect"] = dict(n_sample=64, collector=dict(workers=workers))
            main["policy"]["learn"]["update_per_collect"] = 40
            main["policy"]["eval"]["evaluator"]["eval_freq"] = 200
            main["exp_name"] = folder / str(workers)
            serial_pipeline((main, create | {"collector": dict(type="ray")}), max_env_step=1920)
            _, first, *_, last = json.loads((main["exp_name"] / "history.json").read_text())["evaluations"]
            speeds[workers] = (last["env_step"] - first["env_step"]) / (last["seconds"] - first["seconds"])
    row(f"4 Ray collectors of a 10 ms env, over one at {speeds[1]:.0f} steps/s", f"{speeds[4] / speeds[1]:.2f}", 3)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    measures = {measure.__name__: measure for measure in (startup, long, envs, grid, collectors)}
    row("Measure", "Found", "Limit", header=True)
    for name in sys.argv[1:] or measures:
        with tempfile.TemporaryDirectory() as scratch, quietly():
            measures[name](Path(scratch))
