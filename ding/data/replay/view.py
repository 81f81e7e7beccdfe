"""What a reward model learns from: the agent's stored steps, singly, in segments, or as whole episodes."""

from collections.abc import Collection

import numpy as np

from ding.core.errors import InputError
from ding.core.types import Batch
from ding.data.replay.storage import StoredSteps


class ReplayView:
    """Draws uniformly, with replacement. A draw is a dict of tensors, with the `columns` that are named, or all."""

    def __init__(self, stored: StoredSteps) -> None:
        self._stored = stored

    def __len__(self) -> int:
        """The number of stored steps."""
        return len(self._stored)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self._stored.columns, "episode")

    def sample(self, count: int, columns: Collection[str] | None = None) -> Batch:
        """Single steps: [count, ...]."""
        return self._gather(self._stored.uniform(count), columns)

    def sample_segments(self, count: int, length: int, columns: Collection[str] | None = None) -> Batch:
        """Runs of steps inside one episode: [count, length, ...]. An empty dict while no episode is that long."""
        if length < 1:
            raise InputError(f"A segment's length must be at least 1, not {length}.")
        spans = self._stored.episodes.spans()
        choices = np.maximum(spans.stop - spans.start - length + 1, 0).cumsum()
        if not choices[-1]:
            return {}
        drawn = self._stored.rng.integers(choices[-1], size=count)
        episode = choices.searchsorted(drawn, "right")
        stops = spans.stop[episode] - (choices[episode] - 1 - drawn)
        places = self._stored.places(stops[:, None] + np.arange(-length, 0), spans.env[episode, None])
        return self._gather(places, columns)

    def sample_episodes(self, count: int, columns: Collection[str] | None = None) -> list[Batch]:
        """Episodes that are stored from start to end, each [its length, ...]. An empty list while there is none."""
        stored = self._stored
        env, start, stop = stored.episodes.spans()
        first, last = stored.places(start, env), stored.places(stop - 1, env)
        ended = stored.columns["terminated"][last] | stored.columns["truncated"][last]
        whole = np.flatnonzero(stored.columns["first"][first] & ended)
        drawn = stored.rng.choice(whole, count) if len(whole) else ()
        return [self._gather(stored.places(np.arange(start[i], stop[i]), env[i]), columns) for i in drawn]

    def _gather(self, places: np.ndarray, columns: Collection[str] | None) -> Batch:
        known = self.columns
        if unknown := [name for name in columns or () if name not in known]:
            raise InputError(f"The replay has no column {unknown[0]!r}. It has: {', '.join(known)}.")
        return self._stored.gather(places, columns or known)
