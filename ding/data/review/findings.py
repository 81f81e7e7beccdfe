"""What a check reports, and the yardstick that the checks share: the file's other episodes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

WRONG = 1.0
"""The score from which an episode looks wrong."""

NEARLY_WRONG = 0.99

_FEW = 20  # episodes, so that each would sway the yardstick that it is held to


class Finding(NamedTuple):
    """A score for each episode, which may be NaN, and the words for an episode whose score is high."""

    scores: np.ndarray
    words: Callable[[int], str]


Findings = Iterator[Finding | str]
"""A string is a sentence on the whole file."""


def usual(values: np.ndarray) -> np.ndarray:
    """For each episode, the median of the others. NaN where there is none."""
    return _of_others(values, np.median)


def excess(
    values: np.ndarray, least_spread: float | np.ndarray, among: np.ndarray | None = None, doubt: float = 3
) -> np.ndarray:
    """How far each value is above the others', in robust standard deviations.

    The others' values are taken from `among`, if that is given. With few episodes, `doubt` widens their spread.
    """
    among = values if among is None else among
    spread = _of_others(among, _spread)
    others = max(np.isfinite(values).sum() - 1, 1)
    return (values - usual(among)) / (np.maximum(spread, least_spread) * (1 + doubt / others))


def log_excess(values: np.ndarray, least_spread: float) -> np.ndarray:
    """`excess` for sizes, which differ by factors."""
    return excess(np.log(values + 1e-9), least_spread)


def _spread(values: np.ndarray) -> float:
    """What a quarter of the episodes do is another way of doing the task, and so widens the spread."""
    apart = values - np.median(values)
    return 1.4826 * max(np.median(np.abs(apart)), np.percentile(apart, 75, method="lower"))


def _of_others(values: np.ndarray, statistic: Callable[[np.ndarray], float]) -> np.ndarray:
    def of(some: np.ndarray) -> float:
        return statistic(known) if len(known := some[np.isfinite(some)]) else np.nan

    if len(values) > _FEW:
        return np.full(len(values), of(values))
    return np.array([of(np.delete(values, episode)) for episode in range(len(values))])
