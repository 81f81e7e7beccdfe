"""NumPy archives: the native format, and those of the `imitation` and stable-baselines libraries."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.base import Demos
from ding.data.demos.formats.episodes import no_actions
from ding.data.demos.writers import COLUMNS, FORMAT_VERSION, OF_SUBSAMPLES
from ding.utils.files import require_known_version
from ding.utils.log import logger


def read(file: Path) -> tuple[str, Demos]:
    # Arrays are opened one by one, so imitation's pickled `infos` is never touched.
    with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
        names = set(archive)
        if {"obs", "acts", "indices"} <= names:
            return "imitation", _read_imitation(archive)
        if {"obs", "actions", "episode_starts"} <= names:
            return "stable-baselines", _read_stable_baselines(archive)
        if "format_version" in names:  # one written by hand has none
            require_known_version(archive["format_version"].item(), FORMAT_VERSION, "It")
        if "obs" not in names:
            raise InputError(f"It holds {', '.join(sorted(names)[:8]) or 'nothing'}, but demonstrations need obs.")
        return "native", _read_native(archive)


def _read_native(archive: Mapping[str, np.ndarray]) -> Demos:
    if unknown := set(archive) - {*COLUMNS, *OF_SUBSAMPLES, "format_version", "starts_mid_episode"}:
        logger.warning(
            "These arrays are not read: %s. The columns are %s.", ", ".join(sorted(unknown)), ", ".join(COLUMNS)
        )
    columns = {name: archive[name] for name in COLUMNS if name in archive}
    demos = Demos.from_arrays(**{"action": no_actions(len(columns["obs"])), **columns})
    totals: dict[str, Any] = {name: archive[name] for name in OF_SUBSAMPLES if name in archive}
    for name, values in totals.items():
        if values.shape != (episodes := demos.episode[-1] + 1,):
            raise InputError(f"{name} must have one value for each of the {episodes} episodes.")
    return dataclasses.replace(demos, starts_mid_episode=bool(archive.get("starts_mid_episode", False)), **totals)


def _read_stable_baselines(archive: Mapping[str, np.ndarray]) -> Demos:
    """Whole episodes, without their last observations. Discrete actions are a column of width 1."""
    action, last = archive["actions"], np.append(archive["episode_starts"][1:], True)
    if action.dtype.kind in "iu" and action.shape[1:] == (1,):
        action = action[:, 0]
    return Demos.from_arrays(archive["obs"], action, reward=archive.get("rewards"), terminated=last)


def _read_imitation(archive: Mapping[str, np.ndarray]) -> Demos:
    """Episodes end to end. `indices` splits the actions; each episode has one more observation than it has steps."""
    obs, action = archive["obs"], archive["acts"]
    lengths = np.diff([0, *archive["indices"], len(action)])
    if (lengths < 1).any():
        raise InputError(f"indices gives episode {np.argmax(lengths < 1)} no steps.")
    if len(obs) != len(action) + len(lengths):
        raise InputError(
            f"It has {len(obs)} observations, but {len(lengths)} episodes with {len(action)} steps need "
            f"{len(action) + len(lengths)}: every episode must include its last observation, "
            f"and the count runs out in episode {len(lengths) - 1}."
        )
    episode = np.repeat(np.arange(len(lengths)), lengths)
    rows = np.arange(len(action)) + episode
    last = np.append(np.diff(episode) != 0, True)
    terminal = archive["terminal"][episode].astype(bool) if "terminal" in archive else last
    return Demos.from_arrays(
        obs[rows], action, obs[rows + 1], archive.get("rews"), last & terminal, last & ~terminal, episode=episode
    )
