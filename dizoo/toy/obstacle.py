"""Two ways round an obstacle. It pays no reward, and says whether the goal was reached."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

SPEED, WALL, REACH, SIDE = 0.06, np.array([0.35, 0.15]), 0.12, 32
DIRECTIONS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])


class Obstacle(gym.Env):
    """A point starts just below a wall, and the goal is somewhere above it. Touching the wall ends the episode.

    `actions` is `"box"`, a push; `"multi_discrete"`, back, stay or ahead on each axis; or `"dict"`, a direction and a
    speed. It observes the point and the goal, or with `pixels`, a picture of them.
    """

    def __init__(self, actions: str = "box", pixels: bool = False) -> None:
        self.observation_space = Box(0, 255, (SIDE, SIDE, 3), np.uint8) if pixels else Box(-1, 1, (4,))
        hybrid = Dict({"direction": Discrete(len(DIRECTIONS)), "speed": Box(0, 1, (1,))})
        self.action_space: Any = {"box": Box(-1, 1, (2,)), "multi_discrete": MultiDiscrete([3, 3]), "dict": hybrid}[
            actions
        ]
        self._pixels = pixels

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform([[-0.2, -0.6], [-0.4, 0.6]], [[0.2, -0.5], [0.4, 0.8]])
        self.time = 0
        return self._observed(), {}

    def step(self, action: Any) -> Any:
        if isinstance(self.action_space, Dict):
            push = DIRECTIONS[action["direction"]] * action["speed"]
        else:
            push = np.clip(action, -1, 1) if isinstance(self.action_space, Box) else action - 1
        self.position, self.time = np.clip(self.position + SPEED * push, -1, 1), self.time + 1
        has_arrived = bool(np.linalg.norm(self.position - self.goal) < REACH)
        has_ended = has_arrived or bool((np.abs(self.position) < WALL).all())
        return self._observed(), 0.0, has_ended, False, {"is_success": has_arrived}

    def nearest(self, push: np.ndarray) -> Any:
        """The action that comes nearest to a push."""
        if isinstance(self.action_space, Dict):
            return {"direction": (DIRECTIONS @ push).argmax(), "speed": np.abs(push).max(keepdims=True)}
        return push if isinstance(self.action_space, Box) else push.round().astype(int) + 1

    def _observed(self) -> np.ndarray:
        if not self._pixels:
            return np.concatenate([self.position, self.goal]).astype(np.float32)
        grid = np.stack(np.meshgrid(*2 * [np.linspace(-1, 1, SIDE)]), -1)
        spots = [np.exp(-np.square(grid - centre).sum(-1) / 0.01) for centre in (self.position, self.goal)]
        return (255 * np.stack([*spots, (np.abs(grid) < WALL).all(-1)], -1)).astype(np.uint8)


class Demonstrator:
    """A script with a person's habits.

    It walks up to the wall, picks a side at random, has a shaky hand, and stops now and then.
    """

    def __init__(self) -> None:
        self._side, self._pause = 1, 0

    def __call__(self, _: Any, env: Any) -> Any:
        task, rng = env.unwrapped, env.unwrapped.np_random
        if task.time == 0:
            self._side, self._pause = rng.choice([-1, 1]), rng.integers(8)
        elif not self._pause and rng.random() < 0.05:
            self._pause = rng.integers(2, 8)
        if self._pause:
            self._pause -= 1
            return task.nearest(np.zeros(2, np.float32))
        x, y = task.position
        if y > 0.3:
            aim = task.goal
        elif y < -0.32 and self._side * x < 0.45:
            aim = np.array([x, 0.0])
        else:
            aim = np.array([0.6 * self._side, 0.5 if self._side * x > 0.45 or y > -0.15 else -0.27])
        push = (aim - task.position) / np.abs(aim - task.position).max() + rng.normal(0, 0.1, 2)
        return task.nearest(push.clip(-1, 1).astype(np.float32))
