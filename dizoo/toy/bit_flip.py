"""Flipping bits (Andrychowicz et al., 2017): a goal that random play reaches about once in 2^bits steps."""

from typing import Any

import gymnasium as gym
import numpy as np


class BitFlip(gym.Env):
    """Each action flips one bit. Matching the goal pays 1, and ends the episode. The time limit is `bits` steps."""

    def __init__(self, bits: int = 15) -> None:
        self.bits = bits
        pattern = gym.spaces.MultiBinary(bits)
        self.observation_space = gym.spaces.Dict({"achieved_goal": pattern, "desired_goal": pattern})
        self.action_space = gym.spaces.Discrete(bits)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._state = self._goal = self.np_random.integers(2, size=self.bits, dtype=np.int8)
        while np.array_equal(self._state, self._goal):
            self._goal = self.np_random.integers(2, size=self.bits, dtype=np.int8)
        self._steps = 0
        return self._observe(), {}

    def step(self, action: Any) -> Any:
        self._state[action] ^= 1
        self._steps += 1
        is_there = bool(self.compute_terminated(self._state, self._goal, {}))
        return self._observe(), float(is_there), is_there, self._steps >= self.bits, {"is_success": is_there}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return self.compute_terminated(achieved_goal, desired_goal, info).astype(np.float32)

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return np.asarray((achieved_goal == desired_goal).all(-1))

    def _observe(self) -> dict[str, np.ndarray]:
        return {"achieved_goal": self._state.copy(), "desired_goal": self._goal.copy()}
