"""Gymnasium wrappers of our own."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box


class HideObservation(gym.ObservationWrapper):
    """Zeroes these indices of a vector observation. Hiding velocities makes a task need memory."""

    def __init__(self, env: gym.Env, indices: Sequence[int]) -> None:
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, Box) or len(space.shape) != 1 or not all(0 <= i < space.shape[0] for i in indices):
            raise ValueError(f"env.hide_obs is {list(indices)}, which are not indices of {space}.")
        self._visible = ~np.isin(np.arange(space.shape[0]), indices)
        low, high = np.where(self._visible, space.low, space.low.clip(max=0)), space.high
        self.observation_space = Box(low, np.where(self._visible, high, high.clip(min=0)), dtype=low.dtype.type)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.where(self._visible, observation, 0)


class FireToStart(gym.Wrapper):
    """Presses FIRE after a reset, and after a lost life: some Atari games wait for it."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, options=options)
        obs, *_, info = self.env.step(1)
        self._lives = info["lives"]
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if info["lives"] < self._lives and not (terminated or truncated):
            obs, more, terminated, truncated, info = self.env.step(1)
            reward = float(reward) + float(more)
        self._lives = info["lives"]
        return obs, reward, terminated, truncated, info


class EpisodicLife(gym.Wrapper):
    """Ends an episode at each lost life of an Atari game. The next one goes on with the same game."""

    _paused: tuple[Any, dict[str, Any]] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self._paused or self.env.reset(seed=seed, options=options)
        self._paused, self._lives = None, info["lives"]
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if 0 < info["lives"] < self._lives and not (terminated or truncated):
            self._paused, terminated = (obs, info), True
        self._lives = info["lives"]
        return obs, reward, terminated, truncated, info
