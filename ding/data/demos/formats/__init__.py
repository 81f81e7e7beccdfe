"""Demonstration files. The layout is told from the content; docs/demonstrations.md describes each."""

import zipfile
from pathlib import Path

from ding.core.errors import InputError, describe
from ding.data.demos.base import Demos, summary
from ding.data.demos.formats import hdf5, npz, pickled, table
from ding.utils.files import PathLike, existing_file, user_path
from ding.utils.log import logger
from ding.utils.memory import require_room_to_unpack

_IN_A_FOLDER = ("data/main_data.hdf5", "main_data.hdf5", "expert_data.pkl")


def load_demos(path: PathLike, *, trust_pickle: bool = False, state_only: bool = False) -> Demos:
    """Read a demonstration file, or a Minari dataset's folder. Raises `InputError`, which names the file.

    A pickle that holds more than plain data is refused, unless `trust_pickle` lets it run its code.
    With `state_only`, a file need not hold actions; if it has none, `action` has width 0.
    """
    given = user_path(path)
    file = existing_file(next((given / name for name in _IN_A_FOLDER if (given / name).is_file()), given))
    try:
        layout, demos = _read(file, trust_pickle)
        if not demos.action.size and not state_only:
            raise InputError("It has no action column. To imitate states alone, set state_only.")
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except Exception as error:  # zip, zlib, HDF5 and pickle raise a dozen kinds on a file that was cut or altered
        raise InputError(f"{file} is damaged or cut short ({describe(error)}).") from error
    logger.info("Loaded %s (%s): %s.", file, layout, summary(demos))
    return demos


def _read(file: Path, trust_pickle: bool) -> tuple[str, Demos]:
    with file.open("rb") as stream:
        magic = stream.read(8)
    if not magic:
        raise InputError("It is empty.")
    if magic.startswith(b"PK"):
        with zipfile.ZipFile(file) as archive:
            require_room_to_unpack(archive, "Unpacked and checked, it", copies=2)
        return npz.read(file)
    if magic.startswith(b"\x89HDF"):
        return hdf5.read(file)
    if magic.startswith((b"\x80", b"(l", b"]q")):  # protocols 2 and up, 0 and 1
        return pickled.read(file, trust_pickle)
    return table.read(file)
