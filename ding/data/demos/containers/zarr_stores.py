"""Zarr stores, in a folder or a zip. Diffusion Policy's layout has a column for each array in `data`."""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.spaces import SMALLEST_IMAGE
from ding.data.demos.frames import Frames
from ding.data.demos.names import HOW_TO_GIVE, Names, listed
from ding.data.demos.tables import Table
from ding.data.demos.trees import Lazy
from ding.utils.extras import import_extra
from ding.utils.memory import require_room

_MARKS = (".zgroup", "zarr.json")  # of formats 2 and 3
_BLOCK = 2**22  # bytes of frames that are read at a time, unless a chunk is larger


def is_store(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in _MARKS)


def root_in_zip(members: Iterable[str]) -> str | None:
    """The folder of a zip that is the store, or None if it holds none."""
    groups = {path.parent for path in map(PurePosixPath, members) if path.name in _MARKS}
    roots = sorted("/".join(group.parts) for group in groups if groups.isdisjoint(group.parents))
    if len(roots) > 1:
        raise InputError(f"It holds several zarr stores: {listed(roots)}. Unpack it, and give those to read.")
    return roots[0] if roots else None


def read(path: Path, names: Names, stack: ExitStack, inside: str = "") -> Any:
    zarr = import_extra("zarr", "zarr", "Reading zarr")
    store = zarr.storage.LocalStore(path, read_only=True) if path.is_dir() else zarr.storage.ZipStore(path, mode="r")
    stack.callback(store.close)
    stack.enter_context(warnings.catch_warnings(action="ignore"))  # of stray files, and of codecs outside the standard
    root, reader = zarr.open_group(store, path=inside, mode="r", use_consolidated=False), _Reader()
    if "meta/episode_ends" not in root or "data" not in root:
        return reader.tree(root)
    try:
        arrays = dict(sorted((title, node) for title, node in root["data"].members(None) if hasattr(node, "shape")))
    except import_extra("numcodecs.errors", "zarr", "Reading zarr").UnknownCodecError as error:
        raise InputError(
            f"Its arrays need a codec that numcodecs lacks ({error}). Register it before loading: for images, install "
            "imagecodecs and call imagecodecs.numcodecs.register_codecs()."
        ) from None
    ends = reader.values(root["meta/episode_ends"]).ravel()
    lengths = np.diff(ends.astype(int), prepend=0)
    if not len(ends) or (lengths <= 0).any():
        raise InputError(f"meta/episode_ends must rise from above 0, but is {ends.tolist()!s:.100}.")
    cameras = [title for title, array in arrays.items() if _is_camera(array)]
    _require_one_meaning(list(arrays), cameras, names)

    def column(title: str) -> Any:
        if (array := arrays[title]).shape[:1] != (ends[-1],):
            raise InputError(f"meta/episode_ends counts {ends[-1]:,} steps, but data/{title} has shape {array.shape}.")
        return reader.frames(array, title) if title in cameras else reader.values(array)

    episode = np.arange(len(ends)).repeat(lengths)
    columns = Lazy([*arrays, "episode"], lambda title: episode if title == "episode" else column(title))
    return Table(columns, is_declared=True, are_named=True, usual_obs=cameras)


def _is_camera(array: Any) -> bool:
    """[step, height, width], perhaps with channels before or after. Without channels, only bytes count."""
    sides = sorted(array.shape[1:])
    has_channels = len(sides) == 3 and sides[0] <= 4
    return (has_channels or (len(sides) == 2 and array.dtype == np.uint8)) and sides[-2] >= SMALLEST_IMAGE


def _require_one_meaning(titles: list[str], cameras: list[str], names: Names) -> None:
    """The layout does not say what the demonstrator saw. A state beside frames may be all of it, or only a part."""
    if "obs" in names.given or not cameras:
        return
    found = names.find(titles)
    taken = {title for own in found.values() for title in own}
    states = found.get("obs") or [title for title in titles if title not in {*taken, *cameras}]
    if states and not set(found.get("obs", ())) & set(cameras):
        both = json.dumps({"obs": [*cameras, *states]})
        raise InputError(
            f"It holds frames ({listed(cameras)}) and also {listed(states)}, and does not say which are observed. "
            f'Choose, as in columns={{"obs": "{states[0]}"}}, columns={{"obs": "{cameras[0]}"}} or columns={both}.\n'
            f"{HOW_TO_GIVE}"
        )


class _Reader:
    """Reads arrays, and counts their size before it does."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}

    def tree(self, node: Any) -> Any:
        if hasattr(node, "shape"):
            return self.values(node)
        return Lazy(sorted(node), lambda name: self.tree(node[name]))

    def values(self, array: Any) -> np.ndarray:
        self._sizes[array.name] = array.nbytes
        require_room(2 * sum(self._sizes.values()), "Unpacked and checked, it")
        return np.asarray(array[...])

    def frames(self, array: Any, title: str) -> Frames:
        """Diffusion Policy stores some bytes as float32. Other values, such as depths, keep their type."""
        rows, chunk = array.shape[0], array.chunks[0]
        block = chunk * max(_BLOCK * rows // (array.nbytes * chunk), 1)
        is_bytes = array.dtype == np.uint8 or (_are_bytes(some := array[:: rows // 4 + 1]) and some.max() > 1)

        def decode() -> Iterator[tuple[int, np.ndarray]]:
            for start in range(0, rows, block):
                values = array[start : start + block]
                if is_bytes and not _are_bytes(values):
                    raise InputError(f"data/{title} has frames of whole numbers from 0 to 255, and also others.")
                yield from enumerate(values.astype(np.uint8, copy=False) if is_bytes else values, start)

        return Frames(title, array.shape, decode, np.uint8 if is_bytes else array.dtype)


def _are_bytes(values: np.ndarray) -> bool:
    return values.dtype == np.uint8 or bool((values.clip(0, 255).round() == values).all())
