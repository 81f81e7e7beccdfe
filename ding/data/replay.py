"""Keeps the raw steps of a run, and draws windows of them. It never holds a reward other than the env's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from torch import Tensor

from ding.data.buffer import Buffer
from ding.utils.errors import RunError
from ding.utils.types import Batch, Columns, ReplayPlan, RingPlan, RolloutPlan

ToTensor = Callable[[np.ndarray], Tensor]


class Replay(Protocol):
    @property
    def ready(self) -> bool:
        """Whether there is enough to train on."""

    def add(self, steps: Columns) -> None: ...

    def sample(self, count: int) -> Batch:
        """Single steps of the agent's, drawn uniformly: [count, ...]."""

    def draws(self) -> Iterator[Batch]:
        """The windows of one round, [time, batch, ...]. Their `edge` column marks where the next row is not at hand."""


class _StoredSteps(ABC):
    """A `Buffer` in which one row is one step of every env."""

    def __init__(self, rng: np.random.Generator, to_tensor: ToTensor) -> None:
        self._rng, self._to_tensor = rng, to_tensor
        self._buffer: Buffer | None = None
        self._flat: Columns = {}  # views of the buffer as [row * envs + env, ...], so that a draw is one gather
        self._envs = 0
        self.added = 0

    @property
    def ready(self) -> bool:
        return self.added > 0

    def add(self, steps: Columns) -> None:
        length, self._envs = steps["obs"].shape[:2]
        if self._buffer is None:
            try:
                self._buffer = Buffer.from_data(steps, max(length, self._capacity() // self._envs))
            except MemoryError as error:
                raise RunError(f"policy.other.replay_buffer.replay_buffer_size is too large: {error}") from None
            self._flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in self._buffer._arrays.items()}
        else:
            self._buffer.store(steps)
        self.added += length * self._envs

    def sample(self, count: int) -> Batch:
        return self._gather(self._rng.integers(len(self), size=count))

    @abstractmethod
    def _capacity(self) -> int:
        """In steps. A replay always holds at least one round."""

    def _windows(self, starts: np.ndarray, length: int) -> Batch:
        """A window that runs past the newest step goes on from the oldest: real steps, unlinked by `edge`."""
        assert self._buffer is not None
        index = (starts + self._envs * np.arange(length)[:, None]) % len(self)
        edge = index // self._envs == (self._buffer._idx - 1) % self._buffer.capacity
        edge[-1] = True
        return self._gather(index) | {"edge": self._to_tensor(edge)}

    def _gather(self, index: np.ndarray) -> Batch:
        return {name: self._to_tensor(column.take(index, axis=0)) for name, column in self._flat.items()}

    def __len__(self) -> int:
        return 0 if self._buffer is None else self._buffer.size() * self._envs


class RingReplay(_StoredSteps):
    """Windows that start anywhere in the recent past."""

    def __init__(self, plan: RingPlan, rng: np.random.Generator, to_tensor: ToTensor) -> None:
        super().__init__(rng, to_tensor)
        self._plan = plan

    @property
    def ready(self) -> bool:
        return self.added >= self._plan.warm_up

    def draws(self) -> Iterator[Batch]:
        yield self._windows(self._rng.integers(len(self), size=self._plan.windows), self._plan.length)

    def _capacity(self) -> int:
        return self._plan.capacity


class RolloutReplay(_StoredSteps):
    """The latest round, in order."""

    def __init__(self, plan: RolloutPlan, rng: np.random.Generator, to_tensor: ToTensor) -> None:
        super().__init__(rng, to_tensor)
        self._plan = plan

    def draws(self) -> Iterator[Batch]:
        rollout = self._windows(np.arange(self._envs), len(self) // self._envs)
        for _ in range(self._plan.repeats):
            yield dict(rollout)

    def _capacity(self) -> int:
        return 0


def make_replay(plan: ReplayPlan, rng: np.random.Generator, to_tensor: ToTensor) -> Replay:
    return RingReplay(plan, rng, to_tensor) if isinstance(plan, RingPlan) else RolloutReplay(plan, rng, to_tensor)
