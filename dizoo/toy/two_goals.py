"""A fixed-horizon task with two goals, where only demonstrations can say which one is meant."""

from typing import Any

import gymnasium as gym
import numpy as np

GOALS = {"left": np.array([-0.6, 0.5]), "right": np.array([0.6, 0.5])}
SPEED, RADIUS = 0.15, 0.2
DIRECTIONS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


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


class TwoGoalsByChoices(TwoGoals):
    """The same, with an action that is not a Box.

    With `kind="multi_discrete"`, each axis has a choice of back, stay and ahead. With `"hybrid"`, the action is a
    choice of four directions, and a speed.
    """

    def __init__(self, kind: str, goal: str | None = None) -> None:
        super().__init__(goal)
        hybrid = gym.spaces.Dict({"direction": gym.spaces.Discrete(4), "speed": gym.spaces.Box(0, 3, (1,))})
        self.action_space: Any = {"multi_discrete": gym.spaces.MultiDiscrete([3, 3]), "hybrid": hybrid}[kind]

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        return super().step(
            DIRECTIONS[action["direction"]] * action["speed"] if isinstance(action, dict) else action - 1
        )

    def nearest(self, push: np.ndarray) -> Any:
        """The action that comes nearest to this one of `TwoGoals`."""
        if isinstance(self.action_space, gym.spaces.MultiDiscrete):
            return push.round().astype(int) + 1
        return {"direction": (DIRECTIONS @ push).argmax(), "speed": np.abs(push).max(keepdims=True)}


def expert_action(obs: np.ndarray, goal: str, rng: np.random.Generator) -> np.ndarray:
    """Heads for the goal, with a shaky hand."""
    return np.clip(0.5 * (GOALS[goal] - obs) / SPEED + rng.normal(0, 0.2, 2), -1, 1).astype(np.float32)
