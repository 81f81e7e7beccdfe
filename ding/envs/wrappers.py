"""Gymnasium wrappers of our own."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from ding.core.conformance import success_in
from ding.core.errors import InputError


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


class DelayReward(gym.Wrapper):
    """Pays the rewards of so many steps together, and what is left when an episode ends."""

    def __init__(self, env: gym.Env, steps: int) -> None:
        super().__init__(env)
        self._steps = steps
        self._owed: list[float] = []

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._owed.append(float(reward))
        if len(self._owed) < self._steps and not (terminated or truncated):
            return obs, 0.0, terminated, truncated, info
        paid, self._owed = sum(self._owed), []
        return obs, paid, terminated, truncated, info


class SuccessReward(gym.Wrapper):
    """Pays 1 for a step that reports success, or `by_goal` for one that is at its goal, and else 0.

    A goal env's `compute_reward` then pays in the same way.
    """

    def __init__(self, env: gym.Env, by_goal: bool) -> None:
        super().__init__(env)
        self._by_goal = by_goal
        if by_goal or env.has_wrapper_attr("compute_reward"):
            self.compute_reward = partial(_is_at_goal, env.get_wrapper_attr("compute_reward"))

    def step(self, action: Any) -> Any:
        obs, _, terminated, truncated, info = self.env.step(action)
        paid = self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {}) if self._by_goal else success_in(info)
        return obs, float(paid or 0), terminated, truncated, info


def _is_at_goal(compute_reward: Callable[..., Any], achieved: Any, desired: Any, info: Any) -> np.ndarray:
    return np.equal(compute_reward(achieved, desired, info), compute_reward(desired, desired, info)).astype(np.float32)


def atari_frames(env: gym.Env, frame_stack: int) -> gym.Env:
    """Up to 30 no-ops at the start, 4 frames a step, grey, 84 by 84, and stacked (Mnih et al., 2015)."""
    fires = env.unwrapped.get_action_meanings()[1] == "FIRE"  # type: ignore[attr-defined]
    env = gym.wrappers.AtariPreprocessing(env)
    return gym.wrappers.FrameStackObservation(FireToStart(env) if fires else env, frame_stack)


def atari_training(env: gym.Env) -> gym.Env:
    """A lost life ends the episode, and a reward is only its sign."""
    return gym.wrappers.TransformReward(EpisodicLife(env), lambda reward: np.sign(float(reward)))


def unit_actions(env: gym.Env) -> gym.Env:
    """Makes a Box of actions [-1, 1]."""
    if isinstance(env.action_space, gym.spaces.Dict | gym.spaces.Tuple):
        raise InputError("act_scale applies to a Box of actions, and not to a Dict, a Tuple or a team. Leave it out.")
    if not isinstance(env.action_space, Box):
        return env
    one = np.ones(env.action_space.shape, env.action_space.dtype)
    return gym.wrappers.RescaleAction(env, -one, one)


def named_wrapper(entry: Any) -> Callable[[gym.Env], gym.Env]:
    """From a callable, a `module:Name`, a name in `gymnasium.wrappers`, or `dict(type=one of those, **arguments)`."""
    arguments = dict(entry) if isinstance(entry, Mapping) else {"type": entry}
    wrapper = arguments.pop("type", None)
    if isinstance(wrapper, str):
        wrapper = getattr(gym.wrappers, wrapper) if wrapper.isidentifier() else pkgutil.resolve_name(wrapper)
    return partial(wrapper, **arguments)
