"""Checks ding on a real GPU, and prints a table for docs/performance.md. It needs the `dev` extra, and no network.

make gpu-check
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import torch

from benchmarks.claims import CLAIMS
from benchmarks.learning import run
from benchmarks.peers import ROOT, measured, row
from benchmarks.versus_rsl import LENGTH, train_ding
from ding.entry import serial_pipeline
from tests.llm import tiny

STEPS = {"ppo": 40_960, "sac": 2_000, "sac_large": 1_000, "dqn_pixels": 1_200}
# Only these files are collected, since others import simulators and codecs that a machine with a GPU may lack.
CUDA_TESTS = ["-k", "cuda or gpu", "tests/cuda", "tests/accel", "tests/model", "tests/llm/test_runs.py"]
CUDA_TESTS += ["tests/reward_model/test_contract.py", "tests/teams/test_runs.py"]
# These name no device, so they use a GPU if there is one.
IMITATION_TESTS = ["-m", "not exhaustive"]
IMITATION_TESTS += [
    f"tests/entry/test_{name}.py" for name in ("imitate", "imitate_people", "improve", "dagger", "verdict")
]


def tests(arguments: list[str], device: str) -> tuple[bool, str]:
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "12", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    print(done.stdout[-4000:] * bool(done.returncode), end="", file=sys.stderr)
    return not done.returncode, done.stdout.splitlines()[-1]


def imitation(device: str) -> tuple[bool, str]:
    claim = CLAIMS["two_goals_gail_left"]
    result = run(claim, 0, None, {"policy.cuda": device == "cuda"})
    return claim.holds(result["return"]), f"{result['return']:.0f} of 25 steps at the goal, on `{result['executor']}`"


def language_model(device: str) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        serial_pipeline(tiny.config(settings={"policy.cuda": device == "cuda", "max_train_iter": 150}))
        right = json.loads(Path("run/result.json").read_text())["eval_value"]
    return right > 0.5, f"{right:.0%} right, where chance is 20%"


def simulator(device: str) -> tuple[bool, str]:
    found = train_ding([64, 64], 4096, 20, 0, device)
    speed = LENGTH * 4096 / found["round"]
    return found["return"] > 90, f"a return of {found['return']:.0f} of 100, at {speed:,.0f} steps a second"


@click.command(help=__doc__)
@click.option("--device", default="cuda", type=click.Choice(["cuda", "cpu"]), help="cpu only tries this script.")
def main(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise click.ClickException(f"torch {torch.__version__} finds no GPU.")
    print(f"{torch.cuda.get_device_name() if device == 'cuda' else 'No GPU'}, torch {torch.__version__}\n")
    row("Check", "Passed", "Found", "Seconds", header=True)
    passes = []
    checks = {"The CUDA tests": partial(tests, CUDA_TESTS), "The tests of `imitate`": partial(tests, IMITATION_TESTS)}
    checks |= {"GAIL with SAC": imitation, "GRPO": language_model, "PPO on 4,096 envs": simulator}
    for name, check in checks.items():
        started = time.perf_counter()
        is_passed, found = check(device)
        passes.append(is_passed)
        row(name, "yes" if is_passed else "**no**", found, f"{time.perf_counter() - started:.0f}")

    print()
    row("Env steps a second", "ding, GPU", "Stable-Baselines3, GPU", "ding, one CPU core", header=True)
    for workload, steps in STEPS.items():
        sides = ("ding", steps, device), ("sb3", steps // 4, device), ("ding", steps, "cpu")
        found = [measured(side, "benchmarks.workloads", workload, *others) for side, *others in sides]
        row(workload, *(f"{timed['speed']:,.0f}" for timed in found))
    sys.exit(int(not all(passes)))


if __name__ == "__main__":
    main()
