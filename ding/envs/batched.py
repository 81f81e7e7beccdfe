"""Envs that are stepped as one array: Gymnasium's own CartPole, and EnvPool's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import flatdim
from gymnasium.vector import AutoresetMode, VectorEnv

from ding.core.errors import InputError
from ding.envs.config import EnvConfig, Role
from ding.envs.presets import AtariConfig, RegisteredEnv
from ding.envs.registered import listing, successor
from ding.utils.extras import import_extra

_CHANGES = (
    "wrappers",
    "hide_obs",
    "success_reward",
    "act_scale",
    "rew_clip",
    "norm_reward",
    "delay_reward_step",
    "env_kwargs",
)
_POOL_NAMES = {"use_contact_forces": "use_contact_force"}
_IMPLIED_BY_ID = (
    ("LunarLanderContinuous-v3", "continuous", True),
    ("FrozenLake-v1", "map_name", "4x4"),
    ("FrozenLake8x8-v1", "map_name", "8x8"),
)
"""Settings that EnvPool has no option for, since its id already means them."""


def _plain_id(config: EnvConfig, manager: str) -> str:
    changed = [f"env.{key}" for key in _CHANGES if getattr(config, key, None)]
    if changed or not isinstance(config, RegisteredEnv):
        cause = f"apply {', '.join(changed)}" if changed else f"run {config.name}"
        raise _cannot(manager, cause)
    return successor(config.name)[0]


def _cannot(manager: str, cause: str) -> InputError:
    return InputError(f"env_manager.type {manager!r} cannot {cause}. Use 'base' or 'subprocess'.")


def _require_stock_env(listed: EnvSpec, manager: str) -> None:
    """These managers have their own code for each id, so they would ignore a user's under the same id."""
    module = listed.entry_point if isinstance(listed.entry_point, str) else listed.entry_point.__module__
    if listed.additional_wrappers or not module.startswith(("gymnasium.", "ale_py.")):
        raise _cannot(manager, f"run the class or the wrappers that {listed.id} is registered with")


def _atari_options(
    config: AtariConfig, role: Role, listed: EnvSpec, settings: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """EnvPool's options for what `AtariConfig` does, and the id's other settings, such as sticky actions."""
    others = {"repeat_action_probability": 0.25} | settings  # ALE's default, where EnvPool's is 0
    others.pop("frameskip", None)  # `AtariConfig` sets its own
    frames = [limit for limit in (others.pop("max_num_frames_per_episode", None), listed.max_episode_steps) if limit]
    options = {"stack_num": config.frame_stack, "episodic_life": role == "train", "reward_clip": role == "train"}
    return options | {"max_episode_steps": min(frames) // 4 if frames else None}, others


class NativeCartPoles(CartPoleVectorEnv):
    """Gymnasium's vector CartPole, with a seed for each env's reset, so its episodes equal the plain env's."""

    state: Any  # [4, env]

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        if (name := _plain_id(config, "native")) not in ("CartPole-v0", "CartPole-v1"):
            raise InputError(f"env_manager.type is 'native', but Gymnasium has no NumPy vector form of {name}.")
        _require_stock_env(listed := listing(name), "native")
        if listed.kwargs:
            raise _cannot("native", f"apply {', '.join(listed.kwargs)}, which {name} is registered with")
        super().__init__(count, listed.max_episode_steps or 500)
        super().reset(seed=0)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        for env in range(self.num_envs) if options is None else options["reset_mask"].nonzero()[0]:
            self.state[:, env] = np.random.default_rng(seed[env]).uniform(self.low, self.high, 4)
            self.steps[env], self.prev_done[env] = 0, False
        return self.state.T.astype(np.float32), {}

    def call(self, name: str, actions: Sequence[Sequence[Any]]) -> list[tuple[Any, float] | None]:
        """`repeat`, as in `member.py`. An env that has no more actions is held where it is."""
        for t in range(max(map(len, actions))):
            held, state, steps = np.array([t >= len(own) for own in actions]), self.state.copy(), self.steps.copy()
            self.step(np.array([own[t] if t < len(own) else 0 for own in actions]))
            self.state, self.steps = np.where(held, state, self.state), np.where(held, steps, self.steps)
            self.prev_done[held] = False
        return [(obs, float(len(own))) for obs, own in zip(self.state.T, actions, strict=True)]

    def close(self, **options: Any) -> None:
        """It holds only arrays."""


class PoolEnvs(VectorEnv):
    """EnvPool seeds an env once, so its episodes cannot be played again.

    It is given the settings that the id has in Gymnasium, where evaluation runs.
    """

    metadata = {"autoreset_mode": AutoresetMode.DISABLED}  # noqa: RUF012

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        self._id, listed = _plain_id(config, "env_pool"), listing(config.name)
        settings = {**listed.kwargs, **successor(config.name)[1]}
        self._options: dict[str, Any] = {"max_episode_steps": listed.max_episode_steps}
        if isinstance(config, AtariConfig):
            self._id = settings.pop("game", listed.name).title().replace("_", "") + "-v5"
            self._options, settings = _atari_options(config, role, listed, settings)
        envpool = import_extra("envpool", "envpool", "env_manager.type 'env_pool'")
        if self._id not in envpool.list_all_envs():
            raise InputError(f"env_manager.type is 'env_pool', but EnvPool has no {self._id}.")
        known = envpool.make_spec(self._id).config._fields
        for name, value in settings.items():
            if _POOL_NAMES.get(name, name) in known:
                self._options[_POOL_NAMES.get(name, name)] = value
            elif (self._id, name, value) not in _IMPLIED_BY_ID:
                raise _cannot("env_pool", f"apply {name}={value!r}, which {config.name} is registered with")
        self._options = {name: value for name, value in self._options.items() if value is not None}
        spec, pool = config.probe(), envpool.make_spec(self._id, **self._options)
        _require_stock_env(listed, "env_pool")
        self.num_envs, self.single_observation_space = count, spec.observation_space
        self.single_action_space = spec.action_space
        if config.use_action_mask and listed.name == "Taxi":  # the one env of Gymnasium's that gives a mask
            raise _cannot("env_pool", f"give {self._id}'s mask of legal actions (env.use_action_mask=False ignores it)")
        pairs = (pool.observation_space, spec.observation_space), (pool.action_space, spec.action_space)
        if any(theirs.shape != ours.shape or flatdim(theirs) != flatdim(ours) for theirs, ours in pairs):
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
