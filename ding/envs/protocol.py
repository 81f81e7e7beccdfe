"""DI-engine's interface for a user's own env. `ding.compat.env` adapts it to Gymnasium's."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from easydict import EasyDict

from ding.config.files import copy_tree


class BaseEnvTimestep(NamedTuple):
    """When `done`, `info` holds `eval_episode_return`, and `TimeLimit.truncated` if a time limit was the cause."""

    obs: Any
    reward: Any
    done: bool
    info: dict[str, Any]


class BaseEnv(ABC):
    """A subclass is built as `Env(cfg)`, and has an `observation_space` and an `action_space`."""

    config: Any = None
    """Defaults for `cfg`, as a dict."""

    action_space: Any

    @abstractmethod
    def reset(self) -> Any:
        """Start an episode, and return its first observation."""

    @abstractmethod
    def step(self, action: np.ndarray) -> BaseEnvTimestep:
        """A Discrete action comes as an array of one."""

    @abstractmethod
    def seed(self, seed: int, dynamic_seed: bool = True) -> None:
        """Called before every `reset`, with that episode's seed and `dynamic_seed=False`."""

    def close(self) -> None:  # noqa: B027
        """Free what the env holds."""

    def random_action(self) -> np.ndarray:
        return np.array(self.action_space.sample(), ndmin=1)

    def enable_save_replay(self, replay_path: str) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no enable_save_replay")

    @classmethod
    def default_config(cls) -> EasyDict:
        return EasyDict(copy_tree(cls.config or {}))

    @staticmethod
    def create_collector_env_cfg(cfg: EasyDict) -> list[EasyDict]:
        """One config for each env that collects."""
        return [cfg] * cfg.collector_env_num

    @staticmethod
    def create_evaluator_env_cfg(cfg: EasyDict) -> list[EasyDict]:
        return [cfg] * cfg.evaluator_env_num
