"""NumPy's files, and HDF5."""

import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.containers import pickles
from ding.data.demos.trees import Lazy
from ding.utils.extras import import_extra
from ding.utils.memory import require_room


def read_npz(archive: zipfile.ZipFile, trusted: bool) -> Any:
    members = {name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
    if not members:
        raise InputError("It is a zip file, but not an .npz, zarr's or torch's. Unpack it, or save a workbook as CSV.")

    def read(name: str) -> np.ndarray:
        with archive.open(members[name]) as stream:
            return _array(stream, trusted)

    if all(name.startswith("arr_") for name in members):  # saved without names
        return read("arr_0") if len(members) == 1 else tuple(map(read, members))
    return Lazy(members, read)


def read_npy(file: Path, trusted: bool) -> Any:
    """The file's array, or a list if several were saved one after another."""
    with file.open("rb") as stream:
        found = [_array(stream, trusted)]
        while stream.peek(1):
            found.append(_array(stream, trusted))
    return found[0] if len(found) == 1 else found


def _array(stream: IO[bytes], trusted: bool) -> np.ndarray:
    start, npy = stream.tell(), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    if read_header(stream)[2].hasobject:
        return pickles.load(stream, trusted)
    stream.seek(start)
    return npy.read_array(stream)


def read_hdf5(file: Path, stack: ExitStack) -> Any:
    root, sizes = stack.enter_context(import_extra("h5py", "hdf5", "HDF5").File(file, "r")), {}

    def read(node: Any) -> Any:
        if not hasattr(node, "shape"):  # Minari names the parts of a Tuple `_index_0` and so on
            names = {name.removeprefix("_index_"): name for name in node}
            return Lazy(names, lambda name: read(node[names[name]]))
        sizes[node.name] = node.nbytes
        if node.nbytes > 2**20:
            require_room(2 * sum(sizes.values()), "Unpacked and checked, it")
        return node[()]

    version = {"format_version": root.attrs["format_version"]} if "format_version" in root.attrs else {}
    tree = read(root)
    return Lazy([*tree, *version], lambda name: version[name] if name in version else tree[name])
