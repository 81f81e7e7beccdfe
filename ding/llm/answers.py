"""Reads the numbers in a completion, and the final answer in a published solution."""

import math
import re
from typing import Any

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?")
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_FRACTION = re.compile(r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}")
_DECORATION = re.compile(r"\\?\$|\\!|(?<=[^\W\d])\^\{?\d+\}?")  # such as the 2 of m^2


def final_answer(solution: str) -> str:
    """What follows GSM8K's `####`, or stands in MATH's last box. Else all of it."""
    if "####" in solution:
        return solution.rpartition("####")[2].strip()
    return [solution, *_BOXED.findall(solution)][-1].strip()


def numbers_in(completion: str) -> list[float]:
    """If it has a box, only those in its last one. Commas group thousands."""
    boxed = [completion, *_BOXED.findall(completion)][-1]
    return [as_number(found) for found in _NUMBER.findall(_plain(boxed))]


def as_number(value: Any) -> float:
    """NaN for what is no number. A comma that cannot be grouping thousands is a decimal mark."""
    text = _plain(str(value).strip())
    groups = re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text)
    try:
        return float(text.replace(",", "" if groups else "."))
    except ValueError:
        return math.nan


def _plain(text: str) -> str:
    def divided(fraction: re.Match[str]) -> str:
        above, below = map(as_number, fraction.groups())
        return f"{above / below:.12f}" if below else fraction[0]

    return _FRACTION.sub(divided, _DECORATION.sub("", text.replace("\N{MINUS SIGN}", "-").replace("{,}", ",")))
