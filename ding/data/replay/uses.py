"""A limit on how often each step of a ring is trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np


class Uses:
    """A count for each slot. A window is drawn only for a step that has uses left."""

    def __init__(self, most: float, slots: int, trained: int) -> None:
        """`trained` is how many steps a window uses. Windows of several may overlap, and so pass the limit a little."""
        self._trained = trained
        self._most, self._counts, self._added = most, np.zeros(slots, np.int64), 0

    def extend(self, added: int) -> None:
        """The new steps, up to a total of `added`, have not been used."""
        self._counts[np.arange(self._added, added) % len(self._counts)] = 0
        self._added = added

    def choose(self, rng: np.random.Generator, count: int, weights: np.ndarray | None = None) -> np.ndarray | None:
        """That many different slots, in proportion to any weights. None if there are too few until more steps come."""
        usable = np.flatnonzero(self._counts[: self._added] < self._most)
        if len(usable) < count or (self._most - self._counts[usable]).sum() < count * self._trained:
            return None
        chances = None if weights is None else weights[usable] / weights[usable].sum(dtype=np.float64)
        return rng.choice(usable, count, replace=False, p=chances)

    def count(self, places: np.ndarray) -> None:
        np.add.at(self._counts, places, 1)

    def state_dict(self) -> dict[str, Any]:
        return {"uses": self._counts[: self._added]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A run that was saved without a limit starts counting."""
        self._added, saved = state["added"], state.get("uses", ())
        self._counts[: len(saved)] = saved
