"""Draws from a fixed set of recorded steps, for a whole run or until its pretraining is done."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ding.core.types import Batch, Columns
from ding.data.replay.ring import Replay
from ding.data.replay.view import ReplayView


class DatasetFirst:
    """Stands for `dataset` while `is_alone()`, and from then on for `later`, the agent's own replay.

    Only `later` is saved, since the dataset is read again from its file.
    """

    def __init__(self, dataset: Replay, later: Replay | None, is_alone: Callable[[], bool]) -> None:
        self._dataset, self._later, self._is_alone = dataset, later, is_alone

    @property
    def _current(self) -> Replay:
        return self._dataset if self._later is None or self._is_alone() else self._later

    @property
    def ready(self) -> bool:
        return self._current is self._dataset or self._current.ready

    def add(self, steps: Columns) -> None:
        assert self._later is not None
        self._later.add(steps)

    def view(self) -> ReplayView | None:
        """In pretraining, the agent has no steps yet for a reward model to learn from."""
        if self._later is None:
            return self._dataset.view()
        return None if self._is_alone() else self._later.view()

    def draws(self) -> Iterator[Batch]:
        if self._later is None or not self._is_alone():
            return self._current.draws()
        return (window | {"expert": torch.ones_like(window["edge"])} for window in self._dataset.draws())

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        if self._later is not None and "id" in window:
            self._later.update_priorities(window, metrics)

    def state_dict(self) -> Mapping[str, Any]:
        return {"added": 0} if self._later is None else self._later.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._later is not None:
            self._later.load_state_dict(state)


def held_out_rows(episode: np.ndarray, share: float) -> np.ndarray:
    """Which steps to hold out: evenly spaced episodes, or the last steps if there are too few episodes for that."""
    chosen = np.floor((episode + 1) * share + 1e-9) > np.floor(episode * share + 1e-9)
    return chosen if chosen.any() else np.arange(len(episode)) >= len(episode) - int(share * len(episode))
