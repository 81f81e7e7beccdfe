"""Keeps the raw steps of a run, and gathers any of them. It never holds a reward other than the env's."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ding.core.choices import MASK_COLUMNS
from ding.core.errors import RunError
from ding.core.types import Batch, Columns
from ding.data.buffer import Buffer
from ding.data.replay import mirror
from ding.data.replay.episodes import EpisodeIndex
from ding.data.replay.frames import FramePool, numbered, referenced

ToTensor = Callable[[np.ndarray], Tensor]


class StoredSteps:
    """A `Buffer` in which one row is one step of every env. A step's place is `row * envs + env`."""

    is_fixed = False  # whether its first steps are its only ones, so that it needs no copy of them

    def __init__(self, capacity: int, rng: np.random.Generator, to_tensor: ToTensor, pixels: bool = False) -> None:
        """`capacity` is in steps, and is raised to hold at least one round."""
        self._capacity, self.rng, self.to_tensor, self._pixels = capacity, rng, to_tensor, pixels
        self._buffer: Buffer | None = None
        self._frames: FramePool | None = None
        self._mirror: mirror.Mirror | None = None
        self.columns: Columns = {}  # views of the buffer as [row * envs + env, ...], so that a draw is one gather
        self._envs, self._is_checked = 0, False
        self.added = 0
        self.episodes = EpisodeIndex()
        self.with_episode_ids = False  # whether windows have an `episode` column, which costs a search

    def add(self, steps: Columns) -> None:
        length, self._envs = steps["obs"].shape[:2]
        if np.count_nonzero(steps["first"]):
            steps = self._with_cuts_marked(steps)
        if self._pixels:
            self._frames = self._frames or FramePool(steps["obs"][0, 0])
            obs, next_obs = self._frames.share(steps["obs"], steps["next_obs"])
            steps = steps | {"obs": obs, "next_obs": next_obs}
        if self._buffer is None:
            self._allocate(steps, max(length, self._capacity // self._envs))
        else:
            if self._is_checked and length <= self._buffer.capacity and steps.keys() == self.columns.keys():
                self._buffer._write(steps)  # checking the shapes of a run's every round would cost as much again
            else:
                steps = self._with_same_masks(steps)
                self._buffer.store(steps)
                self._is_checked = True
            if self._mirror is not None:  # from the row before, which may have been marked as cut
                self._mirror.refresh(np.arange(self.added - self._envs, self.added + length * self._envs) % len(self))
        self.added += length * self._envs
        self.episodes.add(steps["first"], kept=len(self) // self._envs)

    def _with_cuts_marked(self, steps: Columns) -> Columns:
        """An episode that was lost with its env has no last step. The one before the next start counts as truncated."""
        first, truncated = steps["first"], steps["truncated"].copy()
        truncated[:-1] |= first[1:] & ~steps["terminated"][:-1]
        if self._buffer is not None:
            stored, newest = self._buffer._arrays, self._buffer._idx - 1
            stored["truncated"][newest] |= first[0] & ~stored["terminated"][newest]
        return steps | {"truncated": truncated}

    def _with_same_masks(self, steps: Columns) -> Columns:
        """A run that was saved without masks may go on with them, or the reverse. Without, all actions are legal."""
        assert self._buffer is not None
        stored, place = self._buffer._arrays, self._buffer._idx
        for name in set(MASK_COLUMNS) & self.columns.keys() - steps.keys():
            steps = steps | {name: np.ones((len(steps["obs"]), *stored[name].shape[1:]), bool)}
        if new := set(MASK_COLUMNS) & steps.keys() - self.columns.keys():
            kept = {name: array[: self._buffer.size()] for name, array in stored.items()}
            kept |= {name: np.ones((self._buffer.size(), *steps[name].shape[1:]), bool) for name in sorted(new)}
            self._allocate(kept, self._buffer.capacity)._idx = place
        return steps

    def _allocate(self, steps: Columns, rows: int) -> Buffer:
        try:
            self._buffer = Buffer._over(steps) if self.is_fixed else Buffer.from_data(steps, rows)
        except MemoryError as error:
            raise RunError(f"policy.other.replay_buffer.replay_buffer_size is too large: {error}") from None
        self.columns = {name: array.reshape(-1, *array.shape[2:]) for name, array in self._buffer._arrays.items()}
        if not self._pixels and mirror.fits(self.columns, self.to_tensor(np.zeros(1)).device):
            self._mirror = mirror.Mirror(self.columns, self.to_tensor)
            self._mirror.refresh(np.arange(len(self)))
        return self._buffer

    def state_dict(self) -> dict[str, Any]:
        if self._buffer is None:
            return {"added": 0}
        columns = {name: array[: self._buffer.size()] for name, array in self._buffer._arrays.items()}
        state = {"added": self.added, "rows": self._buffer.capacity, "columns": columns}
        state["episodes"] = self.episodes.state_dict()
        if self._frames is None:
            return state
        state["example"] = self._frames.join(columns["obs"][0, :1])
        state["frames"], (columns["obs"], columns["next_obs"]) = numbered(
            np.stack([columns["obs"], columns["next_obs"]])
        )
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if not state["added"]:
            return
        columns = dict(state["columns"])
        if self._pixels:
            self._frames = FramePool(state["example"][0])
            columns["obs"], columns["next_obs"] = referenced(
                state["frames"], np.stack([columns["obs"], columns["next_obs"]])
            )
        self.added, self._envs = state["added"], columns["first"].shape[1]
        self._allocate(columns, state["rows"])._idx = self.added // self._envs % state["rows"]
        self.episodes.load_state_dict(state["episodes"])

    def uniform(self, count: int) -> np.ndarray:
        """The places of random steps. `rng.integers` takes twice as long, in checking its arguments."""
        return (self.rng.random(count) * len(self)).astype(np.intp)

    def places(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Where steps lie, from their times as `episodes` counts them."""
        assert self._buffer is not None
        return (times - self.episodes.time + self._buffer._idx) % self._buffer.capacity * self._envs + envs

    def times(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `places`."""
        assert self._buffer is not None
        rows, envs = np.divmod(places, self._envs)
        ages = (self._buffer._idx - 1 - rows) % self._buffer.capacity
        return self.episodes.time - 1 - ages, envs

    @property
    def newest_row(self) -> int:
        assert self._buffer is not None
        return (self._buffer._idx - 1) % self._buffer.capacity

    def window_places(self, starts: np.ndarray, length: int, lookback: int) -> np.ndarray:
        return (starts + self._envs * np.arange(-lookback, length - lookback)[:, None]) % len(self)

    def windows(self, starts: np.ndarray, length: int, lookback: int = 0) -> Batch:
        """A window that runs past the newest step goes on from the oldest: real steps, unlinked by `edge`."""
        if length == 1 and not lookback:
            return self.gather(starts[None]) | {"edge": self.to_tensor(np.ones((1, len(starts)), bool))}
        index = self.window_places(starts, length, lookback)
        edge = index // self._envs == self.newest_row
        edge[-1] = True
        return self.gather(index) | {"edge": self.to_tensor(edge)}

    def gather(self, places: np.ndarray, names: Collection[str] | None = None) -> Batch:
        """The named columns of these steps, or all that are stored. `episode` can be named too."""
        if names is None and not (self.with_episode_ids or self._mirror or self._frames):  # most draws
            return {name: self.to_tensor(column.take(places, axis=0)) for name, column in self.columns.items()}
        if names is None:
            names = [*self.columns, "episode"] if self.with_episode_ids else self.columns
        stored = [name for name in names if name != "episode"]
        if self._mirror is not None:
            steps = self._mirror.gather(places, stored)
        else:
            steps = {name: self.to_tensor(column) for name, column in self.on_host(places, stored).items()}
        if "episode" in names:
            steps["episode"] = self.to_tensor(self.episodes.ids(*self.times(places)))
        return steps

    def on_host(self, places: np.ndarray, names: Collection[str]) -> Columns:
        """Copies of the named columns of these steps."""
        columns = {name: self.columns[name].take(places, axis=0) for name in names}
        if self._frames is not None:
            columns |= {name: self._frames.join(columns[name]) for name in ("obs", "next_obs") if name in columns}
        return columns

    def __len__(self) -> int:
        return 0 if self._buffer is None else self._buffer.size() * self._envs
