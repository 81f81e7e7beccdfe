"""Rows of prompts, from JSONL, CSV, Parquet or a Python iterable."""

import itertools
import json
import os
import pkgutil
import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any, NamedTuple

from ding.core.errors import InputError, describe
from ding.llm.model import Prompt
from ding.utils.extras import import_extra
from ding.utils.files import existing_file
from ding.utils.log import logger
from ding.utils.text import DelimitedText, is_total, open_text

MOST_ROWS = 200_000
"""Of an iterable without a length, which may have no end."""

_PROMPT_KEYS = ("prompt", "messages")
Placed = Iterator[tuple[str, Any]]


class Row(NamedTuple):
    place: str  # for messages
    prompt: Prompt
    columns: dict[str, Any]


def read_prompts(given: Any, key: str, column: str | None = None) -> list[Row]:
    """`given` is the value of the config's `key`: a file, an iterable, or a function that returns one."""
    wanted = _PROMPT_KEYS if column is None else (column_name(column),)
    if isinstance(given, str) and re.fullmatch(r"[\w.]+:\w+", given) and not Path(given).exists():
        try:
            given = pkgutil.resolve_name(given)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"{key} is {given!r}, which cannot be imported: {describe(error)}") from error
    if isinstance(given, str | os.PathLike):
        source: object = existing_file(given)
        placed = _from_file(existing_file(given), wanted)
    else:
        source, placed = key, _from_python(given, key)
    if not (rows := [_row(place, content, wanted) for place, content in placed]):
        raise InputError(f"{source} holds no prompts.")
    return rows


def column_name(title: str) -> str:
    """A CSV header's title, as a reward function's argument."""
    return re.sub(r"\W+", "_", title.strip().lower())


def _row(place: str, content: Any, wanted: tuple[str, ...]) -> Row:
    columns = dict(content) if isinstance(content, Mapping) else {wanted[0]: content}
    key = next((name for one in wanted for name in columns if column_name(str(name)) == one), None)
    if key is None:
        raise InputError(
            f"{place} has no {' or '.join(map(repr, wanted))}. It has: {', '.join(map(str, columns))}. "
            "Name the right one in env.prompt_column."
        )
    prompt = columns.pop(key)
    if taken := [name for name in columns if name in ("prompts", "completions") or not isinstance(name, str)]:
        raise InputError(f"{place} has a column {taken[0]!r}, which cannot be passed to a reward function by name.")
    if isinstance(prompt, str) and prompt.strip():
        return Row(place, prompt, columns)
    if isinstance(prompt, list | tuple) and prompt and all(map(_is_message, prompt)):
        return Row(place, [dict(message) for message in prompt], columns)
    raise InputError(f"{place}: a prompt is some text, or messages with a role and a content, not {prompt!r:.80}.")


def _is_message(item: Any) -> bool:
    return isinstance(item, Mapping) and all(isinstance(item.get(name), str) for name in ("role", "content"))


def _from_python(given: Any, key: str) -> Placed:
    items = given() if callable(given) and not isinstance(given, Iterable) else given
    if hasattr(items, "iterrows"):  # to iterate over a pandas frame gives its titles
        items = items.astype(object).where(items.notna(), None).to_dict("records")
    if not isinstance(items, Iterable) or isinstance(items, Mapping | str):
        raise InputError(f"{key} must be a file, or an iterable of prompts or of rows, not {items!r:.80}.")
    rows = list(items if isinstance(items, Sized) else itertools.islice(items, MOST_ROWS + 1))
    if len(rows) > MOST_ROWS and not isinstance(items, Sized):
        raise InputError(
            f"{key} yields more than {MOST_ROWS:,} rows, and may have no end. Give those to use as a list or a file."
        )
    return ((f"{key}, item {index}", item) for index, item in enumerate(rows))


