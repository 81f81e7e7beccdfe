"""Times PPO, DQN and SAC beside Stable-Baselines3, on one core, in alternating runs. Use a quiet machine.

python -m benchmarks.speed [WORKLOAD...]
"""

import json
import os
import statistics
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

import click

from benchmarks.workloads import STEPS

ROOT = Path(__file__).parents[1]
PEER = "stable-baselines3==2.9.*"


def peer_python(folder: Path) -> Path:
    """The peer lives in a virtual environment of its own, with the same torch and Gymnasium as ours."""
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        venv.create(folder, with_pip=True)
        for requirement in ("torch", PEER):
            subprocess.run(
                [python, "-m", "pip", "install", "-q", "-c", ROOT / "constraints.txt", requirement], check=True
            )
        ready.touch()
    return python


def timed(python: Path | str, side: str, workload: str, steps: int) -> dict[str, Any]:
    command = [str(python), "-m", "benchmarks.workloads", side, workload, str(steps)]
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, "OMP_NUM_THREADS": "1"}, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{side} failed on {workload}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


@click.command(help=__doc__)
@click.argument("workloads", nargs=-1, type=click.Choice(list(STEPS)))
@click.option("--repeats", default=3, show_default=True, help="Runs a side. The median is reported.")
@click.option(
    "--peer-share", default=0.25, show_default=True, help="The peer's share of our steps: its speed is steady."
)
@click.option("--peer-venv", type=click.Path(path_type=Path), default=ROOT / ".venv-sb3")
def main(workloads: tuple[str, ...], repeats: int, peer_share: float, peer_venv: Path) -> None:
    peer = peer_python(peer_venv)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Workload | ding, steps/s | Stable-Baselines3, steps/s | Ratio | Updates a step |\n" + "|---" * 5 + "|")
    for workload in workloads or STEPS:
        sides = [(sys.executable, "ding", STEPS[workload]), (peer, "sb3", int(STEPS[workload] * peer_share))]
        timed(sys.executable, "ding", workload, 4096)  # fills the export cache
        rounds = [[timed(python, side, workload, steps) for python, side, steps in sides] for _ in range(repeats)]
        ours, theirs = (
            statistics.median(run["steps_per_second"] for run in runs) for runs in zip(*rounds, strict=True)
        )
        work = " and ".join(f"{run['updates'] / steps:.2f}" for run, (*_, steps) in zip(rounds[0], sides, strict=True))
        print(f"| {workload.upper()} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} | {work} |", flush=True)


if __name__ == "__main__":
    main()
