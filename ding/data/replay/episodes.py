"""Numbers the episodes in a stream of steps, and finds where each starts and stops."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_SPAN = 2**40
"""More steps than one env ever takes. `env * _SPAN + time` sorts steps by env, then by time."""


class Spans(NamedTuple):
    """The part of each episode that is still kept: the times from `start` to before `stop`, in one env."""

    env: np.ndarray
    start: np.ndarray
    stop: np.ndarray


class EpisodeIndex:
    """Episodes count from 0, in the order in which they start. Time counts the steps of one env."""

    def __init__(self) -> None:
        self.time, self._oldest, self._count = 0, 0, 0
        self._starts, self._ids = np.zeros(0, np.int64), np.zeros(0, np.int64)  # sorted by env, then time
        self._new: list[tuple[int, np.ndarray]] = []  # sorted in only when needed, which keeps `add` cheap

    def add(self, first: np.ndarray, kept: int) -> None:
        """`first` is [time, env]. From now on, only the last `kept` times will be asked about."""
        if not self.time:  # the stream may begin inside an episode
            first = np.concatenate([np.ones_like(first[:1]), first[1:]])
        if np.count_nonzero(first):
            self._new.append((self.time, first.copy()))
        self.time += len(first)
        self._oldest = self.time - kept
        if len(self._new) >= 1024:
            self._sort_in()

    def ids(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        self._sort_in()
        return self._ids[self._starts.searchsorted(envs * _SPAN + times, "right") - 1]

    def bounds(self, times: np.ndarray, envs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of these steps, the `start` and `stop` of its episode, as in `Spans`."""
        self._sort_in()
        following = self._starts.searchsorted(envs * _SPAN + times, "right")
        start = self._starts[following - 1] - envs * _SPAN
        stop = np.append(self._starts, np.iinfo(np.int64).max)[following] - envs * _SPAN
        return np.maximum(start, self._oldest), np.minimum(stop, self.time)

    def spans(self) -> Spans:
        self._sort_in()
        env, start = np.divmod(self._starts, _SPAN)
        stop = self._stops()
        kept = stop > self._oldest
        return Spans(env[kept], np.maximum(start[kept], self._oldest), stop[kept])

    def _stops(self) -> np.ndarray:
        env, start = np.divmod(self._starts, _SPAN)
        return np.append(np.where(env[1:] == env[:-1], start[1:], self.time), self.time)

    def _sort_in(self) -> None:
        if not self._new:
            return
        found = [(time, first.nonzero()) for time, first in self._new]
        new = np.concatenate([envs * _SPAN + (time + rows) for time, (rows, envs) in found])
        starts, ids = np.append(self._starts, new), np.append(self._ids, self._count + np.arange(len(new)))
        order = starts.argsort(kind="stable")
        self._starts, self._count, self._new = starts[order], self._count + len(new), []
        kept = self._stops() > self._oldest
        self._starts, self._ids = self._starts[kept], ids[order][kept]

    def state_dict(self) -> dict[str, Any]:
        self._sort_in()
        starts, ids = self._starts, self._ids
        if len(starts):  # so that the state does not depend on when the index was last asked
            kept = self._stops() > self._oldest
            starts, ids = starts[kept], ids[kept]
        return {"time": self.time, "oldest": self._oldest, "count": self._count, "starts": starts, "ids": ids}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.time, self._oldest, self._count = state["time"], state["oldest"], state["count"]
        self._starts, self._ids, self._new = state["starts"], state["ids"], []
