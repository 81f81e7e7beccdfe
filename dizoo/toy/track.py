"""A walk along a track, on which the best place may be anywhere. A reward that only ever rises leads to the wall."""

from typing import Any

import gymnasium as gym
import numpy as np

STEP = 0.05


class Track(gym.Env[np.ndarray, np.ndarray]):
    """It starts near `start`, between walls at -1 and 1. Each step costs its distance from `place`, which is hidden."""

    def __init__(self, place: float = 0.0, start: float = -0.9) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self._place, self._start = place, start

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._position = self._start + self.np_random.uniform(-0.1, 0.1)
        return np.array([self._position], np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._position = min(max(self._position + STEP * float(action[0]), -1), 1)
        return np.array([self._position], np.float32), -abs(self._position - self._place), False, False, {}
