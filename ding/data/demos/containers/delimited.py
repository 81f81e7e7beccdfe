"""CSV files, as programs, spreadsheets and people write them."""

import re
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.names import FLAGS, USUAL, VECTORS, Names, plain_name
from ding.data.demos.tables import Picked, Table, refuse_unknown
from ding.data.demos.writers import OPTIONAL
from ding.utils.text import DelimitedText

_WORDS = {
    **dict.fromkeys(["true", "yes", "y", "t", "wahr", "vrai", "verdadero"], "1"),
    **dict.fromkeys(["false", "no", "n", "f", "falsch", "faux", "falso", ""], "0"),
}
_YES_OR_NO = (*FLAGS, "episode_start", *OPTIONAL)
_OUR_TITLES = {plain_name(name) for names in USUAL.values() for name in names.split()}


def read(file: Path, names: Names) -> Picked:
    def is_header(titles: list[str]) -> bool:
        known = [title for title in titles if plain_name(title).rstrip("0123456789") in _OUR_TITLES]
        if any(isinstance(item, str) for item in names.given.get("obs", ())):
            return len(titles) > 1 and names.has_obs(titles)
        return len(known) > 1 and Names().has_obs(titles)

    for ours in names.keys:
        raise InputError(f"For a CSV file, list the columns of {ours}, and give its keys in obs_parts or action_parts.")
    table = DelimitedText(file, is_header)
    if not names.has_obs(table.titles):
        if len(table.titles) < 2:
            raise InputError(
                "It is not a kind of file that we know, nor a CSV with a header such as obs_0,obs_1,action_0."
            )
        refuse_unknown(dict.fromkeys(table.titles, np.empty(sum(map(len, table.chunks())))), names)
    found = names.find(table.titles)
    versions = {"format_version": ["format_version"]} if "format_version" in table.titles else {}
    cells, places = _Cells("action_names" in names.readings), {title: place for place, title in enumerate(table.titles)}
    chunks: dict[str, list[np.ndarray]] = {ours: [] for ours in found | versions}
    as_text = ["episode", "env", *["action"] * cells.has_action_names]
    for chunk in table.chunks(as_text=[title for ours in as_text for title in found.get(ours, ())]):
        for ours, titles in (found | versions).items():
            columns = [cells.read(chunk[places[title]], ours, title) for title in titles]
            chunks[ours].append(
                np.column_stack(columns) if ours in VECTORS else np.any(columns, 0) if columns[1:] else columns[0]
            )
    if not chunks["obs"]:
        raise InputError("It has a header, but no steps.")
    if table.has_repeated_header and found.keys().isdisjoint({*FLAGS, "episode", "episode_start", "step", "next_obs"}):
        raise InputError(
            "Its header stands again below, as in files that were joined, and nothing says whether an episode ends "
            "there. Give the files apart, or add a column of episodes or of end flags."
        )
    cells.require_one_meaning_of_commas(table)
    parts = {ours: [np.concatenate(chunks.pop(ours))] for ours in list(chunks)}
    if "step" in parts and np.isnan(parts["step"][0]).any():  # it is a clock time, or some other note
        del parts["step"], found["step"]
    columns_left = dict.fromkeys(table.titles) | {name: parts.pop(name)[0] for name in versions}
    return Picked(parts, found, Table(columns_left), names)


class _Cells:
    """Turns a chunk of one column into numbers. pandas has done that already, unless the cells are unusual."""

    def __init__(self, has_action_names: bool) -> None:
        self.has_action_names = has_action_names
        self._labels: dict[str, str] = {}  # the last of each column of them
        self._may_have_points: set[str] = set()  # titles
        self._first_comma = ""  # where it stands, for a message
        self._has_decimal_commas = False  # for certain

    def read(self, column: Any, ours: str, title: str) -> np.ndarray:
        if ours in ("episode", "env"):  # any text is a name, and a blank repeats the one above, as merged cells do
            labels = column.str.strip().replace("", None).ffill().fillna(self._labels.get(ours, ""))
            self._labels[ours] = labels.iloc[-1]
            return labels.to_numpy(str)
        if ours == "action" and column.dtype.kind not in "biuf" and (self.has_action_names or _are_words(column)):
            return column.fillna("").to_numpy(str)
        if column.dtype.kind in "biuf":
            values = column.to_numpy(float)
            self._may_have_points |= {title} if ours != "step" and column.dtype.kind == "f" else set()
            if ours in _YES_OR_NO:
                values = np.nan_to_num(values, posinf=np.inf)
            text = column
        else:
            text = column.astype("string").fillna("").str.strip()
            if text.iloc[0].startswith("[") or (ours in VECTORS and re.match(r"\(.*,", text.iloc[0])):
                return self._vectors(text, title)
            values = self._numbers(text, ours, title)
        if ours not in ("step", "is_success") and not np.isfinite(values).all():
            _refuse(text, ~np.isfinite(values), title)
        return values

    def require_one_meaning_of_commas(self, table: DelimitedText) -> None:
        if not self._first_comma:
            return
        for chunk in table.chunks(as_text=self._may_have_points) if self._may_have_points else ():
            if any(chunk[table.titles.index(title)].str.contains(r"\.").any() for title in self._may_have_points):
                raise InputError(f"{self._first_comma}, but other numbers in the file have a decimal point.")
        if not self._has_decimal_commas and table.delimiter != ";":
            raise InputError(f"{self._first_comma}, where the comma may mark decimals or thousands. Write it without.")

    def _numbers(self, text: Any, ours: str, title: str) -> np.ndarray:
        text = text.str.replace("\N{MINUS SIGN}", "-").str.removeprefix("'")
        if ours in _YES_OR_NO:
            text = text.str.lower().replace(_WORDS)
        text = text.mask(text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+\.\d*"), text.str.replace(",", ""))
        if ours != "step":
            self._may_have_points |= {title} if text.str.contains(".", regex=False).any() else set()
            if len(commas := text[text.str.contains(",", regex=False)]):
                self._first_comma = self._first_comma or f"Line {commas.index[0]}: {title} is {commas.iloc[0]!r}"
                self._has_decimal_commas |= not commas.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all()
        return _floats(text.str.replace(",", ".").to_list())

    def _vectors(self, text: Any, title: str) -> np.ndarray:
        """A whole vector in each cell, as pandas writes a list or an array."""
        rows = text.str.replace(r"np\.\w+|[\[\](),]", " ", regex=True).str.split()
        if (odd := rows.str.len() != len(rows.iloc[0])).any():
            _refuse(text, odd.to_numpy(), title, f"{len(rows.iloc[0])} numbers")
        values = _floats([cell for row in rows for cell in row]).reshape(len(rows), -1)
        if not np.isfinite(values).all():
            _refuse(text, ~np.isfinite(values).all(1), title, "a list of numbers")
        return values


def _are_words(column: Any) -> bool:
    return bool(column.astype("string").str.fullmatch(r"\s*[^\W\d][\w +-]*").fillna(False).all())


def _floats(cells: list[str]) -> np.ndarray:
    """NaN for a cell that is no number."""
    import pandas

    try:
        return np.array(cells, float)
    except ValueError:
        return pandas.to_numeric(cells, errors="coerce").astype(float)


def _refuse(column: Any, is_wrong: np.ndarray, title: str, wanted: str = "a number") -> NoReturn:
    wrong = column[is_wrong].astype("string").fillna("")
    raise InputError(f"Line {wrong.index[0]}: {title} is {str(wrong.iloc[0])[:60]!r}, which is not {wanted}.")
