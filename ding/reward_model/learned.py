"""A learned reward outside its run: as a function, and as a Gymnasium wrapper."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ding.accel.runtime import Runtime
from ding.core.errors import InputError
from ding.core.observations import Packer, as_records, is_nested
from ding.core.types import Columns
from ding.reward_model.base import Annotator, Context
from ding.reward_model.mixer import Mixer
from ding.reward_model.saved import SavedReward, require_same_spaces
from ding.utils.files import PathLike
from ding.utils.process_lock import float32_by_default


def load_reward(path: PathLike) -> "LearnedReward":
    """The reward that a run ended with, from its folder or from a file in its `reward_model/ckpt`."""
    return LearnedReward(SavedReward(path))


class LearnedReward:
    """The reward that a policy was trained on, weights and all. It no longer changes. Made by `load_reward`."""

    def __init__(self, saved: SavedReward) -> None:
        self._spec, self._path, self._runtime = saved.spec, saved.path, Runtime()
        context = Context(saved.spec, self._runtime, saved.gamma, saved.bootstraps_ends)
        with float32_by_default():
            self._mixer = Mixer(saved.terms(context), self._runtime)

    def __call__(
        self,
        obs: Any,
        action: ArrayLike,
        next_obs: Any,
        terminated: ArrayLike = False,
        env_reward: ArrayLike = 0.0,
        truncated: ArrayLike = False,
    ) -> np.ndarray:
        """A reward for each row. To a model that reads history, the rows are in order, from an episode's start."""
        outcome = {"terminated": terminated, "truncated": truncated, "env_reward": env_reward}
        return self._score(self._mixer.annotator(), obs, action, next_obs, outcome, first=True, episode=0)

    def wrap(self, env: gym.Env) -> gym.Env:
        """`env`, paying this reward. Its own is kept in `info["env_reward"]`."""
        require_same_spaces(self._spec, env.observation_space, env.action_space, self._path)
        return _RewardWrapper(env, self)

    def _score(
        self,
        annotate: Annotator,
        obs: Any,
        action: Any,
        next_obs: Any,
        outcome: dict[str, Any],
        first: bool,
        episode: int,
    ) -> np.ndarray:
        observations, actions = self._spec.observation_space, self._spec.action_space
        steps: Columns = {}
        given = {"obs": (obs, observations), "action": (action, actions), "next_obs": (next_obs, observations)}
        for name, (values, space) in given.items():
            column = steps[name] = _packed(values, space)
            shape = column.shape[1:] if space.shape is None else space.shape
            if column.shape != (*steps["obs"].shape[:1], *shape) or not column.ndim:
                raise InputError(f"{name} has shape {column.shape}; it needs one row of shape {shape} a step.")
        rows = len(steps["obs"])
        for name, values in outcome.items():
            steps[name] = np.full(rows, values, np.float32 if name == "env_reward" else bool)
        starts = np.append(False, steps["terminated"] | steps["truncated"])[:rows]
        steps["first"], steps["episode"] = (np.arange(rows) == 0) & first, episode + starts.cumsum()
        steps = annotate({name: column[:, None] for name, column in steps.items()})
        return self._mixer.score(self._runtime.batch(steps))["reward"][:, 0].numpy()


def _packed(values: Any, space: gym.Space) -> np.ndarray:
    if not is_nested(space):
        return Packer(space).pack(values)
    records = as_records(values)
    return Packer(space).pack(records if records.dtype.names else tuple(records.T))


class _RewardWrapper(gym.Wrapper):
    def __init__(self, env: gym.Env, reward: LearnedReward) -> None:
        super().__init__(env)
        self._reward, self._annotate = reward, reward._mixer.annotator()
        self._episode = -1

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs, self._first = copy.deepcopy(obs), True
        self._episode += 1
        return obs, info

    def step(self, action: Any) -> Any:
        obs, env_reward, terminated, truncated, info = self.env.step(action)
        outcome = {"terminated": terminated, "truncated": truncated, "env_reward": env_reward}
        (reward,) = self._reward._score(
            self._annotate, [self._obs], [action], [obs], outcome, self._first, self._episode
        )
        self._obs, self._first = copy.deepcopy(obs), False
        return obs, float(reward), terminated, truncated, {**info, "env_reward": env_reward}
