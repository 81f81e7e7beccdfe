"""Runs `imitate(improve=True)` with no settings, beside its own clone and the same RL without demonstrations.

python -m benchmarks.improve --demos FOLDER [NAME_PATTERN...]

A score is that of the returned policy on 100 episodes that the run never saw. Push-T needs gym-pusht with pymunk<7.
Finished runs are kept in --output, and are not run again. The exit status is 1 if a target is missed.
"""

import json
import logging
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

from benchmarks.imitate import CLONING_MARGIN, JUDGE_SEED, chosen_runs, shared_options
from benchmarks.imitation_tasks import TASKS as IMITATED
from benchmarks.imitation_tasks import Picker, Task
from benchmarks.peers import row
from ding.config import read_config
from ding.data import Demos, load_demos
from ding.entry import Callback, imitate, record_demos, serial_pipeline

DEMO_SEED = 2_000_000


class Landing(gym.Wrapper):
    """LunarLander without its reward. It reports success where the lander comes to rest, which alone pays 100."""

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, 0.0, terminated, truncated, info | {"is_success": terminated and reward >= 100}


gym.register("Landing-v0", lambda: Landing(gym.make("LunarLander-v3").unwrapped), max_episode_steps=400)


def half_failing(_: Path) -> Demos:
    """20 episodes of each of two scripts."""
    with gym.make("Landing-v0") as env:
        scripts = enumerate(partial(script, env) for script in (heuristic, brake_late))
        return Demos.concatenate(record_demos(env, act, 20, seed=DEMO_SEED + 20 * place) for place, act in scripts)


def brake_late(env: gym.Env, obs: np.ndarray) -> int:
    """Gymnasium's own pilot, who fires the main engine only when it is too late."""
    return 0 if (action := heuristic(env, obs)) == 2 and obs[1] > 0.25 else action


def noisy_picks(_: Path) -> Demos:
    with TASKS["fetch_pick"].task.make() as env:
        return record_demos(env, partial(Picker(), env=env), 10, seed=DEMO_SEED)


def half_trained_hopper(folder: Path) -> Demos:
    """25 episodes of a SAC that is stopped at half the return of the expert in `benchmarks.imitate`."""

    def is_half(paid: float) -> bool:
        return 0.47 < paid / IMITATED["hopper"].expert < 0.58

    def record(policy: Any) -> Demos:
        return record_demos("Hopper-v5", policy, 25, seed=DEMO_SEED)

    class Stop(Callback):
        def on_evaluation(self, trainer, metrics):
            if is_half(metrics["return"]) and is_half(record(trainer.policy).episode_returns.mean()):
                trainer.stop()

    model = dict(actor_head_hidden_size=128, critic_head_hidden_size=128, norm_type="LN")
    learn = dict(update_per_collect=20, batch_size=128, learning_rate=1e-3, alpha=0.1, resume_training=True)
    policy = dict(random_collect_size=2000, obs_norm=True, nstep=3, model=model, learn=learn, collect=dict(n_sample=40))
    main = dict(exp_name=folder / "demonstrator", env=dict(env_id="Hopper-v5", n_evaluator_episode=4), policy=policy)
    policy["eval"] = dict(evaluator=dict(eval_freq=200))
    create = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
    return record(serial_pipeline((main, create), 0, max_env_step=1_000_000, callbacks=[Stop()]))


class Row(NamedTuple):
    task: Task
    target: float  # of the mean score. A return counts as a multiple of the demonstrator's.
    record: Callable[[Path], Demos] | None = None  # in place of the task's file


TASKS = {
    "door": Row(replace(IMITATED["door"], env_kwargs={}), 0.95),
    "pusht": Row(replace(IMITATED["pusht"], measure="any success"), 0.7),
    "fetch_pick": Row(replace(IMITATED["fetch_pick"], env_kwargs={}), 0.8, noisy_picks),
    "landing": Row(Task("Landing-v0", "", 0, 1, episodes=100, measure="last success"), 0.9, half_failing),
    "hopper": Row(replace(IMITATED["hopper"], episodes=100), 1.5, half_trained_hopper),
}


def make(name: str) -> gym.Env:
    return TASKS[name].task.make()


