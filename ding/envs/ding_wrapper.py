"""A Gymnasium env behind DI-engine's interface, for code that steps envs itself or hands them to `env_setting`."""

import copy
from pathlib import Path
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from easydict import EasyDict

from ding.config.binder import Binder
from ding.config.files import Tree, merged
from ding.core.conformance import as_flag, as_reward, first_observation
from ding.core.errors import InputError, Problems
from ding.core.registry import ENV_REGISTRY
from ding.envs import registered
from ding.envs.protocol import BaseEnv, BaseEnvTimestep
from ding.envs.video import Video
from ding.envs.wrappers import atari_frames, atari_training, named_wrapper, unit_actions


class DingEnvWrapper(BaseEnv):
    """Wraps `env`, of Gymnasium's or of the older Gym's, or makes `cfg.env_id`.

    `cfg.act_scale` makes actions [-1, 1], and `cfg.rew_clip` keeps rewards from falling below -10. `cfg.env_wrapper` is
    `default`, `mujoco_default`, `atari_default`, or a list as in `env.wrappers`.
    """

    config: Any = {"act_scale": False, "rew_clip": False, "env_wrapper": "default"}  # noqa: RUF012

    def __init__(
        self,
        env: Any = None,
        cfg: Tree | None = None,
        seed_api: bool = True,
        caller: str = "collector",
        is_gymnasium: bool = False,
    ) -> None:
        self._given, self._cfg, self._seed_api = env, EasyDict(merged(self.config, cfg or {})), seed_api
        self._env = self._make(training=caller == "collector")
        self.observation_space, self.action_space = self._env.observation_space, self._env.action_space
        self.reward_space = gym.spaces.Box(-np.inf, np.inf, (1,))
        self.spec = getattr(self._env, "spec", None)
        self._seed: int | None = None
        self._reset_info: Any = {}  # DI-engine's `reset` has no place for it, but it may hold a mask of legal actions
        if isinstance(self._env, gym.Env) and self._env.has_wrapper_attr("action_masks"):
            self.action_masks = self._env.get_wrapper_attr("action_masks")
        self._dynamic_seed, self._return = True, 0.0

    def _make(self, training: bool) -> Any:
        if self._given is None and "env_id" not in self._cfg:
            raise InputError("DingEnvWrapper needs an env, or cfg.env_id.")
        env, wrappers = self._given or registered.make(self._cfg.env_id), self._cfg.env_wrapper
        if wrappers == "atari_default":
            env = atari_training(atari_frames(env, 4)) if training else atari_frames(env, 4)
        elif isinstance(wrappers, list | tuple):
            for entry in wrappers:
                env = named_wrapper(entry)(env)
        elif wrappers not in ("default", "mujoco_default"):
            raise InputError(f"env_wrapper is {wrappers!r}. Choose default, mujoco_default, atari_default or a list.")
        return unit_actions(env) if self._cfg.act_scale else env

    def seed(self, seed: int, dynamic_seed: bool = True) -> None:
        """With `dynamic_seed` it starts a stream of episodes. Without, every episode has this seed."""
        self._seed, self._dynamic_seed = seed if self._seed_api else None, dynamic_seed

    def reset(self) -> Any:
        seed, self._seed, self._return = self._seed, None if self._dynamic_seed else self._seed, 0.0
        if isinstance(self._env, gym.Env) or not hasattr(self._env, "seed"):
            obs = first_observation(result := self._env.reset(seed=seed))
            self._reset_info = result[1]
            return _as_float32(obs)
        if seed is not None:
            self._env.seed(seed)
        return _as_float32(self._env.reset())

    def step(self, action: Any) -> BaseEnvTimestep:
        if (shape := self.action_space.shape) is not None:
            action = np.asarray(action).reshape(shape) if shape else np.asarray(action).item()
        obs, reward, *ends, info = self._env.step(action)
        reward, info = as_reward(reward), info or {}
        ends = [as_flag(end, name) for end, name in zip(ends, ("terminated", "truncated"), strict=False)]
        self._return += reward
        if any(ends):
            timed_out = not ends[0] or info.get("TimeLimit.truncated", False)
            info = {**info, "eval_episode_return": self._return, "TimeLimit.truncated": timed_out}
        reward = max(reward, -10) if self._cfg.rew_clip else reward
        return BaseEnvTimestep(_as_float32(obs), np.array([reward], np.float32), any(ends), info)

    def enable_save_replay(self, replay_path: str) -> None:
        self._env = Video(self._env, Path(replay_path))

    def clone(self, caller: str = "collector") -> Self:
        twin = copy.copy(self)
        DingEnvWrapper.__init__(twin, copy.deepcopy(self._given), self._cfg, self._seed_api, caller)
        return twin

    def close(self) -> None:
        self._env.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._env})"


class PresetEnv(DingEnvWrapper):
    """One of our env types as such a class. `dizoo` has one for each."""

    kind: ClassVar[str]
    config: Any = {"rew_clip": False}  # noqa: RUF012

    def __init__(self, cfg: Tree | None = None) -> None:
        super().__init__(cfg=cfg)

    def _make(self, training: bool) -> Any:
        problems = Problems()
        config = Binder(self._cfg, problems).bind(ENV_REGISTRY[self.kind])
        problems.raise_any()
        assert config is not None
        return config.make("train" if training and self._cfg.get("is_train", False) else "evaluate")

    @staticmethod
    def create_collector_env_cfg(cfg: EasyDict) -> list[EasyDict]:
        return [EasyDict(cfg, is_train=True)] * cfg.collector_env_num


def _as_float32(obs: Any) -> Any:
    return obs.astype(np.float32) if isinstance(obs, np.ndarray) and obs.dtype == np.float64 else obs
