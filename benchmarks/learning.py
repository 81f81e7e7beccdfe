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
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import numpy as np

from benchmarks import recordings
from benchmarks.claims import CLAIMS, JUDGE_SEED, SCRIPTED, Claim
from ding.config.files import copy_tree, load_pair, parse_value, set_key
from ding.entry import serial_pipeline


def judge(policy: Any, claim: Claim) -> float:
    """The mean return through `compute_single_action`, with none of ding's env code."""
    total = 0.0
    with warnings.catch_warnings(action="ignore"), gym.make(claim.env_id, **claim.env_kwargs) as plain:
        env = pkgutil.resolve_name(claim.wrapper)(plain) if claim.wrapper else plain
        for episode in range(claim.episodes):
            obs, info = env.reset(seed=JUDGE_SEED + episode)
            state, done = None, False
            while not done:
                if claim.hidden:
                    obs[list(claim.hidden)] = 0
                action, state, _ = policy.compute_single_action(obs, state, action_mask=info.get("action_mask"))
                obs, reward, terminated, truncated, info = env.step(action)
                total, done = total + float(reward), terminated or truncated
    return total / claim.episodes


def run(claim: Claim, seed: int, demos: Path | None, overrides: dict[str, Any]) -> dict[str, Any]:
    logging.getLogger("ding").setLevel(os.environ.get("DING_LOG_LEVEL", "ERROR"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        settings = {"exp_name": folder, **claim.overrides, **overrides}
        pair = load_pair(claim.config)
        key = "reward_model.expert_data_path" if "reward_model" in pair[0] | settings else "policy.collect.data_path"
        if claim.demos in SCRIPTED:
            settings[key] = recordings.demonstrations(claim, seed, Path(scratch))
        elif claim.demos and demos:
            settings[key] = demos / claim.demos
        if claim.dataset:
            settings["policy.collect.data_path"] = recordings.dataset(claim, seed, demos)
        if claim.policy:
            pair[1]["policy"]["type"] = claim.policy
        for key, value in settings.items():
            set_key(pair[0], key, copy_tree(value))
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
    if demos is None and (needy := [name for name, claim in chosen.items() if claim.needs_public_files]):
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
