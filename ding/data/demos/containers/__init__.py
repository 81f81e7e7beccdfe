"""Opens each kind of file through its own library. The kind is told from the content."""

import bz2
import gzip
import lzma
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ding.core.errors import InputError
from ding.data.demos.containers import arrays, arrow, delimited, json_values, lerobot, pickles, zarr_stores
from ding.data.demos.names import Names
from ding.data.demos.tables import Picked, pick
from ding.data.demos.trees import Lazy
from ding.utils.memory import require_room, require_room_to_unpack
from ding.utils.text import open_text

SUFFIXES = (
    *(".npz", ".npy", ".h5", ".hdf5", ".pkl", ".pickle", ".joblib", ".pt", ".pth"),
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".arrow", ".feather"),
)
"""Of the files that are read in a folder."""

COMPRESSED = (".gz", ".bz2", ".xz")
_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}

# An object, perhaps below a comment that will be refused; a list of lists or objects; or a list on each line.
_JSON = re.compile(r'\s*((//|#|```).*\s*)?\{\s*"|\s*\[\s*[\[{]|\s*\[.*\]\s*\[')


def is_readable(file: Path) -> bool:
    """Whether the file's name is that of a format that can be read."""
    return _unpacked_name(file).suffix.lower() in SUFFIXES or file.name.lower().endswith(".zarr.zip")


def is_one_table(folder: Path, names: Names) -> bool:
    """Whether the folder is one dataset, as Minari, LeRobot or zarr write it, or has an `.npy` for each column."""
    if arrow.is_minari(folder) or lerobot.is_dataset(folder) or zarr_stores.is_store(folder):
        return True
    stems = [file.stem for file in _npy_files(folder)]
    return len(stems) > 1 and names.has_obs(stems) and not _is_by_position(names)


@contextmanager
def columns_in(path: Path, names: Names, trust_pickle: bool) -> Iterator[Picked]:
    """Other columns can be read for as long as the block runs."""
    with ExitStack() as stack:
        path = path if path.is_dir() else _unpacked(path, stack)
        tree = (_tree_of_folder if path.is_dir() else _tree_of_file)(path, names, trust_pickle, stack)
        yield delimited.read(path, names) if tree is delimited else pick(tree, names)


def _unpacked_name(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in COMPRESSED else file


def _unpacked(file: Path, stack: ExitStack) -> Path:
    """A temporary copy, if it is compressed."""
    with file.open("rb") as stream:
        magic = stream.read(8)
    if (unpack := next((opener for mark, opener in _UNPACKERS.items() if re.match(mark, magic)), None)) is None:
        return file
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), _unpacked_name(file).name)
    with unpack(file) as packed, copy.open("wb") as stream:
        while block := packed.read(2**24):
            require_room(2 * (stream.tell() + len(block)), "Unpacked and checked, it")
            stream.write(block)
    return copy


def _tree_of_folder(folder: Path, names: Names, trusted: bool, stack: ExitStack) -> Any:
    if zarr_stores.is_store(folder):
        return zarr_stores.read(folder, names, stack)
    if lerobot.is_dataset(folder):
        return lerobot.read(folder, names)
    if arrow.is_minari(folder):
        return arrow.read_minari(folder)
    files = {file.stem: file for file in _npy_files(folder)}
    return Lazy(files, lambda stem: arrays.read_npy(files[stem], trusted))


def _tree_of_file(file: Path, names: Names, trusted: bool, stack: ExitStack) -> Any:
    with file.open("rb") as stream:
        magic = stream.read(512)
    if not magic:
        raise InputError("It is empty.")
    if magic.startswith((b"PK\3\4", b"PK\5\6")):
        archive = stack.enter_context(zipfile.ZipFile(file))
        if (inside := zarr_stores.root_in_zip(archive.namelist())) is not None:
            return zarr_stores.read(file, names, stack, inside)
        require_room_to_unpack(archive, "Unpacked and checked, it", copies=2)
        is_torch = any(name.endswith("/data.pkl") for name in archive.namelist())
        return pickles.read_torch(file, trusted) if is_torch else arrays.read_npz(archive, trusted)
    if magic.startswith(b"\x93NUMPY"):
        return arrays.read_npy(file, trusted)
    if magic.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        return arrow.read(file, stack)
    if pickles.is_deflated(magic):
        return pickles.read_joblib(file, trusted)
    if re.match(rb"\x80[\2-\5]|\([ld]p\d|[\]}]q\0", magic):  # protocols 2 and up, 0 and 1
        return pickles.read(file, trusted)
    if re.match(rb"\x1f\x8b|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18", magic):
        raise InputError("It is compressed. Unpack it first.")
    if magic.startswith(b"\x89HDF") or (file.suffix.lower() in (".h5", ".hdf5") and b"\0" * 4 in magic):
        return arrays.read_hdf5(file, stack)
    with open_text(file) as text:
        is_json = file.suffix.lower() not in (".csv", ".tsv") and _JSON.match(text.read(2**16))
    return json_values.read(file) if is_json else delimited


def _npy_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.npy"))


def _is_by_position(names: Names) -> bool:
    return any(isinstance(item, int) for item in names.given.get("obs", ()))
