"""Writes demonstrations as `.npz`, HDF5, a table, or DI-engine's pickled list of dicts."""

import copyreg
import filecmp
import io
import itertools
import pickle
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
import torch

from ding.core.errors import InputError
from ding.utils.extras import import_extra
from ding.utils.files import PathLike, atomic_write, require_writable, user_path
from ding.utils.log import logger

FORMAT_VERSION = 1
COLUMNS = ("obs", "action", "next_obs", "reward", "terminated", "truncated", "episode")
MASKS = ("action_mask", "next_action_mask")
UNKNOWNS = ("unknown_next_obs", "unknown_end")
OPTIONAL = (*MASKS, "is_success", *UNKNOWNS)  # further columns, of bools
BY_AGENT = "agent_rewards"  # a further column of a team's
OF_SUBSAMPLES = ("full_lengths", "full_returns")  # one value an episode
EARLIER = re.compile(r".*\.earlier-\d+(\.[^.]*)?")
"""The name of a file that was set aside."""

_HDF5, _TABLES, _PICKLES = (".h5", ".hdf5"), (".csv", ".tsv", ".parquet"), (".pkl", ".pickle")
_OTHER_FORMATS = re.compile(
    r"\.(arrow|feather|(nd)?jsonl?|npy|pth?|safetensors|joblib|mat|xls[xmb]?|ods|txt|ya?ml|xml|html|db|sqlite3?|zarr"
    r"|tfrecords?|msgpack|onnx|mp4|gif|zip|tar|t?gz|bz2|xz|zst|lz4|7z)"
)


class Recorded(Protocol):
    """A `Demos`, whose `save` calls this module: its fields, as attributes."""

    def __getattribute__(self, name: str, /) -> Any: ...


@contextmanager
def write_keeping_earlier(file: Path) -> Iterator[BinaryIO]:
    """As `atomic_write`, but a file with other content is kept beside it, as `expert.earlier-1.pkl` and so on."""
    with atomic_write(file) as stream:
        yield stream
        stream.flush()
        filecmp.clear_cache()  # it goes by times of change, which are coarse
        if file.is_file() and not filecmp.cmp(file, stream.name, shallow=False):
            names = (file.with_stem(f"{file.stem}.earlier-{number}") for number in itertools.count(1))
            kept = next(name for name in names if not name.exists() or filecmp.cmp(file, name, shallow=False))
            with file.open("rb") as earlier, atomic_write(kept) as copy:
                shutil.copyfileobj(earlier, copy)
            logger.warning("%s held other data, which is kept as %s.", file, kept)


def save_demos(
    demos: Recorded,
    path: PathLike,
    by_episode: bool = False,
    as_hdf5: bool = False,
    as_pickle: bool = False,
    keep_earlier: bool = True,
) -> None:
    """`by_episode` writes a `.pkl` as a list of episodes. With `as_pickle`, an unknown suffix means a pickle."""
    file = user_path(path)
    require_savable(file, all(part.ndim <= 2 and not part.dtype.names for part in (demos.obs, demos.action)), as_hdf5)
    suffix = ".hdf5" if as_hdf5 else file.suffix.lower()
    if suffix not in (".npz", *_HDF5, *_TABLES, *_PICKLES):
        suffix = ".pkl" if as_pickle else ".npz"
    if demos.full_lengths is not None and suffix != ".npz":
        raise InputError(f"{file} could not say that these demonstrations are a subsample. Save them as .npz.")
    with (write_keeping_earlier if keep_earlier else atomic_write)(file) as stream:
        if suffix in _HDF5:
            _write_hdf5(demos, stream)
        elif suffix in _TABLES:
            _write_table(demos, stream, suffix)
        elif suffix in _PICKLES:
            _write_pickle(demos, stream, by_episode)
        else:
            _write_npz(demos, stream)


