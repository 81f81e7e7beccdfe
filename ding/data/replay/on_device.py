"""Replays for steps that come as tensors. They stay on their device, and only the places to draw are sent there."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ding.core.errors import RunError
from ding.core.types import Batch, ReplayPlan, RingPlan, RolloutPlan
from ding.data.replay.ring import RingReplay
from ding.data.replay.storage import ToTensor


class DeviceRing(RingReplay):
    """It draws uniformly, and keeps no index of episodes."""

    columns: Any  # tensors, [row * envs + env, ...]

    def add(self, steps: Any) -> None:
        length, self._envs = steps["obs"].shape[:2]
        if not self.columns:
            self._make_room(steps, max(length, self._capacity // self._envs))
        newest = self.newest_row * self._envs
        # A step that is followed by a start, and has no end of its own, counts as truncated.
        truncated = steps["truncated"] | torch.cat([steps["first"][1:], steps["truncated"][-1:]]) & ~steps["terminated"]
        if self.added:
            last = slice(newest, newest + self._envs)
            self.columns["truncated"][last] |= steps["first"][0] & ~self.columns["terminated"][last]
        start = self.added % (size := self._rows * self._envs)
        for name, column in (steps | {"truncated": truncated}).items():
            head, tail = (rows := column.flatten(0, 1))[: size - start], rows[size - start :]
            self.columns[name][start : start + len(head)], self.columns[name][: len(tail)] = head, tail
        self.added += length * self._envs

    def _make_room(self, steps: Batch, rows: int) -> None:
        self._rows = rows
        try:
            self.columns = {name: c.new_empty(rows * self._envs, *c.shape[2:]) for name, c in steps.items()}
        except RuntimeError as error:
            raise RunError(f"policy.other.replay_buffer.replay_buffer_size is too large: {error}") from None

    @property
    def newest_row(self) -> int:
        return (self.added // self._envs - 1) % self._rows

    def gather(self, places: np.ndarray, names: Collection[str] | None = None) -> Batch:
        index = self.to_tensor(places.ravel())
        return {
            name: self.columns[name].index_select(0, index).unflatten(0, places.shape) for name in names or self.columns
        }

    def state_dict(self) -> dict[str, Any]:
        if not self.added:
            return {"added": 0}
        columns = {
            name: c[: len(self)].unflatten(0, (-1, self._envs)).to("cpu", copy=True) for name, c in self.columns.items()
        }
        return {"added": self.added, "rows": self._rows, "columns": columns}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["added"]:
            steps = {name: self.to_tensor(column) for name, column in state["columns"].items()}
            self.added, self._envs = state["added"], steps["first"].shape[1]
            self._make_room(steps, state["rows"])
            for name, column in steps.items():
                self.columns[name][: len(self)] = column.flatten(0, 1)

    def __len__(self) -> int:
        return self.added and min(self.added, self._rows * self._envs)


class DeviceRollout(DeviceRing):
    """The latest round, in order."""

    def __init__(self, plan: RolloutPlan, rng: np.random.Generator, to_tensor: ToTensor) -> None:
        super().__init__(RingPlan(capacity=0, warm_up=1, length=1, windows=0), rng, to_tensor)
        self._repeats = plan.repeats

    def draws(self) -> Iterator[Batch]:
        rollout = {name: column.unflatten(0, (-1, self._envs)) for name, column in self.columns.items()}
        edge = torch.zeros_like(rollout["first"])
        edge[-1].fill_(True)
        for _ in range(self._repeats):
            yield rollout | {"edge": edge}

    def add(self, steps: Any) -> None:
        self.columns, self.added = {}, 0  # what was drawn from the last round may still be read
        super().add(steps)

    def state_dict(self) -> dict[str, Any]:
        """The steps are replaced before they are drawn from again."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """There is nothing to restore."""


def device_replay(plan: ReplayPlan, rng: np.random.Generator, to_tensor: ToTensor) -> DeviceRing:
    return DeviceRollout(plan, rng, to_tensor) if isinstance(plan, RolloutPlan) else DeviceRing(plan, rng, to_tensor)
