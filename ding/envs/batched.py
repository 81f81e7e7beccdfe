"""Envs that are stepped as one array: Gymnasium's own CartPole, and EnvPool's."""

import re
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AutoresetMode, VectorEnv

from ding.core.errors import InputError, describe
from ding.envs.config import EnvConfig, Role
from ding.envs.presets import AtariConfig, RegisteredEnv
from ding.envs.registered import successor

_CHANGES = ("wrappers", "hide_obs", "act_scale", "rew_clip", "norm_reward", "delay_reward_step", "env_kwargs")


def _plain_id(config: EnvConfig, manager: str) -> str:
    changed = [f"env.{key}" for key in _CHANGES if getattr(config, key, None)]
    if changed or not isinstance(config, RegisteredEnv):
        cause = f"apply {', '.join(changed)}" if changed else f"run {config.name}"
        raise InputError(f"env_manager.type {manager!r} cannot {cause}. Use 'base' or 'subprocess'.")
    return successor(config.name)[0]


class NativeCartPoles(CartPoleVectorEnv):
    """It can reset some envs alone, each by its own seed, so its episodes are those of the plain env."""

    state: Any  # [4, env]

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        if (name := _plain_id(config, "native")) not in ("CartPole-v0", "CartPole-v1"):
            raise InputError(f"env_manager.type is 'native', but Gymnasium has no NumPy vector form of {name}.")
        super().__init__(count, gym.registry[name].max_episode_steps or 500)
        super().reset(seed=0)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        for env in range(self.num_envs) if options is None else options["reset_mask"].nonzero()[0]:
            self.state[:, env] = np.random.default_rng(seed[env]).uniform(self.low, self.high, 4)
            self.steps[env], self.prev_done[env] = 0, False
        return self.state.T.astype(np.float32), {}

    def call(self, name: str, actions: Sequence[Sequence[Any]]) -> list[tuple[Any, float] | None]:
        """`repeat`, as in `vector.py`. An env that has no more actions is held where it is."""
        for t in range(max(map(len, actions))):
            held, state, steps = np.array([t >= len(own) for own in actions]), self.state.copy(), self.steps.copy()
            self.step(np.array([own[t] if t < len(own) else 0 for own in actions]))
            self.state, self.steps = np.where(held, state, self.state), np.where(held, steps, self.steps)
            self.prev_done[held] = False
        return [(obs, float(len(own))) for obs, own in zip(self.state.T, actions, strict=True)]

    def close(self, **options: Any) -> None:
        """It holds only arrays."""


class PoolEnvs(VectorEnv):
    """EnvPool seeds an env once, so its episodes cannot be played again."""

    metadata = {"autoreset_mode": AutoresetMode.DISABLED}  # noqa: RUF012

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        self._id = _plain_id(config, "env_pool")
        self._options: dict[str, Any] = {}
        if isinstance(config, AtariConfig):
            self._id = re.sub(r"^ALE/|(NoFrameskip)?-v\d$", "", self._id) + "-v5"
            training = role == "train"
            self._options = {"stack_num": config.frame_stack, "episodic_life": training, "reward_clip": training}
        try:
            import envpool
        except ImportError as error:
            raise InputError(
                f"EnvPool is not installed ({describe(error)}): pip install 'ding-rl[envpool]'."
            ) from error
        if self._id not in envpool.list_all_envs():
            raise InputError(f"env_manager.type is 'env_pool', but EnvPool has no {self._id}.")
        spec, pool = config.probe(), envpool.make_spec(self._id, **self._options)
        self.num_envs, self.single_observation_space = count, spec.observation_space
        if (pool.observation_space.shape, pool.action_space.shape) != (
            spec.observation_space.shape,
            spec.action_space.shape,
        ):
            raise InputError(f"EnvPool's {self._id} has other spaces than {config.name}. Use another env_manager.type.")
        self._make = envpool.make_gymnasium

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if options is None:
            self._pool = self._make(self._id, num_envs=self.num_envs, seed=seed[0] % 2**30, **self._options)
            self._obs = self._pool.reset()[0]
        else:
            mask, self._obs = options["reset_mask"], self._obs.copy()
            self._obs[mask] = self._pool.reset(mask.nonzero()[0].astype(np.int32))[0]
        return self._obs, {}

    def step(self, actions: Any) -> Any:
        self._obs, reward, terminated, truncated, _ = self._pool.step(actions)
        return self._obs, reward, terminated, truncated, {}

    def call(self, name: str, actions: Sequence[Sequence[Any]]) -> list[None]:
        return [None] * self.num_envs

    def close_extras(self, **options: Any) -> None:
        """Its threads end with the pool."""
