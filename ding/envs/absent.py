"""The env type of a run that has a dataset, and no env."""

from dataclasses import dataclass, replace
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from ding.config.files import Tree
from ding.config.settings import setting
from ding.core.errors import InputError
from ding.core.registry import ENV_REGISTRY
from ding.core.spec import EnvSpec, space_content, space_from
from ding.envs.config import EnvConfig, Role, checked_spec

_MOST_OPTIONS = 64  # whole numbers that range wider, as a pointer's pixels do, are amounts


def _parse_space(value: Any) -> gym.Space:
    """A saved config holds a space in plain values."""
    try:
        return value if isinstance(value, gym.Space) else space_from(value)
    except (KeyError, TypeError, ValueError, AttributeError):
        example = "dict(n=4) or dict(low=-1, high=1, shape=[3])"
        raise ValueError(f"must be a Gymnasium space, or a dict such as {example}, not {value!r:.60}") from None


@ENV_REGISTRY.register("none")
@dataclass(frozen=True, kw_only=True)
class AbsentEnvConfig(EnvConfig):
    """No env, for `bc` and the offline policies. It is what a config without an `env` section has."""

    observation_space: Any = setting(
        "observation_space", None, "A Gymnasium space. None takes the dataset's shapes.", _parse_space
    )
    action_space: Any = setting(
        "action_space", None, "A Gymnasium space. None is the range of the dataset's actions.", _parse_space
    )

    max_episode_steps: int | None = setting(
        "max_episode_steps", None, "The time limit. An episode of the dataset that lasts this long was cut.", at_least=1
    )

    name = "none"
    evaluates = False

    def make_unwrapped(self, role: Role, index: int) -> gym.Env:
        raise InputError("This config has no env, and one is needed here. Give it an env.type and an env.env_id.")

    def with_spaces_of(self, obs: np.ndarray, action: np.ndarray) -> Self:
        """A space that was given stays."""
        return replace(
            self,
            observation_space=self.observation_space or _observations_like(obs),
            action_space=self.action_space or _actions_like(action),
        )

    def probe(self) -> EnvSpec:
        if self.observation_space is None or self.action_space is None:
            raise InputError("This config has no env, so it needs policy.collect.data_path and an offline policy.")
        return checked_spec(
            EnvSpec(self.name, self.observation_space, self.action_space, self.max_episode_steps, self.hide_obs)
        )

    def saved_objects(self) -> Tree:
        spaces = {name: getattr(self, name) for name in ("observation_space", "action_space")}
        return super().saved_objects() | {name: space and space_content(space) for name, space in spaces.items()}


def _observations_like(column: np.ndarray) -> gym.Space:
    if column.dtype.names:
        return Dict([(name, _observations_like(column[name])) for name in column.dtype.names])
    if column.dtype == np.uint8 and column.ndim > 2:
        return Box(0, 255, column.shape[1:], np.uint8)
    if column.dtype.kind in "iu" and column.ndim == 1:
        return _choices(column)
    return Box(-np.inf, np.inf, column.shape[1:] or (1,))


def _actions_like(column: np.ndarray) -> gym.Space:
    if column.dtype.names:
        return Dict([(name, _actions_like(column[name])) for name in column.dtype.names])
    if column.size == len(column) and column.dtype.kind != "f":
        return _choices(column)
    may_be_choices = not (column % 1).any() and np.ptp(column.astype(float)) < _MOST_OPTIONS
    if may_be_choices and column.dtype.kind != "f":
        start = np.minimum(column.min(0).astype(int), 0)
        return MultiDiscrete(column.max(0) + 1 - start, start=start)
    if may_be_choices or column.dtype.kind != "f":
        raise InputError(
            "The dataset's actions are whole numbers, which may be choices or amounts. "
            "Set env.action_space, as in dict(n=4) or dict(low=-1, high=1, shape=[1])."
        )
    values = column.reshape(len(column), *(column.shape[1:] or (1,))).astype(np.float32)
    return Box(values.min(0), values.max(0))


def _choices(column: np.ndarray) -> Discrete:
    start = min(int(column.min()), 0)
    return Discrete(int(column.max()) + 1 - start, start=start)
