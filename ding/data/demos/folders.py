"""Which files a path stands for. A folder is read whole, or refused."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ding.core.errors import InputError
from ding.data.demos import containers
from ding.data.demos.names import Names, listed
from ding.data.demos.writers import EARLIER
from ding.utils.files import existing_file, user_path
from ding.utils.log import logger

_IN_A_FOLDER = ("data/main_data.hdf5", "main_data.hdf5", "expert_data.pkl")
_NOT_STEPS = re.compile(
    r"\..*|meta|videos|images|cache-.*\.arrow"
    r"|(([\w.-]*[_.-])?meta|\w*metadata|dataset_info|dataset_dict|info|state|\w*config)\.json"
    r"|(result|episodes_data|learning_returns|learning_rewards|checkpoint_returns|suboptimal_data)\.pkl"  # of a run
)
_MAY_HOLD_STEPS = {
    *containers.SUFFIXES,
    *containers.COMPRESSED,
    *(
        ".zip",
        ".tar",
        ".tgz",
        ".zst",
        ".lz4",
        ".7z",
        ".z",
        ".p",
        ".dat",
        ".data",
        ".bin",
        ".hdf",
        ".mat",
        ".xls",
        ".xlsx",
    ),
    *(".tfrecord", ".safetensors", ".msgpack"),
}
_COMPANIONS = {".md5", ".sha256", ".crc", ".lock", ".dvc", ".bak", ".txt", ".md", ".png", ".mp4"}  # as in steps.npz.md5


def files_in(given: Any, names: Names) -> list[Path]:
    """The files of a folder, sorted by the numbers in their names. A folder that is one dataset counts as one file."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"Demonstrations must be a path, a Demos or a list of these, not {given!r:.60}.")
    if not (path := user_path(given)).is_dir():
        return [existing_file(path)]
    if (known := next((path / name for name in _IN_A_FOLDER if (path / name).is_file()), None)) is not None:
        if others := [file.name for file in _entries(known.parent) if known.suffix in file.suffixes and file != known]:
            raise InputError(
                f"{known.parent} holds {known.name}, which would be read alone, and also {listed(others)}. "
                "Give the path of that file, or a list of all those to read."
            )
        return [known]
    found = list(_walk(path, names))
    readable = [file for file in found if file.is_dir() or containers.is_readable(file)]
    if not readable:
        raise InputError(f"{path} holds no file that ends in any of {', '.join(containers.SUFFIXES)}.")
    if rest := sorted(str(file.relative_to(path)) for file in set(found) - set(readable)):
        raise InputError(
            f"{path} also holds {listed(rest)}, which may hold steps, and would not be read. Unpack, rename or move "
            "those, or give a list of the files to read."
        )
    return readable


def _entries(folder: Path) -> list[Path]:
    entries = [one for one in folder.iterdir() if not (_NOT_STEPS.fullmatch(one.name) or EARLIER.fullmatch(one.name))]
    return sorted(entries, key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name))


def _walk(folder: Path, names: Names) -> Iterator[Path]:
    if containers.is_one_table(folder, names):
        yield folder
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _walk(entry, names)
        elif _MAY_HOLD_STEPS & {*map(str.lower, entry.suffixes)} and entry.suffix.lower() not in _COMPANIONS:
            yield entry
        else:
            logger.info("%s is passed over, since its name is not that of a file of steps.", entry)
