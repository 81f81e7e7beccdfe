"""Recorded steps as a replay, and the one way in which they join the agent's own."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from ding.core.errors import InputError
from ding.core.types import Batch, Columns, RingPlan
from ding.data.demos.base import Demos, as_steps
from ding.data.replay.hindsight import Hindsight
from ding.data.replay.mirror import indexable
from ding.data.replay.ring import RingReplay
from ding.data.replay.storage import ToTensor
from ding.data.replay.view import ReplayView


def one_env(demos: Demos) -> Columns:
    """Their steps, [row, 1, ...]. An episode that was cut short counts as truncated."""
    return {name: column[:, None] for name, column in as_steps(demos).items()}


class Recorded(RingReplay):
    """A fixed set of steps, [row, 1, ...], with any rewards and masks. It makes no copy of them, and saves none.

    A draw is uniform, in the windows of `plan`. Without a plan, it is all the steps in order.
    """

    is_fixed = True

    def __init__(
        self,
        steps: Columns,
        plan: RingPlan | None,
        rng: np.random.Generator,
        to_tensor: ToTensor,
        hindsight: Hindsight | None = None,
    ) -> None:
        rows, self._is_whole = len(steps["obs"]), plan is None
        plan = plan or RingPlan(capacity=rows, warm_up=0, length=rows, windows=1)
        super().__init__(replace(plan, capacity=rows, warm_up=0, priority=None, most_uses=None), rng, to_tensor)
        self.hindsight = hindsight
        self.add(steps)

    def draws(self) -> Iterator[Batch]:
        if not self._is_whole:
            yield self.draw(self.uniform(self.plan.windows))
        elif self._mirror is not None:
            yield self.draw(np.zeros(1, int))
        else:  # on a CPU, these are views: a round that reads only a few of the steps must not copy them all
            columns = self.columns | {"edge": np.arange(len(self)) == len(self) - 1}
            yield {name: self.to_tensor(np.require(column, None, "W")[:, None]) for name, column in columns.items()}

    def minibatches(self, updates: int, batch_size: int) -> Batch:
        """Observations and their actions, [update, batch, ...], as a cloning term takes them."""
        return self.gather(self.rng.integers(len(self), size=(updates, batch_size)), ("obs", "action"))

    def state_dict(self) -> dict[str, Any]:
        return {"added": 0} | ({"hindsight": self.hindsight.state_dict()} if self.hindsight else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict({**state, "added": 0})  # an online run's replay has no place here


class Mixed:
    """A replay whose draws are, in a `share` of their windows, recorded steps. An `expert` column marks those.

    They are spread evenly, so that each minibatch that is cut from a draw has that share, to within one window.
    While `is_alone()`, as in pretraining, all windows are recorded ones.
    """

    _FILLERS = {"weight": 1, "id": -1}  # noqa: RUF012  (any other column that the recording lacks is 0)

    def __init__(self, own: RingReplay, recorded: Recorded, share: float, is_alone: Callable[[], bool] = bool) -> None:
        self._own, self._recorded, self._is_alone = own, recorded, is_alone
        self.add, self.state_dict, self.load_state_dict = own.add, own.state_dict, own.load_state_dict
        recorded.with_episode_ids = own.with_episode_ids
        self._count = math.ceil(own.plan.windows * Fraction(str(share)))
        if self._count and (spacing := 1 / Fraction(str(share))).denominator == 1:
            self._places: Any = slice(None, None, int(spacing))  # it is several times as fast to write through
        elif self._count:
            self._places = own.to_tensor(np.array([int(number * spacing) for number in range(self._count)]))

    @property
    def ready(self) -> bool:
        return self._is_alone() or self._own.ready

    def view(self) -> ReplayView | None:
        """In pretraining, the agent has no steps yet for a reward model to learn from."""
        return None if self._is_alone() else self._own.view()

    def draws(self) -> Iterator[Batch]:
        if self._is_alone():
            return (window | {"expert": torch.ones_like(window["edge"])} for window in self._recorded.draws())
        return map(self._mixed, self._own.draws()) if self._count else self._own.draws()

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        if "id" in window:
            self._own.update_priorities(window, metrics)

    def _mixed(self, window: Batch) -> Batch:
        expert = self._recorded.draw(self._recorded.uniform(self._count))
        if "next_obs_mask" in window and "next_obs_mask" not in expert:
            raise InputError(
                "The env gives masks of legal actions, but the recorded steps hold none, so their targets would "
                "rest on illegal actions. Record them again, or give the file action_mask and next_action_mask. "
                "To train without masks, set env.use_action_mask=False."
            )
        for name in window:
            column = window[name] = indexable(window[name])
            column[:, self._places] = expert[name].to(column.dtype) if name in expert else self._FILLERS.get(name, 0)
        window["expert"] = torch.zeros_like(window["edge"])
        window["expert"][:, self._places] = True
        return window


def held_out_rows(episode: np.ndarray, share: float) -> np.ndarray:
    """Which steps to hold out: evenly spaced episodes, or the last steps if there are too few episodes for that."""
    chosen = np.floor((episode + 1) * share + 1e-9) > np.floor(episode * share + 1e-9)
    return chosen if chosen.any() else np.arange(len(episode)) >= len(episode) - int(share * len(episode))
