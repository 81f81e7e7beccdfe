"""What every env type shares: its settings, and how one env is made from them."""

import math
import numbers
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from ding.config.settings import Section, setting
from ding.envs.wrappers import HideObservation
from ding.utils.errors import InputError, describe
from ding.utils.observations import unsupported
from ding.utils.types import Task


def _any_number(value: Any) -> float:
    if not isinstance(value, numbers.Real) or math.isnan(value):
        raise ValueError(f"must be a number, not {value!r}")
    return float(value)


@dataclass(frozen=True, kw_only=True)
class EnvConfig(Section, ABC):
    collector_env_num: int = setting("collector_env_num", 8, "Envs that collect training data.", at_least=1)
    evaluator_env_num: int = setting("evaluator_env_num", 4, "Envs that play evaluation episodes.", at_least=1)
    n_evaluator_episode: int = setting("n_evaluator_episode", 4, "Episodes in one evaluation.", at_least=1)
    stop_value: float = setting(
        "stop_value", 1e10, "Training stops once an evaluation's mean return reaches this.", _any_number
    )
    max_eval_steps: int = setting(
        "max_eval_steps", 30_000, "An evaluation episode that lasts this long is cut, so that it ends.", at_least=1
    )
    act_scale: bool = setting("act_scale", False, "Make a Box action space [-1, 1].")
    wrappers: tuple[Any, ...] = setting(
        "wrappers",
        (),
        "Wrappers, innermost first. Each is a callable, a `module:Name`, a name in `gymnasium.wrappers`, "
        "or `dict(type=one of those, **arguments)`.",
        parse=lambda value: tuple(value) if isinstance(value, list | tuple) else (value,),
    )
    hide_obs: tuple[int, ...] = setting("hide_obs", (), "Indices of the observation to zero.", at_least=0)
    shared_memory: bool = setting("manager.shared_memory", True, "Subprocess envs send observations by shared memory.")

    no_effect = (
        "replay_path",
        *(f"manager.{key}" for key in ("reset_inplace", "max_retry", "step_timeout", "reset_timeout")),
    )
    fixed = {"manager.auto_reset": True}  # noqa: RUF012

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call this env."""

    @abstractmethod
    def make_unwrapped(self) -> gym.Env:
        """One env, before `act_scale` and `wrappers`."""

    def for_training(self, env: gym.Env) -> gym.Env:
        """The wrappers that only envs that collect training data get."""
        return env

    def make(self, training: bool = False) -> gym.Env:
        env = self.for_training(self.make_unwrapped()) if training else self.make_unwrapped()
        if self.act_scale and isinstance(env.action_space, Box):
            one = np.ones(env.action_space.shape, env.action_space.dtype)
            env = gym.wrappers.RescaleAction(env, -one, one)
        for entry in self.wrappers:
            env = _wrapper(entry)(env)
        return HideObservation(env, self.hide_obs) if self.hide_obs else env

    def problems(self) -> list[str]:
        found = []
        for index, entry in enumerate(self.wrappers):
            try:
                _wrapper(entry)
            except (ImportError, AttributeError, TypeError, ValueError) as error:
                found.append(f"wrappers.{index} is {entry!r}, which is no wrapper: {describe(error)}")
        return found

    def probe(self) -> Task:
        """Make one env, read its spaces, and close it."""
        try:
            env = self.make()
        except Exception as error:  # the user's env or arguments can raise anything
            raise InputError(f"The env {self.name} cannot be made: {describe(error)}") from error
        observations, actions, spec = env.observation_space, env.action_space, env.spec
        env.close()
        for path, leaf in unsupported(observations):
            raise InputError(
                f"The env {self.name} has {leaf} as {'.'.join(['observation_space', *path])}. Use env.wrappers to make "
                "it a Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
            )
        if not isinstance(actions, Box | Discrete):
            raise InputError(
                f"The env {self.name} has {actions} as action_space. Use env.wrappers to make it a Box or Discrete."
            )
        if isinstance(actions, Box) and not np.issubdtype(actions.dtype, np.floating):
            raise InputError(f"The env {self.name} acts in {actions}. A Box of actions must hold floats.")
        return Task(self.name, observations, actions, spec.max_episode_steps if spec else None, self.hide_obs)


def _wrapper(entry: Any) -> Callable[[gym.Env], gym.Env]:
    arguments = dict(entry) if isinstance(entry, Mapping) else {"type": entry}
    wrapper = arguments.pop("type", None)
    if isinstance(wrapper, str):
        wrapper = getattr(gym.wrappers, wrapper) if wrapper.isidentifier() else pkgutil.resolve_name(wrapper)
    return partial(wrapper, **arguments)
