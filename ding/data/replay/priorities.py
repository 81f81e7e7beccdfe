"""Prioritised replay (Schaul et al., 2016): which steps to draw, and how to weigh them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ding.core.errors import RunError
from ding.core.types import Columns, Prioritization
from ding.data.replay.sum_tree import SumTree


class Priorities:
    """One for each slot of a ring. A step's id is the number of steps that were stored before it."""

    FLOOR = 1e-6  # no step is lost for good

    def __init__(self, settings: Prioritization, slots: int) -> None:
        self._settings, self._slots, self._tree = settings, slots, SumTree(slots)
        self._highest, self._rounds, self._added = 1.0, 0, 0

    @property
    def beta(self) -> float:
        start, rounds = self._settings.beta, self._settings.anneal_rounds
        return 0.0 if start is None else start + (1 - start) * (min(self._rounds / rounds, 1) if rounds else 0)

    def extend(self, added: int) -> None:
        """Give the highest priority so far to the new steps, up to a total of `added`."""
        self._tree.set(np.arange(self._added, added) % self._slots, self._highest**self._settings.alpha)
        self._added = added

    def draw(self, shares: np.ndarray) -> tuple[np.ndarray, Columns]:
        """From uniform numbers to slots, with each one's importance `weight` and `id`."""
        slots = self._tree.find(shares)
        return slots, self.columns_for(slots)

    @property
    def weights(self) -> np.ndarray:
        """Each slot's chance, but for a factor."""
        return self._tree.weights

    def columns_for(self, slots: np.ndarray) -> Columns:
        """Call it once a draw."""
        chances = self._tree.weights[slots]
        weight = (chances.min() / chances) ** np.float32(self.beta)  # the largest in a draw is 1
        self._rounds += 1
        return {"weight": weight, "id": slots + (self._added - 1 - slots) // self._slots * self._slots}

    def update(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        if not np.isfinite(priorities).all():
            raise RunError("The TD error is no longer finite. Try a lower learning rate.")
        kept = ids >= max(self._added - self._slots, 0)  # the rest have been written over since, or are the expert's
        priorities = np.maximum(priorities[kept], self.FLOOR)
        self._highest = float(priorities.max(initial=self._highest))
        self._tree.set(ids[kept] % self._slots, priorities**self._settings.alpha)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self._tree.weights[: min(self._added, self._slots)],
            "highest": self._highest,
            "rounds": self._rounds,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._highest, self._rounds, self._added = state["highest"], state["rounds"], state["added"]
        self._tree.set(np.arange(len(state["weights"])), state["weights"])
