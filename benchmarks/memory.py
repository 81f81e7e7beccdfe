"""Measures what replay and demonstrations cost, each in a process of its own. Needs Linux and the `atari` extra.

python -m benchmarks.memory
"""

import logging
import multiprocessing
import os
import statistics
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from ding.core.types import Columns, Prioritization, RingPlan
from ding.data import Demos, load_demos
from ding.data.replay.ring import make_replay
from ding.data.replay.storage import StoredSteps
from ding.envs.manager import EnvManager
from ding.envs.presets import AtariConfig
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluation_seeds

ENVS = 8
RNG = np.random.default_rng(0)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def ring(capacity: int, priority: Prioritization | None = None, pixels: bool = False) -> StoredSteps:
    plan = RingPlan(capacity=capacity, warm_up=0, length=1, windows=256, priority=priority)
    return make_replay(plan, RNG, torch.from_numpy, pixels)


def vector_steps(length: int) -> Columns:
    """Of HalfCheetah's sizes."""
    shapes = {"obs": (17,), "next_obs": (17,), "action": (6,), "env_reward": ()}
    flags = {name: np.zeros((length, ENVS), bool) for name in ("terminated", "truncated", "first")}
    return flags | {name: RNG.random((length, ENVS, *shape), np.float32) for name, shape in shapes.items()}


def filled(replay: StoredSteps, rows: int) -> StoredSteps:
    steps = vector_steps(125)
    while replay.added < rows:
        replay.add(steps)
    return replay


def atari_gigabytes() -> float:
    """Seaquest's water moves, so hardly a frame repeats."""
    config, replay = AtariConfig(env_id="SeaquestNoFrameskip-v4"), ring(100_000, pixels=True)
    with EnvManager.start(config, "base", ENVS, evaluation_seeds(0, ENVS), "train") as envs:
        collector = Collector(envs, lambda _: {"action": RNG.integers(18, size=ENVS)})
        before = resident_bytes()
        while replay.added < 100_000:
            replay.add(collector.collect(1))
        return (resident_bytes() - before) / 1e9


def vector_overhead() -> float:
    raw, before = sum(column.nbytes for column in vector_steps(1).values()) / ENVS, resident_bytes()
    replay = filled(ring(10**6, Prioritization(alpha=0.6, beta=0.4, anneal_rounds=1)), 10**6)
    return (resident_bytes() - before) / (raw * len(replay))


def draw_ratio() -> float:
    """A draw of 256 steps and the update of their priorities, timed in turn at both sizes."""
    priority = Prioritization(alpha=0.6, beta=0.4, anneal_rounds=1)
    small, large = (filled(ring(rows, priority), rows) for rows in (10**4, 10**6))

    def seconds(replay: StoredSteps) -> float:
        def draw() -> None:
            replay.update_priorities(next(replay.draws()), {"priority": torch.rand(256)})

        return timeit.timeit(draw, number=200)

    return statistics.median(seconds(large) / seconds(small) for _ in range(15))


def load_seconds() -> float:
    logging.getLogger("ding").setLevel("ERROR")
    steps = {name: column.reshape(10**6, *column.shape[2:]) for name, column in vector_steps(125_000).items()}
    ends = np.arange(10**6) % 1000 == 999
    demos = Demos.from_arrays(steps["obs"], steps["action"], steps["next_obs"], steps["env_reward"], truncated=ends)
    with tempfile.TemporaryDirectory() as folder:
        demos.save(path := Path(folder, "demos.npz"))
        return timeit.timeit(lambda: load_demos(path), number=1)


MEASURES = {
    "100,000 Atari steps with 4-frame stacks, GB": (atari_gigabytes, 0.9),
    "A million prioritised vector steps, over their raw arrays": (vector_overhead, 1.2),
    "A prioritised draw from a million rows, over one from 10,000": (draw_ratio, 2),
    "Loading a million native demonstration rows, seconds": (load_seconds, 2),
}

if __name__ == "__main__":
    print("| Measure | Found | Limit |\n|---|---|---|")
    missed = False
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, (measure, limit) in MEASURES.items():
            found = pool.submit(measure).result()
            print(f"| {name} | {found:.2f} | {limit} |", flush=True)
            missed |= found > limit
    sys.exit(int(missed))
