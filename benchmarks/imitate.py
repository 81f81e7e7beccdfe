"""Runs `imitate` on public demonstrations, with the env's reward replaced by zero, beside cloning.

python -m benchmarks.imitate --demos FOLDER [NAME_PATTERN...]

A score is (return - random) / (expert - random), of the returned policy, on episodes that training never saw.
People's tasks have their own measures. Push-T needs gym-pusht with pymunk<7, and the door and Fetch `robotics`.
Finished runs are kept in --output, and are not run again. The exit status is 1 if a target is missed.
"""

import fnmatch
import json
import logging
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from benchmarks.imitation_tasks import TASKS, Task, Unpaid, demonstrations
from benchmarks.peers import ROOT, row
from ding.config import read_config
from ding.config.files import parse_value
from ding.data import load_demos
from ding.entry import Callback, imitate, serial_pipeline_bc

JUDGE_SEED = 1_000_000
CLONING_MARGIN = MOST_REGRET = 0.05
PICTURES = {
    "experts.png": ("Score: 0 is a random policy, and 1 the expert", True),
    "people.png": ("Push-T's coverage score, or the share of episodes that succeed", False),
}
TRUE_RETURNS: dict[int, float] = {}  # of this process's episodes, by their seeds


def unpaid(name: str) -> gym.Env:
    return Unpaid(TASKS[name].make(), TRUE_RETURNS)


class TrueReturns(Callback):
    """Notes what each evaluation's episodes would have been paid. The run never sees it."""

    def __init__(self) -> None:
        self.evaluations = []

    def on_evaluation(self, trainer: Any, metrics: dict[str, float]) -> None:
        count = trainer.config[0]["env"]["n_evaluator_episode"]
        returns = [TRUE_RETURNS[seed] for seed in sorted(TRUE_RETURNS)[:count]]  # theirs are a run's lowest seeds
        TRUE_RETURNS.clear()
        self.evaluations.append([int(metrics["env_step"]), metrics["expert_distance"], float(np.mean(returns))])


def judge(policy: Any, task: Task) -> float:
    return task.score(task.worth_of(lambda obs, state: policy.compute_single_action(obs, state)[:2], JUDGE_SEED))


