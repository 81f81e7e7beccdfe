"""NumPy archives: the native format, and the `imitation` library's."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ding.data.demos import Demos
from ding.utils.errors import InputError
from ding.utils.files import require_known_version

FORMAT_VERSION = 1
_COLUMNS = [field.name for field in fields(Demos)]


def write(demos: Demos, stream: BinaryIO) -> None:
    columns: dict[str, Any] = {name: column for name in _COLUMNS if (column := getattr(demos, name)) is not None}
    np.savez(stream, format_version=FORMAT_VERSION, **columns)


def read(file: Path) -> Demos:
    # Arrays are opened one by one, so imitation's pickled `infos` is never touched.
    with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
        if "format_version" in archive:  # one written by hand has none
            require_known_version(archive["format_version"].item(), FORMAT_VERSION, "It")
        if {"obs", "action"} <= set(archive):
            return Demos.from_arrays(**{name: archive[name] for name in _COLUMNS if name in archive})
        if {"obs", "acts", "indices"} <= set(archive):
            return _read_imitation(archive)
        raise InputError(f"It holds {', '.join(archive) or 'nothing'}, but demonstrations need obs and action.")


def _read_imitation(archive: Mapping[str, np.ndarray]) -> Demos:
    """Episodes end to end. `indices` splits the actions; each episode has one more observation than it has steps."""
    obs, action = archive["obs"], archive["acts"]
    lengths = np.diff([0, *archive["indices"], len(action)])
    if (lengths < 1).any():
        raise InputError(f"indices gives episode {np.argmax(lengths < 1)} no steps.")
    if len(obs) != len(action) + len(lengths):
        raise InputError(
            f"It has {len(obs)} observations, but {len(lengths)} episodes with {len(action)} steps need "
            f"{len(action) + len(lengths)}: every episode must include its last observation."
        )
    episode = np.repeat(np.arange(len(lengths)), lengths)
    rows = np.arange(len(action)) + episode
    last = np.append(np.diff(episode) != 0, True)
    terminal = archive["terminal"][episode].astype(bool) if "terminal" in archive else last
    return Demos.from_arrays(
        obs[rows], action, obs[rows + 1], archive.get("rews"), last & terminal, last & ~terminal, episode=episode
    )
