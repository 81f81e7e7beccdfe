"""Pickled lists: of steps as dicts or tuples, or of whole episodes. Or one episode, as a pair of arrays."""

import dataclasses
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.base import Demos
from ding.data.demos.formats import di_engine, safe_pickle
from ding.data.demos.formats.episodes import from_episodes


def read(file: Path, trusted: bool) -> tuple[str, Demos]:
    with file.open("rb") as stream:
        content = pickle.load(stream) if trusted else safe_pickle.load(stream)
    if not isinstance(content, Sequence) or not content:
        raise InputError(f"It holds {'no steps' if not content else type(content).__name__}, not a list of steps.")
    items, first = list(content), content[0]
    if len(items) == 2 and all(isinstance(item, np.ndarray) for item in items):
        return "states and actions", _from_pair(*items)
    if isinstance(first, Mapping) and "observation" in first:
        return "episode dicts", from_episodes({number: _renamed(episode) for number, episode in enumerate(items)})
    if isinstance(first, list | tuple) and first and not isinstance(first[0], Mapping):
        return "step tuples", _from_tuples(items)
    return "DI-engine", di_engine.from_content(items)


def _renamed(episode: Mapping[str, Any]) -> dict[str, Any]:
    names = dict(
        obs="observation", action="action", next_obs="next_observation", reward="reward", terminated="terminal"
    )
    return {ours: episode[theirs] for ours, theirs in names.items() if theirs in episode}


def _from_pair(states: np.ndarray, actions: np.ndarray) -> Demos:
    """An episode that ran to its time limit. An action beside the last state was never taken."""
    if not states.ndim or not actions.ndim or len(states) - len(actions) not in (0, 1):
        raise InputError(f"It holds arrays of shapes {states.shape} and {actions.shape}, not (states, actions).")
    steps = len(states) - 1
    return Demos.from_arrays(states[:-1], actions[:steps], states[1:], truncated=np.arange(steps) == steps - 1)


def _from_tuples(steps: Sequence[Any]) -> Demos:
    """A dump of a replay buffer. One that ends mid-episode is a slice of a longer run, and so begins mid-episode."""
    for row, step in enumerate(steps):
        if len(step) != 5:
            raise InputError(f"Step {row} has {len(step)} values, not (obs, action, reward, next_obs, done).")
    obs, action, reward, next_obs, done = zip(*steps, strict=True)
    demos = Demos.from_arrays(obs, action, next_obs, reward, done)
    return dataclasses.replace(demos, starts_mid_episode=not np.any(done[-1]))