def require_savable(file: Path, is_flat: bool, as_hdf5: bool = False) -> None:
    """Fail now, before steps are recorded that could not be saved. `is_flat` says that they are plain vectors."""
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the name of the file to write.")
    require_writable(file)
    if _OTHER_FORMATS.fullmatch(suffix := file.suffix.lower()):
        raise InputError(
            f"{file} cannot be written: demonstrations are saved as .npz, .csv, .tsv, .parquet, .hdf5 or .pkl, and "
            f"not as {suffix}. Change the name's ending."
        )
    if as_hdf5 and suffix in (".npz", *_TABLES):
        raise InputError(f"{file} is not the name of an HDF5 file, which policy.collect.data_type asks for.")
    if as_hdf5 or suffix in _HDF5:
        import_extra("h5py", "hdf5", "HDF5")
    elif suffix in _TABLES and not is_flat:
        raise InputError(f"{file} would be a table, which cannot hold images, Dicts or Tuples. Save them as .npz.")
    elif suffix == ".parquet":
        import_extra("pyarrow", "arrow", "Parquet")


def columns_of(demos: Recorded) -> dict[str, Any]:
    """The columns that the demonstrations have, each with one row a step."""
    return {name: column for name in (*COLUMNS, *OPTIONAL, BY_AGENT) if (column := getattr(demos, name)) is not None}


def _with_start(demos: Recorded) -> dict[str, np.ndarray]:
    """The columns, with `starts_mid_episode` as one more, for formats that can hold only columns."""
    return columns_of(demos) | ({"starts_mid_episode": demos.episode == 0} if demos.starts_mid_episode else {})


def _write_npz(demos: Recorded, stream: BinaryIO) -> None:
    totals = {name: values for name in OF_SUBSAMPLES if (values := getattr(demos, name)) is not None}
    arrays = columns_of(demos) | totals
    np.savez(stream, format_version=FORMAT_VERSION, starts_mid_episode=demos.starts_mid_episode, **arrays)


def _write_table(demos: Recorded, stream: BinaryIO, suffix: str) -> None:
    import pandas

    table: dict[str, np.ndarray] = {}
    for name, column in _with_start(demos).items():
        column = column.astype(np.int8) if column.dtype == bool and suffix != ".parquet" else column
        table |= (
            {name: column} if column.ndim == 1 else {f"{name}_{place}": part for place, part in enumerate(column.T)}
        )
    frame = pandas.DataFrame(table, copy=False).assign(format_version=FORMAT_VERSION)
    if suffix == ".parquet":
        frame.to_parquet(stream, index=False, write_page_checksum=True)
    else:
        frame.to_csv(stream, sep="\t" if suffix == ".tsv" else ",", index=False)


def _write_hdf5(demos: Recorded, stream: BinaryIO) -> None:
    """DI-engine's columns, and ours beside them."""
    content = io.BytesIO()
    with import_extra("h5py", "hdf5", "HDF5").File(content, "w") as root:
        root.attrs["format_version"], root["done"] = FORMAT_VERSION, demos.terminated | demos.truncated
        root.update(_with_start(demos))
    stream.write(content.getbuffer())


def _write_pickle(demos: Recorded, stream: BinaryIO, by_episode: bool) -> None:
    episodes = as_episodes(demos)
    dump_steps(episodes if by_episode else [step for steps in episodes for step in steps], stream)


def dump_steps(content: Any, stream: BinaryIO) -> None:
    """Each tensor is pickled as `torch.from_numpy` of an array. Its own pickle would take ten times as long."""
    pickler = pickle.Pickler(stream, protocol=4)
    pickler.dispatch_table = copyreg.dispatch_table | {
        torch.Tensor: lambda tensor: (torch.from_numpy, (tensor.numpy(),))
    }
    pickler.dump(content)


def as_episodes(demos: Recorded) -> list[list[dict[str, Any]]]:
    columns = _with_start(demos) | {"done": demos.terminated | demos.truncated}
    if demos.reward is not None:
        columns["reward"] = demos.reward.astype(np.float32)
    tensors = {"obs", "action", "next_obs", "reward", BY_AGENT, *MASKS}
    episodes: list[list[dict[str, Any]]] = [[] for _ in range(demos.episode[-1] + 1)]
    for row, episode in enumerate(demos.episode):
        episodes[episode].append(
            {name: _tensors(column[row]) if name in tensors else column[row].item() for name, column in columns.items()}
        )
    return episodes


def _tensors(value: Any) -> Any:
    """Each tensor gets memory of its own, since pickling a view writes all of its storage."""
    if value.dtype.names:
        return {name: _tensors(value[name]) for name in value.dtype.names}
    return torch.from_numpy(np.array(value, ndmin=1))
