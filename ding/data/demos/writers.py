"""Writes demonstrations as `.npz`, HDF5, or DI-engine's pickled list of dicts."""

import io
import pickle
from typing import Any, BinaryIO, Protocol

import numpy as np
import torch

from ding.core.errors import InputError
from ding.utils.files import PathLike, atomic_write, user_path

FORMAT_VERSION = 1
COLUMNS = ("obs", "action", "next_obs", "reward", "terminated", "truncated", "episode")
OF_SUBSAMPLES = ("full_lengths", "full_returns")  # one value an episode


class Recorded(Protocol):
    """A `Demos`, whose `save` calls this module: its fields, as attributes."""

    def __getattribute__(self, name: str, /) -> Any: ...


def save_demos(demos: Recorded, path: PathLike, by_episode: bool = False, as_hdf5: bool = False) -> None:
    """`by_episode` makes a `.pkl` a list of episodes, as DI-engine's episodic collector does."""
    file = user_path(path)
    if demos.full_lengths is not None and (as_hdf5 or file.suffix.lower() in (".h5", ".hdf5", ".pkl")):
        raise InputError(f"{file} could not say that these demonstrations are a subsample. Save them as .npz.")
    with atomic_write(file) as stream:
        if as_hdf5 or file.suffix.lower() in (".h5", ".hdf5"):
            _write_hdf5(demos, stream)
        elif file.suffix.lower() == ".pkl":
            _write_pickle(demos, stream, by_episode)
        else:
            _write_npz(demos, stream)


def _write_npz(demos: Recorded, stream: BinaryIO) -> None:
    names = (*COLUMNS, *OF_SUBSAMPLES)
    columns: dict[str, Any] = {name: column for name in names if (column := getattr(demos, name)) is not None}
    np.savez(stream, format_version=FORMAT_VERSION, starts_mid_episode=demos.starts_mid_episode, **columns)


def import_h5py() -> Any:
    try:
        import h5py
    except ImportError:
        raise InputError("HDF5 needs h5py: install ding-rl with its 'hdf5' extra.") from None
    return h5py


def _write_hdf5(demos: Recorded, stream: BinaryIO) -> None:
    """DI-engine's columns, and ours beside them."""
    content = io.BytesIO()
    with import_h5py().File(content, "w") as root:
        root.attrs["format_version"], root["done"] = FORMAT_VERSION, demos.terminated | demos.truncated
        root.update({name: column for name in COLUMNS if (column := getattr(demos, name)) is not None})
    stream.write(content.getbuffer())


def _write_pickle(demos: Recorded, stream: BinaryIO, by_episode: bool) -> None:
    episodes = as_episodes(demos)
    pickle.dump(episodes if by_episode else [step for steps in episodes for step in steps], stream, protocol=4)


def as_episodes(demos: Recorded) -> list[list[dict[str, Any]]]:
    columns = {"obs": demos.obs, "next_obs": demos.next_obs, "action": demos.action}
    if demos.reward is not None:
        columns["reward"] = demos.reward.astype(np.float32)
    episodes: list[list[dict[str, Any]]] = [[] for _ in range(demos.episode[-1] + 1)]
    for row, episode in enumerate(demos.episode):
        step = {name: _tensors(column[row]) for name, column in columns.items()}
        terminated, truncated = bool(demos.terminated[row]), bool(demos.truncated[row])
        ours = {"terminated": terminated, "truncated": truncated, "episode": int(episode)}
        episodes[episode].append({**step, "done": terminated or truncated, **ours})
    return episodes


def _tensors(value: Any) -> Any:
    """Each tensor gets memory of its own, since pickling a view writes all of its storage."""
    if value.dtype.names:
        return {name: _tensors(value[name]) for name in value.dtype.names}
    return torch.from_numpy(np.array(value, ndmin=1))