def demonstrations(name: str, demos: Path, output: Path) -> Path:
    task, _, record = TASKS[name]
    if record and not (output / name / "demos.npz").exists():
        logging.getLogger("ding").setLevel("ERROR")
        record(output / name).save(output / name / "demos.npz")
    return output / name / "demos.npz" if record else demos / task.demos


def judge(policy: Any, task: Task, file: Path) -> float:
    worth = task.worth_of(lambda obs, state: policy.compute_single_action(obs, state)[:2], JUDGE_SEED)
    return worth / load_demos(file).episode_returns.mean() if task.measure == "return" else worth


class JudgeClone(Callback):
    """The run starts as its clone."""

    def __init__(self, task: Task, file: Path) -> None:
        self._judge, self.score, self.seconds = partial(judge, task=task, file=file), 0.0, 0.0

    def on_start(self, trainer):
        started = time.process_time()
        self.score, self.seconds = self._judge(trainer.policy), time.process_time() - started


def without_demonstrations(run: Path, seed: int) -> Any:
    main, create = read_config(run / "total_config.py")
    main.exp_name, main.policy.warm_start.updates, main.policy.learn.waiting_updates = run.with_name("control"), 0, 0
    main.policy.collect.update(data_path=None, dataset_share=0)
    return serial_pipeline((main, create), seed)


def run(name: str, seed: int, file: Path, output: Path, settings: dict[str, Any], control: bool) -> dict[str, Any]:
    logging.getLogger("ding").setLevel(os.environ.get("DING_LOG_LEVEL", "ERROR"))
    task, record = TASKS[name].task, output / name / f"seed{seed}" / "scores.json"
    found = json.loads(record.read_text()) if record.exists() else {}
    if found.setdefault("settings", settings) != settings:
        raise SystemExit(f"{record.parent} was run with other settings. Choose another --output.")
    if "score" not in found:
        clone, started, folder = JudgeClone(task, file), time.process_time(), record.with_name("improve")
        policy = imitate(
            partial(make, name), file, seed=seed, exp_name=folder, improve=True, settings=settings, callbacks=[clone]
        )
        found |= {"seconds": time.process_time() - started - clone.seconds, "clone": clone.score}
        found |= {"folder": policy.folder.name, "steps": policy.runtime.clock.env_step}
        found |= {"score": judge(policy, task, file), "verdict": policy.verdict["outcome"]}
        record.write_text(json.dumps(found))
    if control and "control" not in found:
        found["control"] = judge(without_demonstrations(record.with_name(found["folder"]), seed), task, file)
        record.write_text(json.dumps(found))
    return found


def report(name: str, results: list[dict[str, Any]]) -> bool:
    """Prints the task's row, and returns whether it meets its targets."""
    is_met = np.mean([found["score"] for found in results]) >= TASKS[name].target
    is_met &= all(found["score"] >= found["clone"] - CLONING_MARGIN for found in results)
    scores = (
        ", ".join(f"{found[key]:.2f}" for found in results if key in found) for key in ("score", "clone", "control")
    )
    verdicts, steps = (", ".join(str(found[key]) for found in results) for key in ("verdict", "steps"))
    seconds = f"{max(found['seconds'] for found in results):.0f}"
    row(name, str(TASKS[name].target), *scores, verdicts, "yes" if is_met else "no", steps, seconds)
    return bool(is_met)


@click.command(help=__doc__)
@shared_options("runs/improve_benchmark")
@click.option("--control/--no-control", default=True, help="Whether to run without demonstrations too.")
def main(
    patterns: tuple[str, ...],
    demos: Path,
    output: Path,
    first_seed: int,
    seeds: int,
    jobs: int,
    overrides: tuple[str, ...],
    control: bool,
) -> None:
    names, settings = chosen_runs(TASKS, patterns, overrides)
    heads = "Task", "Target", "Scores", "Clones", "No demonstrations", "Verdicts", "Met", "Env steps", "Most seconds"
    row(*heads, header=True)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        files = dict(zip(names, pool.map(partial(demonstrations, demos=demos, output=output), names), strict=True))
        chosen = range(first_seed, first_seed + seeds)
        runs = {
            name: [pool.submit(run, name, seed, file, output, settings, control) for seed in chosen]
            for name, file in files.items()
        }
        met = [report(name, [future.result() for future in futures]) for name, futures in runs.items()]
    sys.exit(int(not all(met)))


if __name__ == "__main__":
    main()
