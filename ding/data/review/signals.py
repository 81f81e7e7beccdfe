"""Demonstrations as the checks read them: a few numbers a step, whatever the spaces."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ding.core.spaces import SMALLEST_IMAGE, channels_last
from ding.data.demos.base import Demos

MOST_ROWS = 20_000
"""That a statistic of the whole file is taken from."""

_MOST_VALUES = 256  # of a part, for each to be read on its own
_MOST_CHOICES = 32  # of a column of whole numbers, for it to be read as a choice
_MOST_COMPONENTS = 48
_CELLS = 12  # a side, that an image is averaged over


class Part(NamedTuple):
    """An observation or action, or one key's share of it."""

    name: str
    values: np.ndarray  # [step, value]
    is_pooled: bool  # whether each value is the mean of many, as for an image

    def name_at(self, place: int) -> str:
        return f"{self.name}[{place}]" if self.values.shape[1] > 1 else self.name


@dataclass(frozen=True)
class Signals:
    demos: Demos
    obs_parts: list[Part]
    action_parts: list[Part]

    @classmethod
    def of(cls, demos: Demos) -> "Signals":
        return cls(demos, list(_parts("obs", demos.obs)), list(_parts("action", demos.action)))

    def only(self, is_kept: np.ndarray) -> "Signals":
        """Some of the episodes. Their frames are not copied."""
        if is_kept.all():
            return self
        rows, nothing = is_kept[self.demos.episode], np.empty((len(self.demos), 0))
        demos = replace(self.demos, obs=nothing, next_obs=nothing).without(np.flatnonzero(~is_kept))
        parts = (
            [part._replace(values=part.values[rows]) for part in own] for own in (self.obs_parts, self.action_parts)
        )
        return Signals(demos, *parts)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.demos.episode)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def time(self) -> np.ndarray:
        """Each step's number in its episode."""
        return np.arange(len(self.demos)) - self.starts[self.demos.episode]

    @cached_property
    def obs(self) -> np.ndarray:
        """[step, value], in units of their spread."""
        return _reduced(np.hstack([_scaled(part.values, part.is_pooled) for part in self.obs_parts]))

    @cached_property
    def action(self) -> np.ndarray:
        """[step, value], in units of their spread, with a column for each option of a choice. It may have no width."""
        columns = [options(column) for part in self.action_parts for column in part.values.T]
        return _reduced(_scaled(np.hstack([np.empty((len(self.demos), 0), np.float32), *columns]), together=False))

    def rows(self, episode: int | np.integer) -> slice:
        return slice(self.starts[episode], self.starts[episode] + self.lengths[episode])

    def has(self, offset: int) -> np.ndarray:
        """Whether the step so many rows on is in the same episode."""
        return (self.time + offset >= 0) & (self.time + offset < self.lengths[self.demos.episode])

    def moved(self, values: np.ndarray, offset: int) -> np.ndarray:
        """The values so many rows on, or the episode's nearest."""
        episode = self.demos.episode
        return values[self.starts[episode] + (self.time + offset).clip(0, self.lengths[episode] - 1)]

    def means(self, values: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
        """Each episode's mean over its steps, or over some. NaN where it has none."""
        counted = (np.ones(len(values), bool) if where is None else where).reshape(-1, *[1] * (values.ndim - 1))
        sums, counts = (np.add.reduceat(column, self.starts, dtype=float) for column in (values * counted, counted))
        return sums / np.where(counts, counts, np.nan)

    def longest_runs(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each episode, the length of its longest run of marked steps, and the step at which that begins."""
        rows = np.arange(len(mask))
        run = rows - np.maximum.accumulate(np.where(mask, self.starts[self.demos.episode] - 1, rows))
        longest, last = np.divmod(np.maximum.reduceat(run * len(mask) + self.time, self.starts), len(mask))
        return longest, last - longest + 1


def sample(rows: np.ndarray, most: int = MOST_ROWS) -> np.ndarray:
    """Some of the rows, the same each time. A stride could fall in step with the episodes."""
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def sizes(vectors: np.ndarray) -> np.ndarray:
    """The root mean square of each row."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors) / max(vectors.shape[1], 1))


def options(column: np.ndarray) -> np.ndarray:
    """[step, option] for a column of a few whole numbers, and [step, 1] for any other."""
    if (column % 1).any() or len(distinct := np.unique(column)) > _MOST_CHOICES:
        return column[:, None]
    return (column[:, None] == distinct).astype(np.float32)


def _parts(name: str, column: np.ndarray) -> Iterator[Part]:
    for key in column.dtype.names or ():
        yield from _parts(f'{name}["{key}"]', column[key])
    if column.dtype.names is None and column.size:
        is_image = column.ndim > 2 and column.dtype == np.uint8 and sorted(column.shape[1:])[-2] >= SMALLEST_IMAGE
        if is_image or column[0].size > _MOST_VALUES:
            block = max(2**22 // column[0].size, 1)
            yield Part(name, np.vstack([_pooled(column[at : at + block]) for at in range(0, len(column), block)]), True)
        else:
            yield Part(name, column.reshape(len(column), -1).astype(np.float32, copy=False), False)


def _pooled(block: np.ndarray) -> np.ndarray:
    """Means over a grid of cells of each image, or over stretches of a long vector."""
    axes = (1,) if block.ndim == 2 else (-3, -2) if channels_last(block.shape[1:]) else (-2, -1)
    for axis in axes:
        size = block.shape[axis]
        edges = np.linspace(0, size, min(size, _CELLS if len(axes) > 1 else _MOST_VALUES) + 1).astype(int)
        cells = np.split(block, edges[1:-1], axis)
        block = np.stack([cell.mean(axis, np.float32) for cell in cells], axis)
    return block.reshape(len(block), -1)


def _scaled(values: np.ndarray, together: bool) -> np.ndarray:
    """The columns that vary. Pixels share one scale, lest the noise of a still background count as much as the rest."""
    if not (values := values[:, np.ptp(values, 0) > 0]).size:
        return values
    low, middle, high = np.percentile(sample(values), [10, 50, 90], axis=0).astype(np.float32)
    centred = values - middle
    if together:
        centred = _reduced(centred, _MOST_COMPONENTS // 2)
        return centred / sizes(centred).mean()
    spread = sizes(centred.T)
    return centred / np.where(
        high - low > spread / 100, (high - low) / 2.56, spread
    )  # a few wild episodes set no scale


def _reduced(values: np.ndarray, most: int = _MOST_COMPONENTS) -> np.ndarray:
    """The leading principal components, if there are too many columns."""
    if values.shape[1] <= most:
        return values
    some = sample(values, MOST_ROWS // 4)
    return values @ np.linalg.eigh(some.T @ some)[1][:, -most:] * np.float32((most / values.shape[1]) ** 0.5)
