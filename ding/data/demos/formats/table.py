"""CSV files with a header, as people and spreadsheets write them."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.base import Demos
from ding.data.demos.formats.episodes import no_actions
from ding.utils.files import decoded
from ding.utils.log import logger

_VECTORS = {
    **dict.fromkeys(["obs", "observation"], "obs"),
    **dict.fromkeys(["nextobs", "nextobservation"], "next_obs"),
    **dict.fromkeys(["action", "act"], "action"),
}
_SCALARS = {
    "reward": "reward",
    **dict.fromkeys(["episode", "episodeid"], "episode"),
    **dict.fromkeys(["terminated", "terminal", "done"], "terminated"),
    **dict.fromkeys(["truncated", "timeout"], "truncated"),
}
_FLAGS = {
    **dict.fromkeys(["true", "yes", "y", "t", "wahr", "vrai", "verdadero"], 1.0),
    **dict.fromkeys(["false", "no", "n", "f", "falsch", "faux", "falso", ""], 0.0),
}
Row = tuple[int, list[str]]  # with its line number


def read(file: Path) -> tuple[str, Demos]:
    header, rows = _parse(decoded(file.read_bytes()))
    if not rows:
        raise InputError("It has a header, but no steps.")
    positions = _positions(header)
    number = _number_reader(
        rows, [column for name, found in positions.items() if name != "episode" for column in found]
    )

    def cells(column: int, convert: Callable[[str], float]) -> list[float]:
        values = []
        for line, row in rows:
            try:
                values.append(convert(row[column]))
            except ValueError:
                raise InputError(f"Line {line}: {header[column]} is {row[column]!r}, which is not a number.") from None
        return values

    def flag(text: str) -> float:
        return _FLAGS[text.lower()] if text.lower() in _FLAGS else number(text)

    columns: dict[str, Any] = {"action": no_actions(len(rows))}
    for name, found in positions.items():
        if name != "episode":
            convert = flag if name in ("terminated", "truncated") else number
            columns[name] = np.array([cells(column, convert) for column in found]).T
    for name in columns.keys() & {"terminated", "truncated"}:
        columns[name] = columns[name].any(1)  # `done` may stand beside `terminated`
    if "truncated" in columns and [_key(header[column]) for column in positions.get("terminated", [])] != [
        "terminated"
    ]:
        columns["terminated"] = columns.get("terminated", False) & ~columns["truncated"]
    if "episode" in positions:
        columns["episode"] = _episodes([row[positions["episode"][0]] for _, row in rows])
    return "CSV", Demos.from_arrays(**columns)


def _key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())


def _meaning(title: str) -> tuple[str, int] | None:
    """A column's name, and its place in that vector."""
    match = re.fullmatch(r"([a-z]+)(\d*)", _key(title))
    if match and match[1] in _VECTORS:
        return _VECTORS[match[1]], int(match[2] or 0)
    return (_SCALARS[_key(title)], 0) if _key(title) in _SCALARS else None


def _parse(text: str) -> tuple[list[str], list[Row]]:
    """The header, and the rows below it that are not blank. Title lines are passed over."""
    lines = text.splitlines()
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            header = [
                title.strip() for title in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            meanings = [meaning[0] for meaning in map(_meaning, header) if meaning]
            if "obs" not in meanings or len(meanings) < 2:
                continue
            reader = csv.reader(io.StringIO("\n".join(lines[start + 1 :])), delimiter=delimiter, skipinitialspace=True)
            numbered = [(start + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
            rows = [(number, row) for number, row in numbered if any(row) and row != header]
            width = max(index for index, title in enumerate(header) if title) + 1
            for number, row in rows:
                if len(row) < width or any(row[len(header) :]):
                    raise InputError(f"Line {number} has {len(row)} cells, but the header has {width}.")
            return header, rows
    raise InputError("It is not an .npz, a pickle or HDF5, nor a CSV with a header such as obs_0,obs_1,action_0.")


def _positions(header: list[str]) -> dict[str, list[int]]:
    """For each of our columns, the file's columns that make it up, in order."""
    found: dict[str, list[tuple[int, int]]] = {}
    for column, title in enumerate(header):
        if meaning := _meaning(title):
            found.setdefault(meaning[0], []).append((meaning[1], column))
    if unknown := [title for title in header if title and not _meaning(title)]:
        logger.info("These columns are not read: %s.", ", ".join(unknown))
    for name, places in found.items():
        numbers = sorted(number for number, _ in places)
        if name != "terminated" and numbers not in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
            raise InputError(f"The {name} columns are numbered {numbers}: one is missing or stands twice.")
    return {name: [column for _, column in sorted(places)] for name, places in found.items()}


def _number_reader(rows: list[Row], columns: list[int]) -> Callable[[str], float]:
    """A comma is the decimal mark where no number in the file has a point. Beside points, it must group thousands."""
    decimal_comma = not any("." in row[column] for _, row in rows for column in columns)

    def number(text: str) -> float:
        text = text.replace("\N{MINUS SIGN}", "-").removeprefix("'")
        if decimal_comma:
            text = text.replace(",", ".")
        elif re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+\.\d*", text):
            text = text.replace(",", "")
        if not np.isfinite(value := float(text)):
            raise ValueError
        return value

    return number


def _episodes(labels: list[str]) -> np.ndarray:
    """Any text names an episode. A blank cell repeats the one above, as merged cells do."""
    known: dict[str, int] = {}
    numbers, current = [], ""
    for label in labels:
        current = label or current
        numbers.append(known.setdefault(current, len(known)))
    return np.array(numbers)
