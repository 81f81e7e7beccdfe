"""Catch (Mnih et al., 2014), seen as pixels: move a paddle under a falling ball."""

from typing import Any

import gymnasium as gym
import numpy as np


class Catch(gym.Env):
    """The ball falls a row each step. The last step pays 1 for a catch and -1 for a miss; chance is about -0.4."""

    def __init__(self, size: int = 10) -> None:
        self.observation_space = gym.spaces.Box(0, 255, (size, size, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(3)  # left, stay, right
        self._size = size

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._row, self._ball, self._paddle = 0, int(self.np_random.integers(self._size)), self._size // 2
        return self._picture(), {}

    def step(self, action: Any) -> Any:
        self._row, self._paddle = self._row + 1, min(max(self._paddle + int(action) - 1, 1), self._size - 2)
        landed = self._row == self._size - 1
        reward = 0.0 if not landed else 1.0 if abs(self._ball - self._paddle) <= 1 else -1.0
        return self._picture(), reward, landed, False, {}

    def _picture(self) -> np.ndarray:
        picture = np.zeros((self._size, self._size, 3), np.uint8)
        picture[self._row, self._ball, 0] = picture[-1, self._paddle - 1 : self._paddle + 2, 2] = 255
        return picture


def expert_action(picture: np.ndarray) -> int:
    ball, paddle = picture[..., 0].max(0).argmax(), picture[-1, :, 2].argmax() + 1
    return 1 + int(np.sign(ball - paddle))
