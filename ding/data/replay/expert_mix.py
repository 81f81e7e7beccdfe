"""Draws windows of demonstrations, alone or mixed into a replay's draws."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from ding.core.errors import InputError
from ding.core.types import Batch, Columns, RingPlan
from ding.data.demos.base import Demos, as_steps, known_transitions
from ding.data.replay.mirror import indexable
from ding.data.replay.ring import RingReplay
from ding.data.replay.storage import ToTensor
from ding.data.replay.view import ReplayView


def recorded_replay(steps: Columns, plan: RingPlan, rng: np.random.Generator, to_tensor: ToTensor) -> RingReplay:
    """All these steps, [row, 1, ...], drawn uniformly. An episode that was cut short counts as truncated."""
    replay = RingReplay(
        dataclasses.replace(plan, capacity=len(steps["obs"]), priority=None, most_uses=None), rng, to_tensor
    )
    replay.is_fixed = True
    replay.add(steps)
    return replay


def one_env(demos: Demos) -> Columns:
    """Their steps, [row, 1, ...]."""
    return {name: column[:, None] for name, column in as_steps(demos).items()}


def expert_replay(
    demos: Demos, plan: RingPlan, rng: np.random.Generator, to_tensor: ToTensor, ignore_done: bool = False
) -> RingReplay:
    """The steps that can be given a target. With `ignore_done`, that reads the observation after a termination too."""
    return recorded_replay(one_env(known_transitions(demos, ignore_done)), plan, rng, to_tensor)


class ExpertMix:
    """Makes a share of the windows of each draw the expert's, and marks them in an `expert` column.

    They are spread evenly, so that each minibatch that is cut from the draw has that share, to within one window.
    """

    _FILLERS = {"weight": 1, "id": -1}  # noqa: RUF012  (any other column that the expert lacks is 0)

    def __init__(self, replay: RingReplay, expert: RingReplay, share: float) -> None:
        if not 0 < share <= 1:
            raise InputError(f"The expert's share of a draw must be above 0 and at most 1, not {share}.")
        self._replay, spacing = replay, 1 / Fraction(str(share))
        places = [int(number * spacing) for number in range(math.ceil(replay.plan.windows / spacing))]
        # A slice is several times as fast to write through.
        self._places = (
            slice(None, None, int(spacing)) if spacing.denominator == 1 else replay.to_tensor(np.array(places))
        )
        self._expert, self._count = expert, len(places)
        self._expert.with_episode_ids = replay.with_episode_ids

    @property
    def ready(self) -> bool:
        return self._replay.ready

    def add(self, steps: Columns) -> None:
        self._replay.add(steps)

    def view(self) -> ReplayView:
        return self._replay.view()

    def draws(self) -> Iterator[Batch]:
        for window in self._replay.draws():
            expert = self._expert.draw(self._expert.uniform(self._count))
            if "next_obs_mask" in window and "next_obs_mask" not in expert:
                raise InputError(
                    "The env gives masks of legal actions, but the recorded steps hold none, so their targets would "
                    "rest on illegal actions. Record them again, or give the file action_mask and next_action_mask. "
                    "To train without masks, set env.use_action_mask=False."
                )
            for name in window:
                column = window[name] = indexable(window[name])
                column[:, self._places] = (
                    expert[name].to(column.dtype) if name in expert else self._FILLERS.get(name, 0)
                )
            window["expert"] = torch.zeros_like(window["edge"])
            window["expert"][:, self._places] = True
            yield window

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        self._replay.update_priorities(window, metrics)

    def state_dict(self) -> dict[str, Any]:
        return self._replay.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._replay.load_state_dict(state)
