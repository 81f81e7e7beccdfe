"""Parquet and Arrow files, and Minari's folders of them."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.trees import Lazy, as_array
from ding.utils.extras import import_extra


def read(file: Path, stack: ExitStack) -> Lazy:
    arrow = import_extra("pyarrow", "arrow", "Reading Parquet and Arrow")
    stream = stack.enter_context(arrow.OSFile(str(file)))
    magic = stream.read(4)
    stream.seek(0)
    if magic == b"PAR1":
        parquet = import_extra("pyarrow.parquet", "arrow", "Parquet").ParquetFile(
            stream, page_checksum_verification=True
        )
        return Lazy(parquet.schema_arrow.names, lambda title: _values(parquet.read([title])[title], title))
    table = (arrow.ipc.open_file if magic == b"ARRO" else arrow.ipc.open_stream)(stream).read_all()
    table.validate(full=True)
    return Lazy(table.column_names, lambda title: _values(table[title], title))


def _values(column: Any, title: str) -> Any:
    """Lists of one length become an axis of an array, and structs become dicts of columns."""
    from pyarrow import compute, types

    column = column.combine_chunks() if hasattr(column, "chunks") else column
    column = getattr(column, "storage", column)  # of a tensor type
    if column.null_count:
        return column.to_pylist()
    if types.is_struct(column.type):
        return {field.name: _values(part, title) for field, part in zip(column.type, column.flatten(), strict=True)}
    if not hasattr(column.type, "value_field"):
        return column.to_numpy(zero_copy_only=False, writable=True)
    return _split(_values(column.flatten(), title), compute.list_value_length(column).to_numpy())


def _split(values: Any, lengths: np.ndarray) -> Any:
    if isinstance(values, dict):
        return {name: _split(part, lengths) for name, part in values.items()}
    if isinstance(values, np.ndarray) and len(lengths) and (lengths == lengths[0]).all():
        return values.reshape(len(lengths), lengths[0], *values.shape[1:])
    return [values[end - length : end] for length, end in zip(lengths, lengths.cumsum(), strict=True)]


def is_minari(folder: Path) -> bool:
    return (folder / "metadata.json").is_file() and any(folder.glob("[0-9]*/part-0.*"))


def read_minari(folder: Path) -> dict[str, Any]:
    """A file for each episode. Its last row holds only the last observation, and its arrays are flattened."""
    metadata = json.loads((folder / "metadata.json").read_bytes())
    spaces = {f"{name}s": json.loads(metadata[f"{name}_space"]) for name in ("observation", "action")}
    episodes: dict[str, Any] = {}
    for file in folder.glob("[0-9]*/part-*"):
        if (label := f"episode_{file.parent.name}") in episodes:
            raise InputError(f"Episode {file.parent.name} is in several files.")
        with ExitStack() as stack:
            table = read(file, stack)
            columns = {name: _shaped(table[name], space, name) for name, space in spaces.items()}
            columns |= {name: table[name] for name in ("rewards", "terminations", "truncations")}
        arrays = {name: as_array(column, name) for name, column in columns.items()}
        episodes[label] = {name: rows if name == "observations" else rows[:-1] for name, rows in arrays.items()}
    return episodes


def _shaped(values: Any, space: dict[str, Any], name: str) -> Any:
    if parts := space.get("subspaces"):
        pairs = parts.items() if isinstance(parts, dict) else enumerate(parts)
        return {str(key): _shaped(values[str(key)], part, name) for key, part in pairs}
    column = as_array(values, name)
    return column.reshape(len(column), *space.get("shape", () if space["type"] == "Discrete" else (-1,)))
