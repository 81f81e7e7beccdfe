"""Draws windows of demonstrations, alone or mixed into a replay's draws."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ding.core.types import Batch, Columns, RingPlan
from ding.data.demos.base import Demos, as_steps
from ding.data.replay.ring import RingReplay, ToTensor


def expert_replay(demos: Demos, plan: RingPlan, rng: np.random.Generator, to_tensor: ToTensor) -> RingReplay:
    """All the demonstrations, drawn uniformly. An episode that was cut short counts as truncated."""
    replay = RingReplay(dataclasses.replace(plan, capacity=len(demos), priority=None), rng, to_tensor)
    replay.add({name: column[:, None] for name, column in as_steps(demos).items()})
    return replay


class ExpertMix:
    """Every other window of a draw is the expert's, marked in an `expert` column. `sample` is the agent's alone."""

    _FILLERS = {"weight": 1, "id": -1}  # noqa: RUF012  (any other column that the expert lacks is 0)

    def __init__(self, replay: RingReplay, demos: Demos, rng: np.random.Generator, to_tensor: ToTensor) -> None:
        self._replay = replay
        plan = dataclasses.replace(replay.plan, windows=-(-replay.plan.windows // 2))
        self._expert = expert_replay(demos, plan, rng, to_tensor)

    @property
    def ready(self) -> bool:
        return self._replay.ready

    def add(self, steps: Columns) -> None:
        self._replay.add(steps)

    def sample(self, count: int) -> Batch:
        return self._replay.sample(count)

    def draws(self) -> Iterator[Batch]:
        for window, expert in zip(self._replay.draws(), self._expert.draws(), strict=True):
            for name, column in window.items():
                column[:, ::2] = expert.get(name, self._FILLERS.get(name, 0))
            window["expert"] = torch.zeros_like(window["edge"])
            window["expert"][:, ::2] = True
            yield window

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        self._replay.update_priorities(window, metrics)

    def state_dict(self) -> dict[str, Any]:
        return self._replay.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._replay.load_state_dict(state)
