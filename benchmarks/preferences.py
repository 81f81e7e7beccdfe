"""A scripted teacher likes one of five places along a track, and gives 150 labels. The agent must end there.

python -m benchmarks.preferences

The control's teacher answers at random. The exit status is 1 if any run misses its place, or if the control finds all.
"""

import logging
import sys
import tempfile
from typing import Any

import click
import gymnasium as gym
import numpy as np

from benchmarks.claims import JUDGE_SEED
from benchmarks.peers import row
from ding.config.files import load_pair, parse_value, set_key
from ding.entry import serial_pipeline

PLACES = (-0.8, -0.4, 0.0, 0.4, 0.8)
TOLERANCE = 0.1  # half of the way from the outer places to the walls
EPISODES = 5


def final_position(place: float, seed: int, settings: dict[str, Any]) -> float:
    """Where the trained policy's episodes end, on average."""
    with tempfile.TemporaryDirectory() as folder:
        pair = load_pair("configs/track_sac_preference.py")
        for key, value in {"exp_name": folder, "env.env_kwargs.place": place, **settings}.items():
            set_key(pair[0], key, value)
        policy = serial_pipeline(pair, seed)
    ends = []
    with gym.make("dizoo.toy:Track-v0") as env:
        for episode in range(EPISODES):
            (obs, _), is_over = env.reset(seed=JUDGE_SEED + episode), False
            while not is_over:
                obs, _, _, is_over, _ = env.step(policy.compute_single_action(obs)[0])
            ends.append(obs[0])
    return float(np.mean(ends))


def places_found(name: str, seed: int, settings: dict[str, Any]) -> int:
    ends = np.array([final_position(place, seed, settings) for place in PLACES])
    found = int((abs(ends - PLACES) <= TOLERANCE).sum())
    row(name, str(seed), *(f"{end:.2f}" for end in ends), f"{found} of {len(PLACES)}")
    return found


@click.command(help=__doc__)
@click.option("--first-seed", default=10, show_default=True)
@click.option("--seeds", default=3, show_default=True)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Try another setting.")
def main(first_seed: int, seeds: int, overrides: tuple[str, ...]) -> None:
    logging.getLogger("ding").setLevel("ERROR")
    settings = {key: parse_value(text) for key, _, text in (override.partition("=") for override in overrides)}
    row("Labels", "Seed", *(f"Likes {place:g}" for place in PLACES), "Found", header=True)
    found = [places_found("true", seed, settings) for seed in range(first_seed, first_seed + seeds)]
    by_chance = places_found("random", first_seed, settings | {"reward_model.teacher_error": 0.5})
    sys.exit(int(min(found) < len(PLACES) or by_chance == len(PLACES)))


if __name__ == "__main__":
    main()
