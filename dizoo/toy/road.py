"""Steering along a winding road. The expert never leaves its middle, so it never shows how to get back there."""

from typing import Any

import gymnasium as gym
import numpy as np

STEP = 0.1


class Road(gym.Env[np.ndarray, np.ndarray]):
    """It observes the offset from the middle, the heading, and the road's bend. Each step on the road pays 1."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self._state = np.zeros(3, np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._state = np.array([0, 0, self.np_random.uniform(-0.6, 0.6)], np.float32)
        return self._state, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        offset, heading, bend = self._state
        heading += STEP * (4 * (np.clip(action[0], -1, 1) - bend) + 2 * offset)  # the road slopes to both sides
        offset += STEP * heading
        bend = np.clip(bend + self.np_random.normal(0, 0.1), -0.6, 0.6)
        self._state = np.array([offset, heading, bend], np.float32)
        is_off = bool(abs(offset) > 0.5)
        return self._state, float(not is_off), is_off, False, {}


def expert_action(obs: np.ndarray) -> np.ndarray:
    offset, heading, bend = obs
    return np.clip([bend - offset - heading], -1, 1).astype(np.float32)