def _from_file(file: Path, wanted: tuple[str, ...]) -> Placed:
    if file.suffix.lower() == ".parquet":
        return _from_parquet(file)
    with open_text(file, sample=-1) as stream:
        text = stream.read()
    if file.suffix.lower() not in (".jsonl", ".json", ".ndjson") and not re.match(r"\s*(\[\s*)?\{", text):
        return _from_table(file, wanted)
    return _from_json(text, file)


def _from_parquet(file: Path) -> Placed:
    parquet = import_extra("pyarrow.parquet", "arrow", "Parquet")
    try:
        rows = parquet.read_table(file).to_pylist()
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as Parquet: {describe(error)}") from None
    return ((f"{file}, row {number}", row) for number, row in enumerate(rows, 1))


def _from_json(text: str, file: Path) -> Placed:
    """One value a line, or one list of them all."""
    whole = _is_one_list(text)
    for number, line in enumerate([text] if whole else text.split("\n"), 1):
        try:
            values = json.loads(line) if whole else [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(f"{file}, line {number + error.lineno - 1} is not JSON: {error.msg}.") from None
        except RecursionError:
            raise InputError(f"{file}, line {number} is nested too deeply to be a prompt.") from None
        if whole and values and all(map(_is_message, values)):  # one conversation
            values = [values]
        for index, value in enumerate(values):
            yield f"{file}, item {index}" if whole else f"{file}, line {number}", value


def _is_one_list(text: str) -> bool:
    """A line of JSONL may be a list of messages, but then the next line begins a value of its own."""
    return text.lstrip().startswith("[") and not re.search(r'\][ \t]*\n\s*[\[{"]', text)


def _from_table(file: Path, wanted: tuple[str, ...]) -> Placed:
    header: list[str] = []

    def is_header(titles: list[str]) -> bool:
        """Only the first line that names the column is, since a prompt below it may hold the same word."""
        if not header and any(column_name(title) in wanted for title in titles):
            header.extend(titles)
        return bool(header) and titles == header

    table = DelimitedText(file, is_header, sample=-1)
    names = [column_name(title) for title in table.titles]
    if not set(names) & set(wanted):
        raise InputError(
            f"{file} is neither JSONL, nor a CSV whose header has a column {wanted[0]!r}. See env.prompt_column."
        )
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{file} names the column {twice[0]!r} twice.")
    try:
        rows = {
            f"{file}, line {line}": {
                name: cell if name in wanted else cell.strip() or None for name, cell in zip(names, cells, strict=True)
            }
            for line, cells in table.text_rows(strict=True)
            if [cell.strip().lstrip("\ufeff") for cell in cells] != table.titles
        }
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if rows and _is_row_of_sums(rows[last := next(reversed(rows))], wanted):
        logger.info("%s is a row of totals, and is left out.", last)
        del rows[last]
    for name in set(names) - set(wanted) if table.delimiter != "," else ():
        _read_decimal_commas(list(rows.values()), name)
    for place, row in rows.items():
        if row.keys() & set(wanted) == {"messages"}:
            try:
                row["messages"] = json.loads(row["messages"] or "")
            except json.JSONDecodeError as error:
                raise InputError(f"{place}: messages is not JSON: {error.msg}.") from None
        yield place, row


def _is_row_of_sums(row: dict[str, Any], wanted: tuple[str, ...]) -> bool:
    """Its label stands in place of the prompt, or before it while the prompt is blank or a count."""
    prompt = next(row[name] for name in wanted if name in row)
    has_label = any(is_total(cell or "") for cell in row.values())
    return is_total(prompt) or (has_label and not prompt.strip(" 0123456789"))


def _read_decimal_commas(rows: list[dict[str, Any]], name: str) -> None:
    """Where the whole column is numbers, and its commas cannot be those of thousands."""
    column = [row[name] or "0" for row in rows]
    has_decimal_comma = any("," in cell and not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in column)
    if has_decimal_comma and all(re.fullmatch(r"[-+]?(\d+|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?", cell) for cell in column):
        for row in rows:
            row[name] = (cell := row[name]) and re.sub(r"[.\s]", "", cell).replace(",", ".")
