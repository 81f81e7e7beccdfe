"""Text files as editors and spreadsheets save them: JSON lines, and tables below any title lines."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

from ding.core.errors import InputError

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_CHUNK_CELLS = 500_000


def open_text(file: Path, sample: int = 2**16) -> TextIO:
    """In the encoding of its byte-order mark, or else UTF-8, or else Windows-1252. That is judged by `sample` bytes."""
    from bs4 import UnicodeDammit

    with file.open("rb") as stream:
        start = stream.read(sample)
    whole_characters = start.rstrip(bytes(range(128, 256))) if len(start) == sample else start
    encoding = UnicodeDammit(whole_characters, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"
    return file.open(encoding=re.sub("(?<=utf-8)$", "-sig", re.sub("[lb]e$", "", encoding)), errors="replace")


def json_values(file: Path, **options: Any) -> Iterator[tuple[int, Any]]:
    """The values that follow one another in the file, each with the line that it starts on."""
    with open_text(file, sample=-1) as stream:
        text = stream.read()
    decoder, blank, place, line = json.JSONDecoder(**options), re.compile(r"\s*"), 0, 1
    while (start := blank.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", place, start)
        value, place = decoder.raw_decode(text, start)
        yield line, value
        line += text.count("\n", start, place)


class DelimitedText:
    """Its header is the first line for which `is_header` holds, or else the first that is as wide as the rows.

    If that line is all numbers there is no header, and the titles are the positions "0", "1" and so on.
    """

    def __init__(self, file: Path, is_header: Callable[[list[str]], bool]) -> None:
        self._file = file
        with open_text(file) as stream:
            lines = [line.replace("\0", "") for line in itertools.islice(stream, _MOST_TITLE_LINES + 10)]
        rows = {mark: [_cells(line, mark) for line in lines] for mark in _DELIMITERS}
        places = itertools.product(range(min(len(lines), _MOST_TITLE_LINES)), _DELIMITERS)
        start, self.delimiter = next(((at, mark) for at, mark in places if is_header(rows[mark][at])), None) or _widest(
            rows
        )
        self._header = rows[self.delimiter][start]
        self._width = max(map(len, rows[self.delimiter][start:])) + 1
        has_header = not all(re.fullmatch(r"[-+.,\deE]*|true|false", cell.lower()) for cell in self._header)
        has_header |= self._header in (
            [*map(str, range(len(self._header)))],
            ["", *map(str, range(len(self._header) - 1))],
        )
        self._first_line = start + has_header
        self._filled = max((place for place, cell in enumerate(self._header) if cell), default=0) + 1
        self.titles = [
            cell if has_header and cell else str(place) for place, cell in enumerate(self._header[: self._filled])
        ]

    def chunks(self, as_text: Collection[str] = ()) -> Iterator[Any]:
        """Data frames, with columns by position and rows by line number, less blank lines and repeated headers."""
        import pandas

        is_counted = False
        with open_text(self._file) as stream:
            frames = pandas.read_csv(
                _after(stream, self._first_line),
                sep=self.delimiter,
                names=range(self._width),
                dtype=dict.fromkeys(map(self.titles.index, as_text), str),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                chunksize=max(_CHUNK_CELLS // self._width, 1),
            )
            try:
                for frame in frames:
                    frame = self._rows_in(frame.set_axis(frame.index + self._first_line + 1))
                    # To pandas, a cell that is missing is the same as a blank one.
                    is_odd = frame[self._filled - 1].isna().any() or frame.iloc[:, len(self._header) :].notna().any(
                        axis=None
                    )
                    if is_odd and not is_counted:
                        is_counted = self._require_even_rows()
                    if len(frame):
                        yield frame
            except (pandas.errors.ParserError, TypeError) as error:
                self._require_even_rows()
                raise InputError(
                    f"It cannot be read as a table: {str(error).rpartition('error: ')[2].strip()}."
                ) from None

    def _rows_in(self, frame: Any) -> Any:
        text = frame.select_dtypes(exclude=["number", "bool"]).astype(object)
        is_blank = frame.isna()
        is_blank[text.columns] |= text.map(lambda cell: isinstance(cell, str) and cell.isspace())
        last = frame[self._filled - 1]
        is_header = last.dtype.kind not in "biuf" and last.astype(str).str.strip() == self._header[self._filled - 1]
        if getattr(is_header, "any", bool)():
            same = (
                frame[is_header]
                .iloc[:, : self._filled]
                .fillna("")
                .astype(str)
                .map(lambda cell: cell.strip().lstrip("\ufeff"))
            )
            frame = frame.drop(same.index[(same == self._header[: self._filled]).all(axis=1)])
        return frame[~is_blank.all(axis=1).loc[frame.index]]

    def _require_even_rows(self) -> bool:
        with open_text(self._file) as stream:
            reader = csv.reader(_after(stream, self._first_line), delimiter=self.delimiter, skipinitialspace=True)
            for row in reader:
                if "".join(row).strip() and (len(row) < self._filled or "".join(row[len(self._header) :]).strip()):
                    line = self._first_line + reader.line_num
                    raise InputError(f"Line {line} has {len(row)} cells, but the header has {self._filled}.")
        return True


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _widest(rows: dict[str, list[list[str]]]) -> tuple[int, str]:
    """For a header that says nothing known. A comma counts last, since it may be a decimal mark."""
    for delimiter in ";\t|,":
        widths = [len(row) for row in rows[delimiter] if any(row)]
        if widths and (width := max(reversed(widths), key=widths.count)) > 1:
            full = [place for place, row in enumerate(rows[delimiter]) if len(row) == width and sum(map(bool, row)) > 1]
            return (full or [0])[0], delimiter
    return 0, ","


def _after(stream: TextIO, lines: int) -> TextIO:
    for _ in range(lines):
        stream.readline()
    return stream
