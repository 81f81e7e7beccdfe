"""A user's `BaseEnv`, as an env type and as a Gymnasium env."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
from easydict import EasyDict
from gymnasium import spaces

from ding.config.files import Tree, merged
from ding.config.objects import plain, restored, saved
from ding.config.settings import OpenSection, settings_of, unbind
from ding.core.conformance import as_flag, as_reward, conformer
from ding.core.errors import describe
from ding.envs.config import EnvConfig, Role
from ding.envs.protocol import BaseEnv
from ding.envs.rendering import choose_mujoco_backend
from ding.utils.log import logger


@dataclass(frozen=True, kw_only=True)
class UserEnvConfig(EnvConfig, OpenSection):
    """`lists` are the configs of `env_setting`, for collecting and for evaluating. Without them, the class says."""

    maker: Callable[..., Any] = BaseEnv
    lists: Sequence[Sequence[Tree]] = field(default=())

    no_effect = ()  # the user's env may read any key

    @property
    def name(self) -> str:
        return getattr(self.maker, "__name__", None) or plain(self.maker)

    def make_unwrapped(self, role: Role, index: int) -> gym.Env:
        configs = self._configs(collecting=role in ("train", "record") or not self.evaluator_env_num)
        env = self.maker(EasyDict(configs[index % len(configs)]))
        return env if isinstance(env, gym.Env) else UserEnv(env, judging=role in ("evaluate", "film"))

    def starting_at(self, first: int) -> Self:
        """For a Ray collector, whose env 0 is env `first` of the run, and must get that env's config."""
        configs = self._configs(collecting=True)
        own = [configs[(first + index) % len(configs)] for index in range(len(configs))]
        return replace(self, lists=(own, own))

    def _configs(self, collecting: bool) -> Sequence[Tree]:
        if self.lists:
            return self.lists[0 if collecting else 1]
        maker: Any = self.maker
        config = EasyDict(merged(merged(unbind(self), maker.default_config()), restored(self.raw, "env")))
        return maker.create_collector_env_cfg(config) if collecting else maker.create_evaluator_env_cfg(config)

    def saved_objects(self) -> Tree:
        ours = {declared.key.partition(".")[0] for declared in settings_of(type(self)).values()}
        return super().saved_objects() | saved({key: value for key, value in self.raw.items() if key not in ours})

    def make(self, role: Role = "evaluate", index: int = 0) -> gym.Env:
        """`act_scale` is the env's own business: it scales its actions itself."""
        env = super().make(role, index)
        if self.act_scale and isinstance(inner := env.unwrapped, UserEnv):
            inner.takes_unit_actions = True
        return env

    def filmed(self, env: gym.Env, folder: Path) -> gym.Env:
        if not isinstance(env, UserEnv):
            return super().filmed(env, folder)
        choose_mujoco_backend()
        try:
            env.inner.enable_save_replay(str(folder))
        except NotImplementedError as error:
            logger.warning("No video is recorded (%s).", describe(error))
        return env


class UserEnv(gym.Env):
    """With `judging`, the last reward of an episode is raised or lowered so that its sum is `eval_episode_return`."""

    TRIES = 100  # of a step that the env calls abnormal
    takes_unit_actions = False

    def __init__(self, inner: BaseEnv, judging: bool) -> None:
        self.inner, self._judging = inner, judging
        if getattr(inner, "observation_space", None) is None:  # many make their spaces in the first reset
            self._seed(0)
            inner.reset()
        self.observation_space = as_gymnasium(getattr(inner, "observation_space"))  # noqa: B009
        self._conform = conformer(self.observation_space)
        self.action_space = as_gymnasium(inner.action_space)
        if hasattr(inner, "action_masks"):
            self.action_masks = inner.action_masks
        self.spec = spec if isinstance(spec := getattr(inner, "spec", None), gym.envs.registration.EnvSpec) else None

    def _seed(self, seed: int) -> None:
        parameters = inspect.signature(self.inner.seed).parameters
        self.inner.seed(seed, **({"dynamic_seed": False} if "dynamic_seed" in parameters else {}))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._seed(seed % 2**32)
        self._return, self._obs = 0.0, self._shaped(self.inner.reset())
        return self._obs, getattr(self.inner, "_reset_info", {})

    def step(self, action: Any) -> Any:
        space = self.action_space
        if self.takes_unit_actions and isinstance(space, spaces.Box):
            action = (2 * (action - space.low) / (space.high - space.low) - 1).astype(space.dtype)
        for _ in range(self.TRIES):
            obs, reward, done, info = self.inner.step(action if space.shape is None else np.array(action, ndmin=1))
            done, info = as_flag(done, "done"), info or {}
            if not info.get("abnormal"):
                break
            if done:  # the episode stops where it was, and keeps its bootstrap
                return self._obs, 0.0, False, True, {}
        else:
            raise RuntimeError(f"{self.TRIES} steps in a row were abnormal.")
        reward, self._obs = as_reward(reward), self._shaped(obs)
        if done and self._judging and "eval_episode_return" in info:
            reward = np.asarray(info["eval_episode_return"]).item() - self._return
        self._return += reward
        timed_out = bool(done and info.get("TimeLimit.truncated"))
        return self._obs, reward, done and not timed_out, timed_out, info

    def _shaped(self, obs: Any) -> Any:
        space = self.observation_space
        return obs if space.shape is None else np.array(self._conform(obs), space.dtype)

    def close(self) -> None:
        self.inner.close()


def as_gymnasium(space: Any) -> Any:
    """The older Gym's spaces have the same names and fields."""
    if isinstance(space, gym.Space):
        return space
    kind = type(space).__name__
    if kind == "Box":
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if kind in ("Discrete", "MultiBinary", "MultiDiscrete"):
        return getattr(spaces, kind)(space.nvec if kind == "MultiDiscrete" else space.n)
    if isinstance(parts := getattr(space, "spaces", None), Mapping):
        return spaces.Dict([(key, as_gymnasium(part)) for key, part in parts.items()])
    return space if parts is None else spaces.Tuple(map(as_gymnasium, parts))
