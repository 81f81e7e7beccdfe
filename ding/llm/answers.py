"""Reads the numbers in a completion, and the final answer in a published solution."""

import math
import re
from typing import Any

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?(?:e-?\d+)?")
_FRACTION = re.compile(r"(?:(?<![\d.])(\d+) ?)?\\[dt]?frac(\{-?[\d.]+\}|\d)(\{[\d.]+\}|\d)")  # with any whole part
_DECORATION = re.compile(r"(?<=[^\W\d])\}?\$?\^\{?\d+\}?|\\?\$|\\!|\\,(?=\d{3})")  # such as the 2 of m^2
_RATIO = re.compile(r"(?<![\w.,/^])(?:(\d+) (?=\d+/))?(\d+(?:\.\d+)?) ?/ ?(\d+(?:\.\d+)?)(?![\d/^]|,\d)")
_EXPRESSION = (
    r"\\[dt]?frac(?:\{(?:[^{}]|\{[^{}]*\})*\}){2}"  # those of two numbers have been worked out before
    r"|(?:\\sqrt|√|sqrt)(?:\[\d+\])? ?[{(]?[\d.]*\d[})]?(?: ?/ ?\d+)?"
    r"|[\d.]*(?:π|pi) ?/ ?\d+|[\d.]*\d ?(?:\\pi|π|\^ ?[{(]?-?\d+)"
)
_NOT_ONE_VALUE = re.compile(r"[<>!]=|=.*(?:, |;|\b(?:or|and)\b).*=|\b(?:not|ln|log|exp|sin|cos|tan)\b[^=]*$")
_NUMBER_OR_EXPRESSION = re.compile(rf"{_EXPRESSION}|(?P<number>{_NUMBER.pattern})")
_TYPESETTING = re.compile(r"\^\{?\\circ|\\(?:text|math)[a-z]*|\\mbox|\\displaystyle|\\[ ,;:%]|[{}%°~€£]")
_WORD = r"(?!sqrt|pi\b)[^\W\d_π]"
_WITH_WORDS = re.compile(rf"(?:{_WORD}+:? +)*\+?({_NUMBER.pattern})(?:(?: +|(?={_WORD}{{2}}))(?:{_WORD}|[ /])*)?\.?")


def final_answer(solution: str) -> str:
    """What stands in MATH's last box, or follows GSM8K's `####`. Else all of it."""
    boxed = _last_box(solution)
    return (solution.rpartition("####")[2] if boxed is None else boxed).strip()


def numbers_in(completion: str) -> list[float]:
    """If it has a box, only the number that its last one holds. Commas group thousands.

    A number that is part of a root, a power or a multiple of pi is NaN, since the answer is then not that number.
    """
    if (boxed := _last_box(completion)) is None:
        return [as_number(found["number"]) for found in _NUMBER_OR_EXPRESSION.finditer(_plain(completion))]
    text = _TYPESETTING.sub(" ", _plain(boxed))
    whole = _WITH_WORDS.fullmatch(text.rpartition("=")[2].strip())
    return [as_number(whole[1])] if whole and not _NOT_ONE_VALUE.search(text) else []


def _last_box(text: str) -> str | None:
    """What the last `\\boxed{}` that is closed holds."""
    found, opened = None, []
    for mark in re.finditer(r"\\boxed\{|\\.|[{}]", text):
        if mark[0] in ("{", "\\boxed{"):
            opened.append(mark)
        elif mark[0] == "}" and opened and (start := opened.pop())[0] != "{":
            found = text[start.end() : mark.start()]
    return found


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
        above, below = (as_number(part.strip("{}")) for part in fraction.group(2, 3))
        return f"{float(fraction[1] or 0) + above / below:.12f}" if below else fraction[0]

    text = _DECORATION.sub("", text.replace("\N{MINUS SIGN}", "-").replace("{,}", ","))
    return _RATIO.sub(divided, _FRACTION.sub(divided, text))
