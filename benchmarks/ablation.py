"""Runs `imitate` with one of its choices changed at a time, on a short budget.

python -m benchmarks.ablation --demos FOLDER [TASK...]

Scores are those of `benchmarks.imitate`. Finished runs are kept in --output, and are not run again.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import click

from benchmarks.imitate import run
from benchmarks.peers import row

BUDGETS = {"walker2d": 40_000, "cheetah_run": 60_000, "hopper_every_20th": 60_000}
CHANGES: dict[str, dict[str, dict[str, Any]]] = {
    "walker2d": {  # its clone is refined
        "no cloning term": {"policy.learn.cloning_weight": 0},
        "an expert share": {"reward_model.expert_share": 0.5},
        "gradient penalty 1": {"reward_model.gradient_penalty": 1},
        "two critics": {"policy.model.twin_critic": True},
    },
    "cheetah_run": {  # it starts from nothing, as does the next
        "no residual blocks": {"policy.model.residual_expansion": 0},
        "discount 0.98": {"policy.learn.discount_factor": 0.98},
        "1-step returns": {"policy.nstep": 1},
        "gradient penalty 0.3": {"reward_model.gradient_penalty": 0.3},
        "two critics": {"policy.model.twin_critic": True},
        "cloning term and expert share": {"policy.learn.cloning_weight": 1, "reward_model.expert_share": 0.5},
    },
    "hopper_every_20th": {"absorbing reward scaled": {"reward_model.scale_absorbing_reward": True}},
}


@click.command(help=__doc__)
@click.argument("tasks", nargs=-1, type=click.Choice(list(CHANGES)))
@click.option("--demos", type=click.Path(exists=True, path_type=Path), required=True, help="The public files' folder.")
@click.option("--output", type=click.Path(path_type=Path), default="runs/ablation", show_default=True)
@click.option("--first-seed", default=10, show_default=True)
@click.option("--seeds", default=2, show_default=True)
@click.option("--jobs", default=1, help="Runs at a time.")
def main(tasks: tuple[str, ...], demos: Path, output: Path, first_seed: int, seeds: int, jobs: int) -> None:
    os.environ.update(OMP_NUM_THREADS="1", MUJOCO_GL="disable")
    row("Task", "Change", "Scores", "Most seconds", header=True)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {
            (task, name): [
                pool.submit(run, task, seed, demos, output / name, {"max_env_step": BUDGETS[task], **change}, False)
                for seed in range(first_seed, first_seed + seeds)
            ]
            for task in tasks or CHANGES
            for name, change in {"none": {}, **CHANGES[task]}.items()
        }
        for labels, futures in runs.items():
            results = [future.result() for future in futures]
            scores = ", ".join(f"{found['score']:.2f}" for found in results)
            row(*labels, scores, f"{max(found['seconds'] for found in results):.0f}")


if __name__ == "__main__":
    main()
