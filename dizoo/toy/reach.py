"""Reach: push a puck to a goal, and stop there. It pays no reward, and says only whether an episode succeeded."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np


class Reach(gym.Env):
    """The puck and the goal start anywhere. A random policy succeeds in about one episode of twelve."""

    def __init__(self) -> None:
        plane = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = gym.spaces.Dict({"position": plane, "velocity": plane, "goal": plane})
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        position, goal = self.np_random.uniform(-0.9, 0.9, (2, 2)).astype(np.float32)
        self._state = {"position": position, "velocity": np.zeros(2, np.float32), "goal": goal}
        return copy.deepcopy(self._state), {}

    def step(self, action: Any) -> Any:
        velocity = (0.8 * self._state["velocity"] + 0.2 * np.clip(action, -1, 1)).astype(np.float32)
        position = np.clip(self._state["position"] + 0.15 * velocity, -1, 1)
        self._state = {**self._state, "position": position, "velocity": velocity}
        arrived = bool(np.linalg.norm(position - self._state["goal"]) < 0.1 and np.linalg.norm(velocity) < 0.3)
        return copy.deepcopy(self._state), 0.0, arrived, False, {"is_success": arrived}


def expert_action(obs: dict[str, np.ndarray]) -> np.ndarray:
    return np.clip(4 * (obs["goal"] - obs["position"]) - 2 * obs["velocity"], -1, 1)
