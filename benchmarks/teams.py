"""Trains teams on mpe2's tasks, and judges the returned policies on fresh episodes of the plain env.

python -m benchmarks.teams [--seeds 0,1,2] [--control] [NAME...]

A return is the mean over the agents. The control of RL is paid nothing, and that of `imitate` is shown random play.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import mpe2  # noqa: F401  (it registers its envs)
import numpy as np
import pettingzoo
from pettingzoo.utils import BaseParallelWrapper

from benchmarks import team_scripts
from benchmarks.claims import JUDGE_SEED
from benchmarks.peers import ROOT, row
from ding.config.files import load_pair
from ding.entry import imitate, record_demos, serial_pipeline

EPISODES, SHOWN = 500, 100


class Task(NamedTuple):
    env_id: str
    script: Callable[..., Any]
    at_least: float
    config: str | None  # None is `imitate`


SPREAD, SPEAKER = "mpe/simple_spread_v4", "mpe/simple_speaker_listener_v4"
TASKS = {
    "spread_mappo": Task(SPREAD, team_scripts.spread, -13, "spread_mappo.py"),
    "spread_qmix": Task(SPREAD, team_scripts.spread, -15, "spread_qmix.py"),
    "speaker_mappo": Task(SPEAKER, team_scripts.speaker_listener, -12, "speaker_listener_mappo.py"),
    "spread_imitate": Task(SPREAD, team_scripts.spread, -11, None),
    "speaker_imitate": Task(SPEAKER, team_scripts.speaker_listener, -12, None),
}


class Unpaid(BaseParallelWrapper):
    def step(self, actions: Any) -> Any:
        observations, rewards, *others = self.env.step(actions)
        return observations, dict.fromkeys(rewards, 0.0), *others


def unpaid(env_id: str) -> Unpaid:
    return Unpaid(pettingzoo.make("parallel", env_id))


def at_random(env_id: str, seed: int) -> Callable[..., Any]:
    env, rng = pettingzoo.make("parallel", env_id), np.random.default_rng(seed)
    return lambda observations: {agent: rng.integers(env.action_space(agent).n) for agent in observations}


def judge(actor: Any, env_id: str) -> float:
    """Of a policy or a function, with none of ding's env code."""
    env, total = pettingzoo.make("parallel", env_id), 0.0
    for episode in range(EPISODES):
        observations, state = env.reset(seed=JUDGE_SEED + episode)[0], None
        while env.agents:
            if callable(actor):
                actions = actor(observations)
            else:
                actions, state, _ = actor.compute_single_action(observations, state)
            observations, rewards, *_ = env.step(actions)
            total += np.mean(list(rewards.values()))
    return total / EPISODES


def train(task: Task, seed: int, folder: Path, is_control: bool) -> Any:
    if task.config is None:
        shown = at_random(task.env_id, seed) if is_control else task.script
        demos = record_demos(env := partial(unpaid, task.env_id), shown, SHOWN, seed=SHOWN * seed)
        return imitate(env, demos, seed=seed, exp_name=folder)
    main, create = load_pair(ROOT / "configs" / task.config)
    main["env"]["wrappers"] = [Unpaid] * is_control
    return serial_pipeline((main | {"exp_name": folder}, create), seed)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*TASKS, "levels"]))
@click.option("--seeds", default="0,1,2")
@click.option("--control", is_flag=True, help="Run the controls, which must miss the targets.")
def main(names: tuple[str, ...], seeds: str, control: bool) -> None:
    logging.getLogger("ding").setLevel("ERROR")
    row("Task", "Seed", "Target", "Return", "Env steps", "Seconds", "Verdict", header=True)
    as_expected = []
    if not names or "levels" in names:
        for env_id, script in {task.env_id: task.script for task in TASKS.values()}.items():
            for name, actor in {"random": at_random(env_id, 0), "script": script}.items():
                row(f"{env_id}, {name}", "", "", f"{judge(actor, env_id):.1f}", "", "", "")
    for name in (name for name in names or TASKS if name in TASKS):
        for seed in map(int, seeds.split(",")):
            with tempfile.TemporaryDirectory() as scratch:
                started = time.perf_counter()
                policy = train(task := TASKS[name], seed, Path(scratch) / "run", control)
                seconds, found = time.perf_counter() - started, judge(policy, task.env_id)
            as_expected.append((found >= task.at_least) != control)
            steps, verdict = policy.runtime.clock.env_step, (policy.verdict or {}).get("outcome", "")
            row(
                name + ", control" * control,
                seed,
                task.at_least,
                f"{found:.1f}",
                f"{steps:,}",
                f"{seconds:.0f}",
                verdict,
            )
    sys.exit(int(not all(as_expected)))


if __name__ == "__main__":
    main()
