"""Vector forms of a registered env: the one that its id lists, and EnvPool's."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import flatdim
from gymnasium.vector import AutoresetMode, VectorEnv

from ding.core.errors import InputError, describe
from ding.core.spec import EnvSpec as Spec
from ding.envs.config import EnvConfig, Role
from ding.envs.presets import AtariConfig, RegisteredEnv
from ding.envs.registered import listing, successor
from ding.envs.simulator import Simulator
from ding.utils.extras import import_extra

_CHANGES = ("wrappers", "hide_obs", "act_scale", "rew_clip", "norm_reward", "delay_reward_step")
_POOL_NAMES = {"use_contact_forces": "use_contact_force"}
_IMPLIED_BY_ID = (
    ("LunarLanderContinuous-v3", "continuous", True),
    ("FrozenLake-v1", "map_name", "4x4"),
    ("FrozenLake8x8-v1", "map_name", "8x8"),
)
"""Settings that EnvPool has no option for, since its id already means them."""


def _plain_id(config: EnvConfig, manager: str, *changes: str) -> str:
    changed = [f"env.{key}" for key in (*_CHANGES, *changes) if getattr(config, key, None)]
    if changed or not isinstance(config, RegisteredEnv):
        cause = f"apply {', '.join(changed)}" if changed else f"run {config.name}"
        raise _cannot(manager, cause)
    return successor(config.name)[0]


def _cannot(manager: str, cause: str) -> InputError:
    return InputError(f"env_manager.type {manager!r} cannot {cause}. Use 'base' or 'subprocess'.")


def _require_stock_env(listed: EnvSpec, manager: str) -> None:
    """These have their own code for each id, so they would ignore a user's under the same id."""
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


def native_simulator(config: Any, spec: Spec) -> Simulator:
    """Evaluation is on the plain env, so the two must be alike."""
    listed = listing(_plain_id(config, "native"))
    if listed.vector_entry_point is None:
        raise InputError(f"env_manager.type is 'native', but {listed.id} has no vector entry point. Use 'base'.")
    if str(listed.vector_entry_point).startswith("gymnasium."):
        _require_stock_env(listed, "native")
    if listed.additional_wrappers or type(config).make_unwrapped is not RegisteredEnv.make_unwrapped:
        raise _cannot("native", f"apply the wrappers that {listed.id} has here")
    try:
        simulator = Simulator(config.make_vector(), config.name, config.use_action_mask)
    except (TypeError, ImportError, gym.error.Error) as error:
        raise _cannot("native", f"make {listed.id}'s vector env ({describe(error)})") from error
    if (simulator.observation_space, simulator.action_space) != (spec.observation_space, spec.action_space):
        simulator.env.close()
        raise _cannot("native", f"run {listed.id}, whose vector env has other spaces than the plain one")
    return simulator


class PoolEnvs(VectorEnv):
    """EnvPool seeds an env once, so its episodes cannot be played again.

    It is given the settings that the id has in Gymnasium, where evaluation runs.
    """

    metadata = {"autoreset_mode": AutoresetMode.DISABLED}  # noqa: RUF012

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        self._id, listed = _plain_id(config, "env_pool", "env_kwargs", "success_reward"), listing(config.name)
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
