"""Kills a GAIL run with SIGKILL again and again, and checks that it ends with the weights of an unbroken one.

python -m benchmarks.kills FILE [KILLS]

FILE holds Pendulum demonstrations. Every other kill waits for a checkpoint to be half written.
"""

import multiprocessing
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

from benchmarks.peers import ROOT
from ding.config import read_config
from ding.entry import serial_pipeline
from ding.utils.log import quietly
from ding.utils.run_folder import RunFolder

STEPS = 20_000


def train(demos: str, folder: Path) -> None:
    main, create = read_config(ROOT / "configs" / "pendulum_sac_gail.py")
    main.update(exp_name=folder, max_env_step=STEPS)
    main.env.n_evaluator_episode, main.reward_model.expert_data_path = 2, demos
    main.policy.learn.update(resume_training=True, learner=dict(hook=dict(save_ckpt_after_iter=50)))
    with quietly():
        serial_pipeline((main, create))


def started(demos: str, folder: Path) -> multiprocessing.Process:
    process = multiprocessing.get_context("fork").Process(target=train, args=(demos, folder))
    process.start()
    return process


def newest(folder: Path) -> int:
    return max(RunFolder(folder).checkpoints(), default=-1)


def weights(folder: Path) -> list[torch.Tensor]:
    content = torch.load(RunFolder(folder).checkpoints()[newest(folder)], weights_only=True)
    return [leaf for leaf in tree_leaves(content | {"resume": None}) if isinstance(leaf, torch.Tensor)]


def drafts(folder: Path) -> bool:
    return any(folder.glob("ckpt/.*.tmp"))


def main(demos: str, kills: int, scratch: Path) -> bool:
    broken, rng, during_saves = scratch / "broken", random.Random(0), 0
    started(demos, scratch / "unbroken").join()
    for kill in range(kills):
        before, process = newest(broken), started(demos, broken)
        while kill % 5 and process.is_alive() and newest(broken) == before:  # every fifth may strike as it starts
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.3 if kill % 5 else 2))
        while kill % 2 and process.is_alive() and not drafts(broken):
            pass
        process.kill()
        process.join()
        during_saves += drafts(broken)
        if process.exitcode != -signal.SIGKILL:
            print(f"Run {kill} ended by itself, with code {process.exitcode}, after {newest(broken)} updates.")
            return False
    before, process = newest(broken), started(demos, broken)
    process.join()
    same = all(torch.equal(*pair) for pair in zip(weights(broken), weights(scratch / "unbroken"), strict=True))
    print(f"{kills} kills over {before:,} of {newest(broken):,} updates, {during_saves} with a file half written.")
    print(f"The last weights are {'those' if same else 'NOT those'} of the unbroken run.")
    return same and process.exitcode == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 50, Path(name)))
