"""What a container gives: mappings, lists, arrays and objects, nested in any way. Parts are read when they are used."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ding.core.errors import InputError
from ding.core.observations import as_records
from ding.data.demos.names import Names

_PLAIN = frozenset({dict, list, tuple, str, bytes, bool, int, float, type(None)})
_IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")


class Lazy(Mapping[str, Any]):
    """A mapping that calls `read` for each value that is asked for."""

    def __init__(self, keys: Iterable[Any], read: Callable[[Any], Any]) -> None:
        self._keys, self._read = {str(key): key for key in keys}, read

    def __getitem__(self, name: str) -> Any:
        return self._read(self._keys[name])

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class Inert:
    """Stands in for a class or function that a pickle names. It keeps what it is given, and does nothing else."""

    content: Any

    def __new__(cls, *arguments: Any, **_: Any) -> "Inert":
        made = super().__new__(cls)
        made.content = arguments  # a named tuple has nothing but these
        return made

    def __call__(self, *arguments: Any) -> "Inert":
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        parts = state if isinstance(state, tuple) else (state,)  # slots come apart from the other attributes
        attributes = {name: value for part in parts if isinstance(part, dict) for name, value in part.items()}
        if isinstance(self.content, tuple):
            self.content = attributes

    def __setitem__(self, key: Any, value: Any) -> None:
        self.content = self.content if isinstance(self.content, dict) else {}
        self.content[key] = value

    def append(self, item: Any) -> None:
        self.content = self.content if isinstance(self.content, list) else []
        self.content.append(item)


def opened(node: Any) -> Any:
    """A tensor as an array, a sequence as a list, and an object as the mapping of its attributes."""
    if type(node) in _PLAIN or isinstance(node, np.generic | int):
        return node
    if isinstance(node, np.ndarray):
        return opened(node.tolist()) if node.dtype == object else node
    if isinstance(node, torch.Tensor):
        return (node.float() if node.dtype == torch.bfloat16 else node).numpy(force=True)
    if isinstance(node, Inert):
        return node.content
    if isinstance(node, deque):
        return list(node)
    if isinstance(node, tuple) and Names().has_obs(getattr(node, "_fields", ())):
        return node._asdict()  # type: ignore[attr-defined]
    if isinstance(node, Mapping | list | tuple):
        return node
    if hasattr(node, "columns"):  # a data frame
        return Lazy(node.columns, lambda title: np.asarray(node[title]))
    return np.asarray(node) if hasattr(node, "__array__") else getattr(node, "__dict__", node)


def parts_of(node: Any) -> Mapping[str, Any] | None:
    """The named parts of a mapping or of records. Those of a list of mappings are its columns."""
    node = opened(node)
    if isinstance(node, Mapping):
        return Lazy(node, node.__getitem__)
    if isinstance(node, np.ndarray) and node.dtype.names:
        return Lazy(node.dtype.names, node.__getitem__)
    if not (isinstance(node, list | tuple) and node and isinstance(opened(node[0]), Mapping)):
        return None
    rows = [opened(row) for row in node]
    if not all(isinstance(row, Mapping) for row in rows):
        return None
    return Lazy(dict.fromkeys(key for row in rows for key in row), lambda key: [row.get(key) for row in rows])


def shape_of(node: Any) -> tuple[int, ...]:
    """The shape of a nested value, judged by the first element at each level."""
    node = opened(node)
    if isinstance(node, Mapping):
        return shape_of(next(iter(node.values()), None))
    if isinstance(node, list | tuple):
        return (len(node), *(shape_of(node[0]) if node else ()))
    return getattr(node, "shape", ())


def rows_of(node: Any) -> Sequence[Any]:
    """The items along the first axis. A mapping of columns gives a mapping for each row."""
    node = opened(node)
    if not isinstance(node, Mapping):
        return node
    return [dict(zip(node, row, strict=True)) for row in zip(*map(rows_of, node.values()), strict=True)]


def as_array(node: Any, name: str) -> np.ndarray:
    """A column as an array, or as records. `name` is for messages."""
    first = node[0] if isinstance(node, list | tuple) and node else node
    if isinstance(first, Inert) and not isinstance(first.content, list):
        raise InputError(
            f"{name} holds a {type(first).__name__}, which is not plain data and could run code. "
            "If you trust the file, set trust_pickle."
        )
    node = opened(node)
    if isinstance(node, np.ndarray) and not (node.ndim == 2 and len(node) and _is_image_file(node[0])):
        return node
    if (parts := parts_of(node)) is not None:
        fields = {key: as_array(part, f"{name}.{key}") for key, part in parts.items()}
        if "obs" in name:  # no network reads text, such as MiniGrid's mission
            fields = {key: part for key, part in fields.items() if part.dtype.kind not in "SU"} or fields
        if len({column.shape[:1] for column in fields.values()} - {()}) != 1:
            raise InputError(f"The parts of {name} differ in length.")
        return as_records(fields)
    if not isinstance(node, list | tuple | np.ndarray):
        return np.asarray(node)
    rows = [opened(row) for row in node]
    if rows and _is_image_file(rows[0]):
        return _decoded_images(rows)
    if (missing := next((number for number, row in enumerate(rows) if row is None), None)) is not None:
        raise InputError(f"Row {missing} has no {name}.")
    try:
        return as_records(rows)
    except ValueError:
        odd = next((number for number, row in enumerate(rows) if shape_of(row) != shape_of(rows[0])), None)
        which = "" if odd is None else f": row {odd} has {shape_of(rows[odd])}, and row 0 has {shape_of(rows[0])}"
        raise InputError(f"The rows of {name} differ in shape{which}.") from None


def _is_image_file(row: Any) -> bool:
    if isinstance(row, np.ndarray) and row.dtype == np.uint8 and row.ndim == 1:
        row = row.tobytes()
        return row.startswith(_IMAGE_SIGNATURES) and (b"JFIF" in row[:16] or b"IHDR" in row[:16])
    return isinstance(row, bytes) and row.startswith(_IMAGE_SIGNATURES)


def _decoded_images(files: Sequence[Any]) -> np.ndarray:
    from PIL import Image

    return np.stack([np.asarray(Image.open(io.BytesIO(file), formats=["JPEG", "PNG"])) for file in files])