def clone(task: Task, file: Path, seed: int, folder: Path) -> Any:
    """configs/halfcheetah_bc.py, with as many updates on every task as it makes on two episodes."""
    main, create = read_config(ROOT / "configs/halfcheetah_bc.py")
    epochs = max(round(300 * 2000 / len(load_demos(file))), 3)
    main.update(exp_name=folder, label="cloning")
    main.env.update(env_id=task.env_id, env_kwargs=task.env_kwargs, n_evaluator_episode=1, evaluator_env_num=1)
    main.policy.learn.update(train_epoch=epochs, decay_epoch=2 * epochs // 3)
    main.policy.eval.evaluator.eval_freq = 10**6
    return serial_pipeline_bc((main, create), seed, file)[0]


def run(name: str, seed: int, demos: Path, output: Path, settings: dict[str, Any], cloning: bool) -> dict[str, Any]:
    logging.getLogger("ding").setLevel(os.environ.get("DING_LOG_LEVEL", "ERROR"))
    task, folder = TASKS[name], output / name / f"seed{seed}"
    record = folder / "scores.json"
    found = json.loads(record.read_text()) if record.exists() else {}
    if found.setdefault("settings", settings) != settings:
        raise SystemExit(f"{folder} was run with other settings. Choose another --output.")
    demonstrations(task, demos, seed).save(file := folder / "expert.npz")
    if "score" not in found:
        watcher, started = TrueReturns(), time.process_time()
        policy = imitate(
            partial(unpaid, name) if task.has_env else None,
            file,
            seed=seed,
            exp_name=folder / "imitate",
            state_only=task.state_only,
            settings=settings,
            callbacks=[watcher],
        )
        found |= {"seconds": time.process_time() - started, "score": judge(policy, task)}
        found["verdict"] = policy.verdict["outcome"]
        found["chosen"] = policy.runtime.clock.env_step
        found["evaluations"] = [[step, distance, task.score(paid)] for step, distance, paid in watcher.evaluations]
        record.write_text(json.dumps(found))
    if cloning and "cloning" not in found and not task.state_only:
        found["cloning"] = judge(clone(task, file, seed, folder / "cloning"), task)
        record.write_text(json.dumps(found))
    return found


def regret(found: dict[str, Any]) -> float:
    """How far the chosen evaluation's true score lies below the best one's."""
    scores = {step: score for step, _, score in found["evaluations"]}
    return max(scores.values()) - scores[found["chosen"]] if scores else 0.0


def report(name: str, results: list[dict[str, Any]]) -> bool:
    """Prints the task's row, and returns whether it meets its targets."""
    task, scores = TASKS[name], [found["score"] for found in results]
    clones = [found["cloning"] for found in results if "cloning" in found]
    is_met = task.is_met(scores) and (
        task.below is not None or np.mean(scores) >= np.mean(clones or [0]) - CLONING_MARGIN
    )
    row(
        name,
        task.target,
        ", ".join(f"{score:.2f}" for score in scores),
        ", ".join(found["verdict"] for found in results),
        f"{np.mean(scores):.2f}",
        f"{np.mean(clones):.2f}" if clones else "",
        "yes" if is_met else "no",
        f"{np.mean([regret(found) for found in results]):.2f}",
        ", ".join(f"{(found['evaluations'] or [[0]])[-1][0] / 1000:.0f}k" for found in results),
        f"{max(found['seconds'] for found in results):.0f}",
    )
    return bool(is_met)


def draw(results: dict[str, list[dict[str, Any]]], measure: str, file: Path) -> None:
    """A bar for each task's mean, a dot for each seed, and a line at the demonstrator's score."""
    axes = Figure((8, 0.9 + 0.42 * len(results)), layout="constrained").subplots()
    for key, label, colour, shift in (
        ("score", "imitate", "#0072b2", -0.19),
        ("cloning", "one-step cloning", "#bbbbbb", 0.19),
    ):
        rows = [[found[key] for found in runs if key in found] for runs in results.values()]
        places = np.arange(len(rows)) + shift
        axes.barh(places, [np.mean(scores or [np.nan]) for scores in rows], 0.36, color=colour, label=label)
        for place, scores in zip(places, rows, strict=True):
            axes.plot(scores, [place] * len(scores), ".", color="#222222", markersize=3)
    own = [TASKS[name].own or 1 for name in results]
    axes.vlines(own, places - 0.69, places + 0.31, "#d55e00", label="demonstrator")
    axes.set_yticks(range(len(results)), list(results))
    axes.set(xlabel=measure, ylim=(len(results) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside upper center", ncols=3, frameon=False)
    axes.figure.savefig(file, dpi=110, metadata={"Software": None})


def shared_options(output: str) -> Callable[[Any], Any]:
    folder = click.Path(exists=True, path_type=Path)
    options = [
        click.argument("patterns", nargs=-1),
        click.option("--demos", type=folder, required=True, help="The public files' folder."),
        click.option("--output", type=click.Path(path_type=Path), default=output, show_default=True),
        click.option("--first-seed", default=0),
        click.option("--seeds", default=3, show_default=True),
        click.option("--jobs", default=1, help="Runs at a time."),
        click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a choice of imitate."),
    ]
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def chosen_runs(tasks: Collection[str], patterns: Sequence[str], overrides: Sequence[str]) -> tuple[list[str], Any]:
    """The names of the tasks, and `imitate`'s settings. Each run will keep to one thread."""
    if not (names := [name for pattern in patterns or ["*"] for name in fnmatch.filter(tasks, pattern)]):
        raise click.UsageError(f"No task matches. There are: {', '.join(tasks)}.")
    os.environ.update(OMP_NUM_THREADS="1", MUJOCO_GL="disable")
    return names, {key: parse_value(text) for key, _, text in (override.partition("=") for override in overrides)}


@click.command(help=__doc__)
@shared_options("runs/imitate_benchmark")
@click.option("--cloning/--no-cloning", default=True, help="Whether to run cloning too.")
def main(
    patterns: tuple[str, ...],
    demos: Path,
    output: Path,
    first_seed: int,
    seeds: int,
    jobs: int,
    overrides: tuple[str, ...],
    cloning: bool,
) -> None:
    names, settings = chosen_runs(TASKS, patterns, overrides)
    row(
        "Task",
        "Target",
        "Scores",
        "Verdicts",
        "Mean",
        "Cloning",
        "Met",
        "Regret",
        "Env steps",
        "Most seconds",
        header=True,
    )
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        chosen = range(first_seed, first_seed + seeds)
        runs = {
            name: [pool.submit(run, name, seed, demos, output, settings, cloning) for seed in chosen] for name in names
        }
        met = [report(name, [future.result() for future in futures]) for name, futures in runs.items()]
    results = {name: [future.result() for future in runs[name]] for name in names if TASKS[name].below is None}
    regrets = [regret(found) for task in results.values() for found in task]
    for file, (measure, is_rescaled) in PICTURES.items():
        if shown := {name: found for name, found in results.items() if (TASKS[name].own is None) == is_rescaled}:
            draw(shown, measure, output / file)
    print(f"\nThe chosen checkpoint is on average {np.mean(regrets or [0]):.3f} below the true reward's choice.")
    sys.exit(int(not all(met) or np.mean(regrets or [0]) > MOST_REGRET))


if __name__ == "__main__":
    main()
