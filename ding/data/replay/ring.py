"""Keeps the raw steps of a run, and draws windows of them. It never holds a reward other than the env's."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from ding.core.errors import RunError
from ding.core.observations import Packer
from ding.core.spec import EnvSpec
from ding.core.state import Stateful
from ding.core.types import Batch, Columns, ReplayPlan, RingPlan, RolloutPlan
from ding.data.buffer import Buffer
from ding.data.replay import mirror
from ding.data.replay.frames import FramePool, numbered, referenced
from ding.data.replay.sum_tree import SumTree

ToTensor = Callable[[np.ndarray], Tensor]


class Replay(Stateful, Protocol):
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
        self._mirror: mirror.Mirror | None = None
        self._flat: Columns = {}  # views of the buffer as [row * envs + env, ...], so that a draw is one gather
        self._envs = 0
        self.added = 0

    @property
    def ready(self) -> bool:
        return self.added > 0

    def add(self, steps: Columns) -> None:
        length, self._envs = steps["obs"].shape[:2]
        if np.count_nonzero(steps["first"]):
            steps = self._with_cuts_marked(steps)
        if self._pixels:
            self._frames = self._frames or FramePool(steps["obs"][0, 0])
            obs, next_obs = self._frames.share(steps["obs"], steps["next_obs"])
            steps = steps | {"obs": obs, "next_obs": next_obs}
        if self._buffer is None:
            self._allocate(steps, max(length, self._capacity() // self._envs))
        else:
            self._buffer.store(steps)
            if self._mirror is not None:  # from the row before, which may have been marked as cut
                self._mirror.refresh(np.arange(self.added - self._envs, self.added + length * self._envs) % len(self))
        self.added += length * self._envs

    def _with_cuts_marked(self, steps: Columns) -> Columns:
        """An episode that was lost with its env has no last step. The one before the next start counts as truncated."""
        first, truncated = steps["first"], steps["truncated"].copy()
        truncated[:-1] |= first[1:] & ~steps["terminated"][:-1]
        if self._buffer is not None:
            stored, newest = self._buffer._arrays, self._buffer._idx - 1
            stored["truncated"][newest] |= first[0] & ~stored["terminated"][newest]
        return steps | {"truncated": truncated}

    def _allocate(self, steps: Columns, rows: int) -> Buffer:
        try:
            self._buffer = Buffer.from_data(steps, rows)
        except MemoryError as error:
            raise RunError(f"policy.other.replay_buffer.replay_buffer_size is too large: {error}") from None
        self._flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in self._buffer._arrays.items()}
        if not self._pixels and mirror.fits(self._flat, self._to_tensor(np.zeros(1)).device):
            self._mirror = mirror.Mirror(self._flat, self._to_tensor)
            self._mirror.refresh(np.arange(len(self)))
        return self._buffer

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """A rollout is replaced before it is drawn from again, so only a ring has state."""

    def sample(self, count: int) -> Batch:
        return self._gather(self._uniform(count))

    def _uniform(self, count: int) -> np.ndarray:
        """Steps' places. `rng.integers` takes twice as long, in checking its arguments."""
        return (self._rng.random(count) * len(self)).astype(np.intp)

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
        if length == 1 and not lookback:
            return self._gather(starts[None]) | {"edge": self._to_tensor(np.ones((1, len(starts)), bool))}
        index = (starts + self._envs * np.arange(-lookback, length - lookback)[:, None]) % len(self)
        edge = index // self._envs == (self._buffer._idx - 1) % self._buffer.capacity
        edge[-1] = True
        return self._gather(index) | {"edge": self._to_tensor(edge)}

    def _gather(self, index: np.ndarray) -> Batch:
        if self._mirror is not None:
            return self._mirror.gather(index)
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
        yield self.windows(self._uniform(plan.windows), plan.length, plan.lookback)

    def _capacity(self) -> int:
        return self.plan.capacity

    def state_dict(self) -> dict[str, Any]:
        if self._buffer is None:
            return {"added": 0}
        columns = {name: array[: self._buffer.size()] for name, array in self._buffer._arrays.items()}
        state = {"added": self.added, "rows": self._buffer.capacity, "columns": columns}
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
        self._tree.set(np.arange(before, self.added) % self._slots, self._highest**self._settings.alpha)

    def _allocate(self, steps: Columns, rows: int) -> Buffer:
        self._slots = rows * self._envs
        self._tree = SumTree(self._slots)
        return super()._allocate(steps, rows)

    def state_dict(self) -> dict[str, Any]:
        weights = self._tree.weights[: len(self)] if self.added else None
        return super().state_dict() | {"weights": weights, "highest": self._highest, "rounds": self._rounds}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._highest, self._rounds = state["highest"], state["rounds"]
        if self.added:
            self._tree.set(np.arange(len(self)), state["weights"])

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

    def add(self, steps: Columns) -> None:
        if self._buffer is not None and self._buffer.capacity != len(steps["obs"]):  # a resume changed `n_sample`
            self._buffer = self._mirror = None
            self.added = 0
        super().add(steps)

    def draws(self) -> Iterator[Batch]:
        rollout = self.windows(np.arange(self._envs), len(self) // self._envs)
        for _ in range(self._plan.repeats):
            yield dict(rollout)

    def _capacity(self) -> int:
        return 0


def step_bytes(spec: EnvSpec, frames_shared: bool) -> int:
    """The least that one step takes in a ring."""
    space = spec.observation_space
    obs = Packer(space).pack_one(copy.deepcopy(space).sample())[0]
    kept = obs.nbytes // FramePool(obs).count if frames_shared else 2 * obs.nbytes
    return kept + 4 * math.prod(spec.action_space.shape or ()) + 7


def make_replay(plan: ReplayPlan, rng: np.random.Generator, to_tensor: ToTensor, pixels: bool = False) -> StoredSteps:
    """With `pixels`, a ring keeps each frame of its observations once."""
    if isinstance(plan, RolloutPlan):
        return RolloutReplay(plan, rng, to_tensor)
    return (PrioritizedReplay if plan.priority else RingReplay)(plan, rng, to_tensor, pixels)
