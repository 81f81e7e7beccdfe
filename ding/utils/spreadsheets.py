"""Keeps users' text from being run as a formula when a CSV file is opened in a spreadsheet."""

from typing import Any


def as_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
