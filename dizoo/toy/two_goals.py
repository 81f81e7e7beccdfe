"""A fixed-horizon task with two goals, where only demonstrations can say which one is meant."""

from typing import Any

import gymnasium as gym
import numpy as np

GOALS = {"left": np.array([-0.6, 0.5]), "right": np.array([0.6, 0.5])}
SPEED, RADIUS = 0.15, 0.2


class TwoGoals(gym.Env[np.ndarray, np.ndarray]):
    """A point in a square starts near the bottom. Neither goal is in a corner, so it has to stop there.

    The reward is 1 for each step within reach of `goal`. With `goal=None` it is always 0.
    """

    def __init__(self, goal: str | None = None) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self._goal = None if goal is None else GOALS[goal]
        self._position = np.zeros(2, np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._position = self.np_random.uniform([-0.2, -0.6], [0.2, -0.4]).astype(np.float32)
        return self._position, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._position = np.clip(self._position + SPEED * action, -1, 1).astype(np.float32)
        reached = self._goal is not None and np.linalg.norm(self._position - self._goal) < RADIUS
        return self._position, float(reached), False, False, {}


def expert_action(obs: np.ndarray, goal: str, rng: np.random.Generator) -> np.ndarray:
    """Heads for the goal, with a shaky hand."""
    return np.clip(0.5 * (GOALS[goal] - obs) / SPEED + rng.normal(0, 0.2, 2), -1, 1).astype(np.float32)
