"""Keeps the raw steps of a run, and draws windows of them. It never holds a reward other than the env's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from torch import Tensor

from ding.data.buffer import Buffer
from ding.data.frames import FramePool
from ding.data.sum_tree import SumTree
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

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        """`metrics["priority"]`, where there is one, has a value for each window."""


class StoredSteps(ABC):
    """A `Buffer` in which one row is one step of every env."""

    def __init__(self, rng: np.random.Generator, to_tensor: ToTensor, pixels: bool = False) -> None:
        self._rng, self._to_tensor, self._pixels = rng, to_tensor, pixels
        self._buffer: Buffer | None = None
        self._frames: FramePool | None = None
        self._flat: Columns = {}  # views of the buffer as [row * envs + env, ...], so that a draw is one gather
        self._envs = 0
        self.added = 0

    @property
    def ready(self) -> bool:
        return self.added > 0

    def add(self, steps: Columns) -> None:
        length, self._envs = steps["obs"].shape[:2]
        if self._pixels:
            self._frames = self._frames or FramePool(steps["obs"][0, 0])
            obs, next_obs = self._frames.share(steps["obs"], steps["next_obs"])
            steps = steps | {"obs": obs, "next_obs": next_obs}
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

    def update_priorities(self, window: Batch, metrics: Batch) -> None:  # noqa: B027
        """Draws are uniform."""

    @abstractmethod
    def draws(self) -> Iterator[Batch]: ...

    @abstractmethod
    def _capacity(self) -> int:
        """In steps. A replay always holds at least one round."""

    def windows(self, starts: np.ndarray, length: int, lookback: int = 0) -> Batch:
        """A window that runs past the newest step goes on from the oldest: real steps, unlinked by `edge`."""
        assert self._buffer is not None
        index = (starts + self._envs * np.arange(-lookback, length - lookback)[:, None]) % len(self)
        edge = index // self._envs == (self._buffer._idx - 1) % self._buffer.capacity
        edge[-1] = True
        return self._gather(index) | {"edge": self._to_tensor(edge)}

    def _gather(self, index: np.ndarray) -> Batch:
        columns = {name: column.take(index, axis=0) for name, column in self._flat.items()}
        if self._frames is not None:
            columns |= {name: self._frames.join(columns[name]) for name in ("obs", "next_obs")}
        return {name: self._to_tensor(column) for name, column in columns.items()}

    def __len__(self) -> int:
        return 0 if self._buffer is None else self._buffer.size() * self._envs


class RingReplay(StoredSteps):
    """Windows that start anywhere in the recent past."""

    def __init__(self, plan: RingPlan, rng: np.random.Generator, to_tensor: ToTensor, pixels: bool = False) -> None:
        super().__init__(rng, to_tensor, pixels)
        self.plan = plan

    @property
    def ready(self) -> bool:
        return self.added >= self.plan.warm_up

    def draws(self) -> Iterator[Batch]:
        plan = self.plan
        yield self.windows(self._rng.integers(len(self), size=plan.windows), plan.length, plan.lookback)

    def _capacity(self) -> int:
        return self.plan.capacity


class PrioritizedReplay(RingReplay):
    """Draws steps by their priority (Schaul et al., 2016). A window has that of the step that it was drawn for.

    Windows gain two columns: `weight`, and `id`, the number of steps that were stored before theirs.
    """

    FLOOR = 1e-6  # no step is lost for good

    def __init__(self, plan: RingPlan, rng: np.random.Generator, to_tensor: ToTensor, pixels: bool = False) -> None:
        super().__init__(plan, rng, to_tensor, pixels)
        assert plan.priority is not None
        self._settings = plan.priority
        self._highest, self._rounds = 1.0, 0

    def add(self, steps: Columns) -> None:
        before = self.added
        super().add(steps)
        if not before:
            self._slots = len(self._flat["first"])
            self._tree = SumTree(self._slots)
        self._tree.set(np.arange(before, self.added) % self._slots, self._highest**self._settings.alpha)

    @property
    def beta(self) -> float:
        start, rounds = self._settings.beta, self._settings.anneal_rounds
        return 0.0 if start is None else start + (1 - start) * (min(self._rounds / rounds, 1) if rounds else 0)

    def draws(self) -> Iterator[Batch]:
        plan = self.plan
        slots = self._tree.find(self._rng.random(plan.windows))
        chances = self._tree.weights[slots]
        extras = {
            "weight": (chances.min() / chances) ** np.float32(self.beta),  # the largest in a draw is 1
            "id": slots + (self.added - 1 - slots) // self._slots * self._slots,
        }
        self._rounds += 1
        window = self.windows(slots, plan.length, plan.lookback)
        yield window | {name: self._to_tensor(np.tile(column, (plan.length, 1))) for name, column in extras.items()}

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        ids, priorities = window["id"][0].cpu().numpy(), metrics["priority"].flatten().cpu().numpy()
        if not np.isfinite(priorities).all():
            raise RunError("The TD error is no longer finite. Try a lower learning rate.")
        kept = ids >= self.added - len(self)  # the rest have been written over since, or are not ours
        priorities = np.maximum(priorities[kept], self.FLOOR)
        self._highest = float(priorities.max(initial=self._highest))
        self._tree.set(ids[kept] % self._slots, priorities**self._settings.alpha)


class RolloutReplay(StoredSteps):
    """The latest round, in order."""

    def __init__(self, plan: RolloutPlan, rng: np.random.Generator, to_tensor: ToTensor) -> None:
        super().__init__(rng, to_tensor)
        self._plan = plan

    def draws(self) -> Iterator[Batch]:
        rollout = self.windows(np.arange(self._envs), len(self) // self._envs)
        for _ in range(self._plan.repeats):
            yield dict(rollout)

    def _capacity(self) -> int:
        return 0


def make_replay(plan: ReplayPlan, rng: np.random.Generator, to_tensor: ToTensor, pixels: bool = False) -> StoredSteps:
    """With `pixels`, a ring keeps each frame of its observations once."""
    if isinstance(plan, RolloutPlan):
        return RolloutReplay(plan, rng, to_tensor)
    return (PrioritizedReplay if plan.priority else RingReplay)(plan, rng, to_tensor, pixels)
