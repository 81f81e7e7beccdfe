"""Spoils a tenth of a file's episodes, and counts how many of them `review_demos` ranks in its first fifth.

python -m benchmarks.review DEMOS_FOLDER [--seeds 100 101 ...]

The folder holds Diffusion Policy's Push-T store (Chi et al., 2023) and Minari's D4RL/door/human-v2, both recorded by
people. Each spoiled episode draws its own degree of spoiling. The control picks episodes and leaves them as they are.
The checks were tuned on seeds below 300. The exit status is 1 if a row of Push-T is under 80%, or the control is not.
"""

import argparse
import logging
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ding.data import Demos, load_demos, review_demos

FILES = {"Push-T": "pusht/pusht_cchi_v7_replay.zarr.zip", "Door": "minari/D4RL/door/human-v2"}
TARGET = 0.8

Episode = tuple[np.ndarray, np.ndarray]


class Spoiler:
    """Each public method takes an episode's observations and actions, and gives them spoiled."""

    def __init__(self, sound: list[Episode], rng: np.random.Generator) -> None:
        self._sound, self._rng = sound, rng
        self._obs_spread, self._action_spread = (np.concatenate(part).std(0) for part in zip(*sound, strict=True))

    def idle(self, obs: np.ndarray, action: np.ndarray) -> Episode:
        """A pause of 15 to 60 steps, with a sensor's jitter."""
        repeats = np.ones(len(obs), int)
        repeats[self._rng.integers(len(obs))] += self._rng.integers(15, 61)
        is_paused = (repeats > 1).repeat(repeats)[:, None]
        obs = obs.repeat(repeats, 0)
        return obs + is_paused * self._noise(obs, 0.002 * self._obs_spread), action.repeat(repeats, 0)

    def truncated(self, obs: np.ndarray, action: np.ndarray) -> Episode:
        """Only the first 20 to 70% is left."""
        steps = int(len(obs) * self._rng.uniform(0.2, 0.7))
        return obs[:steps], action[:steps]

    def duplicated(self, *_: np.ndarray) -> Episode:
        """A copy of another: exact, or with noise of up to 3% of each value's spread."""
        obs, action = self._other()
        size = self._rng.choice([0, 0.01, 0.03])
        return obs + self._noise(obs, size * self._obs_spread), action + self._noise(action, size * self._action_spread)

    def mistimed(self, obs: np.ndarray, action: np.ndarray) -> Episode:
        """Actions that lag or lead by 1 to 8 steps."""
        shift = self._rng.integers(1, 9) * self._rng.choice([-1, 1])
        return obs, action[(np.arange(len(obs)) - shift).clip(0, len(obs) - 1)]

    def frozen(self, obs: np.ndarray, action: np.ndarray) -> Episode:
        """The observation stops changing, in the first 70% of the episode."""
        return obs[np.minimum(np.arange(len(obs)), int(len(obs) * self._rng.uniform(0, 0.7)))], action

    def noisy(self, obs: np.ndarray, action: np.ndarray) -> Episode:
        """Noise on the actions, of 10 to 50% of their spread."""
        return obs, action + self._noise(action, self._rng.uniform(0.1, 0.5) * self._action_spread)

    def swapped(self, obs: np.ndarray, _: np.ndarray) -> Episode:
        """The actions of another episode."""
        action = self._other()[1]
        return obs, action[np.linspace(0, len(action) - 1, len(obs)).astype(int)]

    def reversed(self, obs: np.ndarray, action: np.ndarray) -> Episode:
        return obs[::-1], action[::-1]

    def leaked(self, obs: np.ndarray, action: np.ndarray) -> Episode:
        """The observation's first two values are the action's."""
        return np.hstack([action[:, :2], obs[:, 2:]]), action

    def control(self, obs: np.ndarray, action: np.ndarray) -> Episode:
        return obs, action

    def _other(self) -> Episode:
        return self._sound[self._rng.integers(len(self._sound))]

    def _noise(self, like: np.ndarray, size: np.ndarray) -> np.ndarray:
        return size * self._rng.standard_normal(like.shape)


WAYS: dict[str, Callable[..., Episode]] = {name: way for name, way in vars(Spoiler).items() if name[0] != "_"}


def spoiled(demos: Demos, way: str, seed: int) -> tuple[Demos, list[int]]:
    """No end flag gives a spoiled episode away: every episode has one."""
    rng, cuts = np.random.default_rng(seed), np.flatnonzero(np.diff(demos.episode)) + 1
    episodes = list(zip(np.split(demos.obs, cuts), np.split(demos.action, cuts), strict=True))
    chosen = rng.choice(len(episodes), -(-len(episodes) // 10), replace=False).tolist()
    spoiler = Spoiler([episode for number, episode in enumerate(episodes) if number not in chosen], rng)
    for number in chosen:
        episodes[number] = WAYS[way](spoiler, *episodes[number])
    obs, action = (np.concatenate(part) for part in zip(*episodes, strict=True))
    ids = np.arange(len(episodes)).repeat([len(own) for own, _ in episodes])
    return Demos.from_arrays(obs, action, episode=ids), chosen


def trial(demos: Demos, way: str, seed: int) -> tuple[float, float, float]:
    """The shares of the spoiled that are in the first fifth and that look wrong, and of the others that look wrong."""
    demos, chosen = spoiled(demos, way, seed)
    ranked = review_demos(demos)
    is_spoiled = np.isin([entry["episode"] for entry in ranked], chosen)
    looks_wrong = np.array([entry["score"] >= 1 for entry in ranked])
    found = is_spoiled[: len(ranked) // 5].sum() / len(chosen)
    return found, looks_wrong[is_spoiled].mean(), looks_wrong[~is_spoiled].mean()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(300, 305))
    arguments, has_passed = parser.parse_args(), True
    logging.getLogger("ding").setLevel("ERROR")
    print("| File | Spoiling | In the first fifth | Its worst seed | Look wrong | Others that look wrong |")
    print("|---|---|---|---|---|---|")
    for name, file in FILES.items():
        demos = load_demos(arguments.folder / file)
        for way in WAYS:
            found, flagged, others = np.array([trial(demos, way, seed) for seed in arguments.seeds]).T
            shares = found.mean(), found.min(), flagged.mean(), others.mean()
            print(f"| {name} | {way} |", *(f"{share:.0%} |" for share in shares), flush=True)
            has_passed &= name != "Push-T" or (found.mean() >= TARGET) == (way != "control")
    return int(not has_passed)


if __name__ == "__main__":
    sys.exit(main())
