"""Draws indices in proportion to their weights, a batch at a time, at a cost that grows with the log of their count."""

import numpy as np


class SumTree:
    """Each node has 16 children, which lie side by side in memory. Sums are recomputed, so they never drift."""

    FAN = 16

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = [np.zeros((-(-size // self.FAN), self.FAN), np.float32)]  # the leaves first
        while (nodes := len(self._levels[-1])) > 1:
            self._levels.append(np.zeros((-(-nodes // self.FAN), self.FAN)))
        self.weights = self._levels[0].reshape(-1)

    def set(self, index: np.ndarray, weight: np.ndarray | float) -> None:
        self.weights[index] = weight
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            index = index // self.FAN
            parents.reshape(-1)[index] = children.take(index, axis=0).sum(1, dtype=np.float64)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """The index at each of these shares, from [0, 1), of the total weight. One of weight 0 is never found."""
        rows, index = np.arange(len(shares)), np.zeros(len(shares), np.int64)
        for level in reversed(self._levels):
            weights = level.take(index, axis=0)
            sums = weights.cumsum(1, dtype=np.float64)
            target = shares * sums[:, -1]
            child = (sums > target[:, None]).argmax(1)
            weight = weights[rows, child]
            shares = ((target - sums[rows, child]) / weight + 1).clip(0, 1 - 1e-12)
            index = index * self.FAN + child
        return index
