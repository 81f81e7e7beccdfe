"""DeepSea (Osband et al., 2020): a task that random exploration solves once in 2^size episodes."""

from typing import Any

import gymnasium as gym
import numpy as np


class DeepSea(gym.Env[np.ndarray, np.int64]):
    """A size by size grid, seen one-hot. Each step goes down a row, and a column left or right.

    Which action means right is fixed at random for each cell, by `layout_seed`. Going right costs 0.01 / size, and
    pays 1 more in the last column, so the best return is 0.99 and the easiest is 0.
    """

    def __init__(self, size: int = 20, layout_seed: int = 0) -> None:
        self.size = size
        self.observation_space = gym.spaces.Box(0, 1, (size * size,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self._right = np.random.default_rng(layout_seed).integers(2, size=(size, size))
        self._row = self._column = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._row = self._column = 0
        return self._observe(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict]:
        right = action == self._right[self._row, self._column]
        reward = (self._column == self.size - 1) - 0.01 / self.size if right else 0.0
        self._row += 1
        self._column = min(self._column + 1, self.size - 1) if right else max(self._column - 1, 0)
        return self._observe(), reward, self._row == self.size, False, {}

    def expert_action(self, obs: np.ndarray) -> int:
        return int(self._right.flat[obs.argmax()])

    def _observe(self) -> np.ndarray:
        obs = np.zeros(self.size * self.size, np.float32)
        if self._row < self.size:
            obs[self._row * self.size + self._column] = 1
        return obs
