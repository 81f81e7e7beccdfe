"""Rovers: any number of them as one torch tensor. Each is paid for moving at the velocity that it is told."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

TURN, STEPS = 0.3, 100  # radians in a step, at most; in an episode


class Rovers(VectorEnv):
    """A rover observes its velocity and its command, both as it faces, and its heading. It pushes two ways, and turns.

    The task leaves its turning free, which is its style. One that goes too fast has crashed.
    """

    def __init__(self, num_envs: int, device: str = "cpu") -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs, self.device, self.max_episode_steps = num_envs, device, STEPS
        self.single_observation_space, self.single_action_space = (
            gym.spaces.Box(-4, 4, (6,)),
            gym.spaces.Box(-1, 1, (3,)),
        )
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._state = self._starts()
        return self._observe(), {}

    def step(self, actions: Any) -> Any:
        actions = actions.clamp(-1, 1)
        velocity, command, heading, time = self._state.split([2, 2, 1, 1], 1)
        velocity, turn = 0.9 * velocity + 0.3 * actions[:, :2], TURN * actions[:, 2:]
        self._state = torch.cat([_turned(velocity, -turn), _turned(command, -turn), heading + turn, time + 1], 1)
        reward = (-2 * (velocity - command).square().sum(1)).exp()
        terminated, truncated = velocity.square().sum(1) > 4, time[:, 0] + 1 >= STEPS
        info = {"final_obs": self._observe()}
        self._state = torch.where((terminated | truncated)[:, None], self._starts(), self._state)
        return self._observe(), reward, terminated, truncated, info

    def _starts(self) -> Tensor:
        draws = 2 * self.np_random.random((self.num_envs, 6), np.float32) - 1
        return torch.from_numpy(draws * np.array([0, 0, 1, 1, math.pi, 0], np.float32)).to(
            self.device, non_blocking=True
        )

    def _observe(self) -> Tensor:
        heading = self._state[:, 4:5]
        return torch.cat([self._state[:, :4], heading.cos(), heading.sin()], 1)


def _turned(vectors: Tensor, angle: Tensor) -> Tensor:
    x, y = vectors.split(1, 1)
    return torch.cat([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], 1)


def pirouette(obs: np.ndarray, way: int) -> np.ndarray:
    """A script that does the task while it spins: to the left with `way=1`, and to the right with -1."""
    return np.append(np.clip((obs[2:4] - 0.9 * obs[:2]) / 0.3, -1, 1), 0.7 * way).astype(np.float32)
