"""Summaries over seeds that a few outliers do not move (Agarwal et al., 2021)."""

from typing import NamedTuple

import numpy as np
from scipy.stats import trim_mean

RESAMPLES = 2000


class Estimate(NamedTuple):
    """An interquartile mean, and its 95% interval."""

    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the first axis, less its lowest and highest quarter, rounded down."""
    return trim_mean(values, 0.25)


def estimate(values: np.ndarray) -> Estimate:
    """Of [seed, ...], by a percentile bootstrap over seeds. The same values always give the same interval."""
    return across_tasks([values])


def across_tasks(tasks: list[np.ndarray]) -> Estimate:
    """Of all runs together, from each task's scores by seed. The bootstrap draws each task's seeds apart."""
    rng = np.random.default_rng(0)
    resampled = np.concatenate([rng.choice(scores, (len(scores), RESAMPLES)) for scores in tasks])
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5], axis=0)
    return Estimate(interquartile_mean(np.concatenate(tasks)), low, high)


def curve(lines: list[tuple[np.ndarray, np.ndarray]], points: int = 200) -> tuple[np.ndarray, Estimate]:
    """From each seed's (x, y). One that stopped early keeps its last value."""
    grid = np.unique(np.concatenate([x for x, _ in lines]))
    grid = grid if len(grid) <= points else np.linspace(grid[0], grid[-1], points)
    return grid, estimate(np.array([np.interp(grid, x, y) for x, y in lines]))
