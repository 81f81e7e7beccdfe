"""Trains each claim's config on several seeds, and judges the final policies on episodes that training never saw.

python -m benchmarks.learning --demos FOLDER [NAME_PATTERN...]

Set DING_LOG_LEVEL=INFO to watch the runs.
"""

import fnmatch
import json
import logging
import multiprocessing
import os
import pkgutil
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import numpy as np

from benchmarks.claims import BEST_OF_POOR_PLAY, CLAIMS, POOR_PLAY, SCRIPTED, Claim
from ding.config.files import load_pair, parse_value, set_key
from ding.data import Demos
from ding.entry import record_demos, serial_pipeline
from dizoo.toy import catch, pendulum, two_goals

JUDGE_SEED = 1_000_000


def judge(policy: Any, claim: Claim) -> float:
    """The mean return through `compute_single_action`, with none of ding's env code."""
    total = 0.0
    with warnings.catch_warnings(action="ignore"), gym.make(claim.env_id, **claim.env_kwargs) as plain:
        env = pkgutil.resolve_name(claim.wrapper)(plain) if claim.wrapper else plain
        for episode in range(claim.episodes):
            obs, _ = env.reset(seed=JUDGE_SEED + episode)
            state, done = None, False
            while not done:
                if claim.hidden:
                    obs[list(claim.hidden)] = 0
                action, state, _ = policy.compute_single_action(obs, state)
                obs, reward, terminated, truncated, _ = env.step(action)
                total, done = total + float(reward), terminated or truncated
    return total / claim.episodes


def record_scripted(claim: Claim, seed: int, path: Path) -> Path:
    """As many random steps as the public Pendulum file has, or 500 steps of a scripted expert."""
    rows, rng, at_random = [], np.random.default_rng(seed), claim.demos == "random"
    expert = (
        catch.expert_action if claim.demos == "catch" else partial(two_goals.expert_action, goal=claim.demos, rng=rng)
    )
    with gym.make(claim.env_id, **claim.env_kwargs) as env:
        env.action_space.seed(seed)
        obs, _ = env.reset(seed=seed)
        for _ in range(11_200 if at_random else 500):
            action = env.action_space.sample() if at_random else expert(obs)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, next_obs, reward, terminated, truncated))
            obs = env.reset()[0] if terminated or truncated else next_obs
    Demos.from_arrays(*zip(*rows, strict=True)).save(path)
    return path


def record_poor_play(claim: Claim, seed: int, path: Path) -> Path:
    """Of a slow player. Or 30 episodes of one that never holds the pendulum up, with more and more random actions.

    Of those, any that go too well are left out. Shuffled, each has another's rewards.
    """
    rng, episodes = np.random.default_rng(seed), []

    def act(obs: np.ndarray) -> np.ndarray:
        return rng.uniform(-2, 2, 1) if rng.random() < len(episodes) / 29 else pendulum.swinging_action(obs)

    if claim.demos == "slow":
        record_demos(claim.env_id, pendulum.slow_action, 10, path, seed=100 * seed)
        return path
    while len(episodes) < 30:
        episode = record_demos(claim.env_id, act, 1, seed=int(rng.integers(JUDGE_SEED)))
        episodes += [episode] if episode.episode_returns[0] < BEST_OF_POOR_PLAY else []
    if claim.demos == "shuffled":
        rewards = rng.permutation([episode.reward for episode in episodes])
        episodes = [replace(episode, reward=reward) for episode, reward in zip(episodes, rewards, strict=True)]
    Demos.concatenate(episodes).save(path)
    return path


def run(claim: Claim, seed: int, demos: Path | None, overrides: dict[str, Any]) -> dict[str, Any]:
    logging.getLogger("ding").setLevel(os.environ.get("DING_LOG_LEVEL", "ERROR"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        settings = {"exp_name": folder, **claim.overrides, **overrides}
        pair = load_pair(claim.config)
        key = "reward_model.expert_data_path" if "reward_model" in pair[0] else "policy.collect.data_path"
        if claim.demos in SCRIPTED:
            record = record_poor_play if claim.demos in POOR_PLAY else record_scripted
            settings[key] = record(claim, seed, folder.with_suffix(".npz"))
        elif claim.demos and demos:
            settings[key] = demos / claim.demos
        for key, value in settings.items():
            set_key(pair[0], key, value)
        started = time.perf_counter()
        policy = serial_pipeline(pair, seed)
        seconds = time.perf_counter() - started
        result = json.loads((folder / "result.json").read_text())
    return {**result, "seconds": seconds, "return": judge(policy, claim)}


def summary(name: str, claim: Claim, results: list[dict[str, Any]]) -> str:
    returns = [result["return"] for result in results]
    target = (
        f"< {claim.below:g}" if claim.below is not None else "" if claim.at_least is None else f"{claim.at_least:g}"
    )
    cells = [
        name,
        target,
        ", ".join(f"{value:.{2 if abs(value) < 10 else 0}f}" for value in returns),
        f"{np.mean(returns):.{2 if abs(np.mean(returns)) < 10 else 0}f}",
        f"{sum(map(claim.holds, returns))} of {len(returns)}",
        f"{max(result['env_step'] for result in results):,}",
        f"{np.median([result['seconds'] for result in results]):.0f}",
        "/".join(sorted({result["executor"] for result in results})),
    ]
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--demos", type=click.Path(exists=True, path_type=Path), help="The folder of public demonstrations.")
@click.option("--first-seed", default=0)
@click.option("--seeds", type=int, help="How many, in place of each claim's own number.")
@click.option("--jobs", default=1, help="Runs at a time.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Try another setting.")
def main(
    patterns: tuple[str, ...],
    demos: Path | None,
    first_seed: int,
    seeds: int | None,
    jobs: int,
    overrides: tuple[str, ...],
) -> None:
    chosen = {name: c for name, c in CLAIMS.items() if any(fnmatch.fnmatch(name, p) for p in patterns or ["*"])}
    if not chosen:
        raise click.UsageError(f"No claim matches. There are: {', '.join(CLAIMS)}.")
    if demos is None and (needy := [name for name, claim in chosen.items() if claim.demos not in (None, *SCRIPTED)]):
        raise click.UsageError(f"--demos is needed for {', '.join(needy)}.")
    settings = {key: parse_value(text) for key, _, text in (override.partition("=") for override in overrides)}

    print("| Claim | Target | Returns | Mean | Met | Most steps | Seconds | Executor |\n" + "|---" * 8 + "|")
    missed = False
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {
            name: [pool.submit(run, claim, first_seed + i, demos, settings) for i in range(seeds or claim.seeds)]
            for name, claim in chosen.items()
        }
        for name, futures in runs.items():
            results = [future.result() for future in futures]
            print(summary(name, chosen[name], results), flush=True)
            missed |= sum(not chosen[name].holds(result["return"]) for result in results) > chosen[name].may_miss
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
