"""The env types: any Gymnasium id, and DI-engine's names for some of them."""

import importlib
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from ding.config.settings import REQUIRED, setting
from ding.envs.config import EnvConfig
from ding.utils.errors import describe
from ding.utils.registry import ENV_REGISTRY


@ENV_REGISTRY.register("gymnasium")
@dataclass(frozen=True, kw_only=True)
class GymnasiumConfig(EnvConfig):
    """Any env that `gymnasium.make` knows."""

    env_id: str = setting("env_id", REQUIRED, "A registered Gymnasium id, or `module:Id` to import a module first.")
    env_kwargs: dict[str, Any] = setting("env_kwargs", {}, "Arguments for `gymnasium.make`.")

    @property
    def name(self) -> str:
        return self.env_id

    def make_unwrapped(self) -> gym.Env:
        return gym.make(self.env_id, **{"disable_env_checker": True, **self.env_kwargs})

    def problems(self) -> list[str]:
        module, _, env_id = self.env_id.rpartition(":")
        try:
            if module:
                importlib.import_module(module)
            if not any(known.startswith(f"{env_id}-v") for known in gym.registry):  # no version means the newest
                gym.spec(env_id)
        except (ImportError, gym.error.Error) as error:
            return [f"env_id is {self.env_id!r}, which cannot be found: {describe(error)}", *super().problems()]
        return super().problems()


@ENV_REGISTRY.register("cartpole")
@dataclass(frozen=True, kw_only=True)
class CartPoleConfig(EnvConfig):
    """CartPole-v0: CartPole with episodes of at most 200 steps."""

    name = "CartPole-v0"
    no_effect = (*EnvConfig.no_effect, "env_id")

    def make_unwrapped(self) -> gym.Env:
        return gym.make("CartPole-v1", max_episode_steps=200, disable_env_checker=True)


@ENV_REGISTRY.register("pendulum")
@dataclass(frozen=True, kw_only=True)
class PendulumConfig(EnvConfig):
    """Pendulum-v1."""

    continuous: bool = setting("continuous", True, "False gives 11 evenly spaced torques.")

    name = "Pendulum-v1"
    no_effect = (*EnvConfig.no_effect, "env_id")

    def make_unwrapped(self) -> gym.Env:
        env = gym.make("Pendulum-v1", disable_env_checker=True)
        if self.continuous:
            return env
        torques = np.linspace([-2], [2], 11, dtype=np.float32)
        return gym.wrappers.TransformAction(env, lambda index: torques[index], gym.spaces.Discrete(11))
