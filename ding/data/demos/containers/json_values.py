"""JSON: one value, or one a line."""

import base64
import io
import json
import re
from pathlib import Path
from typing import Any

from ding.core.errors import InputError
from ding.data.demos.containers import pickles
from ding.utils.extras import import_extra
from ding.utils.text import open_text

_LZ4_IN_BASE64 = "BCJNG"
_NOT_BLANK = re.compile(r"\S")


def read(file: Path) -> Any:
    """The file's value, or a list if several follow one another."""
    with open_text(file, sample=-1) as stream:
        text = stream.read()
    decoder, values, end = json.JSONDecoder(object_hook=lambda row: _without_index(_unpacked(row))), [], 0
    while start := _NOT_BLANK.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(f"Line {error.lineno} is not JSON: {error.msg}.") from None
        values.append(value)
    return values[0] if len(values) == 1 else values


def _unpacked(row: dict[str, Any]) -> dict[str, Any]:
    """RLlib writes observations as pickles, compressed by LZ4."""
    for name in ("obs", "new_obs"):
        if isinstance(text := row.get(name), str) and text.startswith(_LZ4_IN_BASE64):
            arrow = import_extra("pyarrow", "arrow", "RLlib's compressed JSON")
            content = arrow.input_stream(arrow.py_buffer(base64.b64decode(text)), compression="lz4").read()
            row[name] = pickles.load(io.BytesIO(content), trusted=False)
    return row


def _without_index(row: dict[str, Any]) -> Any:
    """pandas writes a list as an object whose keys count from 0, or a table's titles apart from its rows."""
    if row.keys() == {"columns", "index", "data"}:
        return [dict(zip(map(str, row["columns"]), values, strict=True)) for values in row["data"]]
    return list(row.values()) if row and all(key == str(place) for place, key in enumerate(row)) else row
