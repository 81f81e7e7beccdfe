"""Text files as editors and spreadsheets save them: their encoding, and tables below any title lines."""

import csv
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from ding.core.errors import InputError

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_CHUNK_CELLS = 500_000
_SAMPLE_BYTES = 2**16
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|summe|gesamt(ergebnis)?)\s*:?\s*")

csv.field_size_limit(2**31 - 1)  # its default refuses a cell of more than 131,072 characters


def is_total(cell: str) -> bool:
    """Whether it labels the row of sums that a spreadsheet adds."""
    return bool(_TOTAL.fullmatch(cell))


def open_text(file: Path, sample: int = _SAMPLE_BYTES) -> TextIO:
    """In the encoding of its byte-order mark, or else UTF-8, or else Windows-1252. That is judged by `sample` bytes."""
    from bs4 import UnicodeDammit

    with file.open("rb") as stream:
        start = stream.read(sample)
    whole_characters = start.rstrip(bytes(range(128, 256))) if len(start) == sample else start
    encoding = UnicodeDammit(whole_characters, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"
    return file.open(encoding=re.sub("(?<=utf-8)$", "-sig", re.sub("[lb]e$", "", encoding)), errors="replace")


class DelimitedText:
    """Its header is the first line for which `is_header` holds, or else the first that is as wide as the rows.

    If that line is like the rows there is no header, and the titles are the positions "0", "1" and so on.
    """

    def __init__(self, file: Path, is_header: Callable[[list[str]], bool], sample: int = _SAMPLE_BYTES) -> None:
        self._open = partial(open_text, file, sample)
        self.has_repeated_header = False  # as far as it has been read
        with self._open() as stream:
            lines = [line.replace("\0", "") for line in itertools.islice(stream, _MOST_TITLE_LINES + 10)] or [""]
        rows = {mark: [_cells(line, mark) for line in lines] for mark in _DELIMITERS}
        start, self.delimiter = _known_header(rows, is_header) or _widest(rows)
        self._header, below = (
            rows[self.delimiter][start],
            [row for row in rows[self.delimiter][start + 1 :] if any(row)],
        )
        has_header = is_header(self._header) or not _is_like(self._header, below[0] if below else self._header)
        self._first_line = start + has_header
        self._filled = max(_count_filled(self._header), 1)
        self.titles = [
            (cell or f"column {place}") if has_header else str(place)
            for place, cell in enumerate(self._header[: self._filled])
        ]

    def chunks(self, as_text: Collection[str] = ()) -> Iterator[Any]:
        """Data frames, with columns by position and rows by line number, less blank lines and repeated headers."""
        import pandas

        is_counted = False
        with self._open() as stream:
            spare = max(line[len(line.rstrip(f"{self.delimiter} \n")) :].count(self.delimiter) for line in stream)
            stream.seek(0)
            try:
                for frame in pandas.read_csv(
                    _after(stream, self._first_line),
                    sep=self.delimiter,
                    names=range(width := len(self._header) + spare + 1),
                    dtype=dict.fromkeys(map(self.titles.index, as_text), str),
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values=[""],
                    low_memory=False,
                    chunksize=max(_CHUNK_CELLS // width, 1),
                ):
                    frame = self._rows_in(frame.set_axis(frame.index + self._first_line + 1))
                    # To pandas, a cell that is missing is the same as a blank one.
                    may_be_short = frame[self._filled - 1].isna().any()
                    if not is_counted and (may_be_short or frame.iloc[:, len(self._header) :].count().any()):
                        is_counted = self._require_even_rows()
                    if len(frame):
                        yield frame
            except (pandas.errors.ParserError, TypeError) as error:
                self._require_even_rows()
                cause = str(error).rpartition("error: ")[2].strip()
                raise InputError(f"It cannot be read as a table: {cause}.") from None

    def _rows_in(self, frame: Any) -> Any:
        text = frame.select_dtypes(exclude=["number", "bool"]).astype("string").fillna("")
        text = text.apply(lambda column: column.str.strip().str.lstrip("\ufeff"))
        titles = [self._header[place] if place < len(self._header) else "" for place in text.columns]
        has_no_numbers = frame.drop(columns=text.columns).isna().all(axis=1)
        is_blank, is_header = (has_no_numbers & (text == cells).all(axis=1) for cells in ("", titles))
        self.has_repeated_header |= (is_header & ~is_blank).any()
        is_sum = text[0].str.fullmatch(_TOTAL.pattern).astype(bool) if 0 in text else False
        return frame[~(is_blank | is_header | is_sum)]

    def text_rows(self, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, as text, with the number of the line on which it begins."""
        with self._open() as stream:
            reader = csv.reader(_after(stream, self._first_line), delimiter=self.delimiter, **dialect)
            line = self._first_line + 1
            try:
                for row in reader:
                    if "".join(row).strip():
                        if len(row) < self._filled or "".join(row[len(self._header) :]).strip():
                            raise InputError(f"Line {line} has {len(row)} cells, but the header has {self._filled}.")
                        yield line, row[: self._filled]
                    line = self._first_line + reader.line_num + 1
            except csv.Error as error:
                raise InputError(f"Line {line} cannot be read: {error}.") from None

    def _require_even_rows(self) -> bool:
        for _ in self.text_rows(skipinitialspace=True):
            pass
        return True


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:  # a very long line that has another delimiter
        return [line.strip()]


def _count_filled(row: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _known_header(rows: dict[str, list[list[str]]], is_header: Callable[[list[str]], bool]) -> tuple[int, str] | None:
    """Its line and its delimiter. A title that reads like a header has a wider one just below it."""
    places = itertools.product(range(min(len(rows[","]), _MOST_TITLE_LINES)), _DELIMITERS)
    found = [(line, mark) for line, mark in places if is_header(rows[mark][line])]
    return max(found, key=lambda place: _count_filled(rows[place[1]][place[0]]), default=None)


def _is_like(first: list[str], second: list[str]) -> bool:
    """Whether both are rows of values. pandas gives a bare array the titles 0, 1, 2."""
    numbers = [[bool(re.fullmatch(r"[-+.,\deE]+|true|false", cell.lower())) for cell in row] for row in (first, second)]
    counts = [cell for cell in first if cell] == [*map(str, range(sum(map(bool, first))))]
    return any(numbers[0]) and numbers[0] == numbers[1] and not (counts and "." in "".join(second))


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
