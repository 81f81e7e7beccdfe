"""The replays that a policy can ask for: a ring, with or without priorities, or the latest rollout."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from ding.core.observations import Packer, packed_shape
from ding.core.spec import EnvSpec
from ding.core.state import Stateful
from ding.core.types import Batch, Columns, ReplayPlan, RingPlan, RolloutPlan
from ding.data.buffer import Buffer
from ding.data.replay.frames import FramePool
from ding.data.replay.hindsight import Hindsight
from ding.data.replay.priorities import Priorities
from ding.data.replay.storage import StoredSteps, ToTensor
from ding.data.replay.uses import Uses
from ding.data.replay.view import ReplayView


class Replay(Stateful, Protocol):
    @property
    def ready(self) -> bool:
        """Whether there is enough to train on."""

    def add(self, steps: Columns) -> None: ...

    def view(self) -> ReplayView | None:
        """The agent's own steps, for reward models to learn from. None where the data is not an env's steps."""

    def draws(self) -> Iterator[Batch]:
        """The windows of one round, [time, batch, ...]. Their `edge` column marks where the next row is not at hand."""

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        """`metrics["priority"]`, where there is one, has a value for each window."""


class UniformReplay(StoredSteps):
    """What a ring and a rollout share."""

    @property
    def ready(self) -> bool:
        return self.added > 0

    def view(self) -> ReplayView:
        return ReplayView(self)

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        """Draws are uniform."""


class RingReplay(UniformReplay):
    """Windows that start anywhere in the recent past."""

    def __init__(self, plan: RingPlan, rng: np.random.Generator, to_tensor: ToTensor, pixels: bool = False) -> None:
        super().__init__(plan.capacity, rng, to_tensor, pixels)
        self.plan = plan
        self.hindsight: Hindsight | None = None  # the builder sets it, since it needs the env
        self._uses: Uses | None = None

    def _allocate(self, steps: Columns, rows: int) -> Buffer:
        if self.plan.most_uses is not None and self._uses is None:
            self._uses = Uses(self.plan.most_uses, rows * self._envs, self.plan.trained)
        return super()._allocate(steps, rows)

    def add(self, steps: Columns) -> None:
        super().add(steps)
        if self._uses:
            self._uses.extend(self.added)

    @property
    def ready(self) -> bool:
        return self.added >= self.plan.warm_up

    def draws(self) -> Iterator[Batch]:
        if not self._uses:
            yield self.draw(self.uniform(self.plan.windows))
        elif (starts := self._unspent(self._uses)) is not None:
            yield self.draw(starts)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | (self._uses.state_dict() if self._uses else {})
        return state | ({"hindsight": self.hindsight.state_dict()} if self.hindsight else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if self._uses:
            self._uses.load_state_dict(state)
        if self.hindsight and "hindsight" in state:  # a resume may turn it on
            self.hindsight.load_state_dict(state["hindsight"])

    def _unspent(self, uses: Uses, weights: np.ndarray | None = None) -> np.ndarray | None:
        if (starts := uses.choose(self.rng, self.plan.windows, weights)) is not None:
            uses.count(self.window_places(starts, self.plan.trained, 0))
        return starts

    def draw(self, starts: np.ndarray) -> Batch:
        """The windows of the steps at these places."""
        window = self.windows(starts, self.plan.length, self.plan.lookback)
        if self.hindsight is None:
            return window
        places = self.window_places(starts, self.plan.length, self.plan.lookback)
        changed = self.hindsight.relabelled(self, starts, places)
        return window | {name: self.to_tensor(column) for name, column in changed.items()}


class PrioritizedReplay(RingReplay):
    """A window has the priority of the step that it was drawn for, and gains that step's `weight` and `id` columns."""

    def _allocate(self, steps: Columns, rows: int) -> Buffer:
        assert self.plan.priority is not None
        self.priorities = Priorities(self.plan.priority, rows * self._envs)
        return super()._allocate(steps, rows)

    def add(self, steps: Columns) -> None:
        super().add(steps)
        self.priorities.extend(self.added)

    def draws(self) -> Iterator[Batch]:
        plan = self.plan
        if not self._uses:
            slots, extras = self.priorities.draw(self.rng.random(plan.windows))
        elif (unspent := self._unspent(self._uses, self.priorities.weights)) is not None:
            slots, extras = unspent, self.priorities.columns_for(unspent)
        else:
            return
        window = self.draw(slots)
        yield window | {name: self.to_tensor(np.tile(column, (plan.length, 1))) for name, column in extras.items()}

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        self.priorities.update(window["id"][0].cpu().numpy(), metrics["priority"].flatten().cpu().numpy())

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | (self.priorities.state_dict() if self.added else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if self.added:
            self.priorities.load_state_dict(state)


class RolloutReplay(UniformReplay):
    """The latest round, in order."""

    def __init__(self, plan: RolloutPlan, rng: np.random.Generator, to_tensor: ToTensor) -> None:
        super().__init__(0, rng, to_tensor)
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

    def state_dict(self) -> dict[str, Any]:
        """The steps are replaced before they are drawn from again."""
        return {"episodes": self.episodes.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.episodes.load_state_dict(state["episodes"])


def step_bytes(spec: EnvSpec, frames_shared: bool) -> int:
    """The least that one step takes in a ring."""
    space = spec.observation_space
    obs = Packer(space).pack_one(copy.deepcopy(space).sample())[0]
    kept = obs.nbytes // FramePool(obs).count if frames_shared else 2 * obs.nbytes
    return kept + 4 * math.prod(packed_shape(spec.action_space)) + 7


def make_replay(
    plan: ReplayPlan, rng: np.random.Generator, to_tensor: ToTensor, pixels: bool = False
) -> RingReplay | RolloutReplay:
    """With `pixels`, a ring keeps each frame of its observations once."""
    if isinstance(plan, RolloutPlan):
        return RolloutReplay(plan, rng, to_tensor)
    return (PrioritizedReplay if plan.priority else RingReplay)(plan, rng, to_tensor, pixels)
