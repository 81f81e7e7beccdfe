"""Cuts the agent's episodes into segments, and keeps the latest of them to ask about."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.types import Columns

_KEPT = ("obs", "action", "next_obs", "env_reward")


class SegmentPool:
    """Columns of [segment, time, ...]. `origin` is each segment's env, episode and first step, all counted from 0.

    One that a termination cuts short is padded, and `valid` marks its steps. One that a time limit cuts short is
    dropped, since it would lose a comparison by its length alone.
    """

    def __init__(self, length: int, capacity: int) -> None:
        self._length, self._capacity = length, capacity
        self._added = 0
        self._stored: Columns = {}
        self._open: Columns = {}  # the segment that each env is in

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    @property
    def is_starved(self) -> bool:
        """Whether every env has ended an episode, and none was long enough for a segment."""
        return not self._added and bool(self._open) and bool(self._open["origin"][:, 1].min() > 0)

    def add(self, steps: Columns) -> None:
        """From [time, env, ...]."""
        envs = np.arange(steps["first"].shape[1])
        if not self._open:
            self._open, self._stored = self._blank(steps, len(envs)), self._blank(steps, self._capacity)
            self._open["origin"][:] = [(env, -1, 0) for env in envs]
        for time, first in enumerate(steps["first"]):
            self._open["valid"][first] = False
            self._open["origin"][first, 1] += 1
            self._open["origin"][first, 2] = 0
            place = self._open["valid"].sum(1)
            for name in _KEPT:
                self._open[name][envs, place] = steps[name][time]
            self._open["valid"][envs, place] = True
            for env in np.flatnonzero(steps["terminated"][time] | (place == self._length - 1)).tolist():
                self._close(env)

    def take(self, rows: np.ndarray) -> Columns:
        return {name: column[rows] for name, column in self._stored.items()}

    def actions_before(self, origin: np.ndarray) -> np.ndarray | None:
        """Those of the episode up to that segment, or None if some are no longer kept."""
        origins = self._stored["origin"][: len(self)]
        rows = np.flatnonzero((origins[:, :2] == origin[:2]).all(1) & (origins[:, 2] < origin[2]))
        actions = self._stored["action"][rows[np.argsort(origins[rows, 2])]]
        return actions.reshape(-1, *actions.shape[2:]) if len(rows) * self._length == origin[2] else None

    def state_dict(self) -> dict[str, Any]:
        return {"added": self._added, "stored": self._stored, "open": self._open}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["open"] and (length := state["open"]["valid"].shape[1]) != self._length:
            raise InputError(f"its segments have {length} steps. Set reward_model.segment_length={length}")
        self._added, self._stored, self._open = state["added"], dict(state["stored"]), dict(state["open"])

    def _blank(self, like: Columns, count: int) -> Columns:
        columns = {name: np.zeros((count, self._length, *like[name].shape[2:]), like[name].dtype) for name in _KEPT}
        return columns | {"valid": np.zeros((count, self._length), bool), "origin": np.zeros((count, 3), int)}

    def _close(self, env: int) -> None:
        steps = self._open["valid"][env].sum()
        for name in _KEPT:  # padding repeats the last step, so that it is something that a network can read
            self._open[name][env, steps:] = self._open[name][env, steps - 1]
        for name, column in self._open.items():
            self._stored[name][self._added % self._capacity] = column[env]
        self._added += 1
        self._open["valid"][env] = False
        self._open["origin"][env, 2] += self._length
