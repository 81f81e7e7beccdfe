"""The env types: any Gymnasium id, a function, and DI-engine's names for some of them."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from ding.config.files import Tree
from ding.config.objects import is_note, plain, restored, saved
from ding.config.settings import REQUIRED, default, setting
from ding.core.errors import InputError, describe
from ding.core.registry import ENV_REGISTRY
from ding.core.spec import EnvSpec
from ding.envs import registered
from ding.envs.config import EnvConfig, Role
from ding.envs.simulator import Simulator
from ding.envs.sole import count_for, held, sole_simulator
from ding.envs.team import is_team
from ding.envs.wrappers import DelayReward, atari_frames, atari_training
from ding.utils.log import logger


def _one_env(name: str) -> tuple[str, dict[str, Any]]:
    """The `name` and `fixed` of a type that stands for this id alone."""
    return name, {**EnvConfig.fixed, "env_id": name}


@dataclass(frozen=True, kw_only=True)
class RegisteredEnv(EnvConfig):
    """The base of the types that `gymnasium.make` builds. Each sets `name`, its Gymnasium id."""

    env_kwargs: dict[str, Any] = setting("env_kwargs", {}, "Arguments for `gymnasium.make`.")

    def make_unwrapped(self, role: Role, index: int, **arguments: Any) -> gym.Env:
        return registered.make(self.name, **{**arguments, **restored(self.env_kwargs, "env.env_kwargs")})

    def make_vector(self) -> gym.vector.VectorEnv:
        """By the id's own vector entry point."""
        arguments = restored(self.env_kwargs, "env.env_kwargs")
        return gym.make_vec(registered.listing(self.name).id, self.collector_env_num, "vector_entry_point", **arguments)

    def saved_objects(self) -> Tree:
        return super().saved_objects() | {"env_kwargs": saved(self.env_kwargs)}


@ENV_REGISTRY.register("gymnasium")
@dataclass(frozen=True, kw_only=True)
class GymnasiumConfig(RegisteredEnv):
    """Any env that `gymnasium.make` knows."""

    env_id: str = setting("env_id", REQUIRED, "A registered Gymnasium id, or `module:Id` to import a module first.")

    @property
    def name(self) -> str:
        return self.env_id

    def simulator(self) -> Simulator | None:
        if registered.listing(self.env_id).entry_point is not None:
            return None
        return sole_simulator((self.env_id, self.env_kwargs), self.make_vector, self.name)

    def problems(self) -> list[str]:
        current, arguments = registered.successor(self.env_id)
        if current != self.env_id:
            logger.warning(
                "Gymnasium has retired %s: using %s%s.", self.env_id, current, f" with {arguments}" * bool(arguments)
            )
        try:
            registered.listing(self.env_id)
        except (ImportError, gym.error.Error) as error:
            cause = describe(error) + registered.install_hint(error)
            return [f"env_id is {self.env_id!r}, which cannot be found: {cause}", *super().problems()]
        return super().problems()


def _maker(value: Any) -> Any:
    if not (callable(value) or is_note(value)):
        raise ValueError(f"must be a function that makes an env, not {value!r}")
    return value


@ENV_REGISTRY.register("function")
@dataclass(frozen=True, kw_only=True)
class FunctionConfig(EnvConfig):
    """The Gymnasium env, vector env or team that a function makes. A saved config names one that a module defines."""

    maker: Any = setting(
        "make",
        REQUIRED,
        "A function or class that makes the env. It is given no argument, but for any `num_envs` that it has.",
        _maker,
    )

    @property
    def name(self) -> str:
        return str(plain(getattr(self.maker, "func", self.maker))).rpartition(":")[2].rpartition("<locals>.")[2]

    def make_unwrapped(self, role: Role, index: int) -> gym.Env:
        if held(self.maker):
            raise InputError(f"The env {self.name} is a vector env, but videos and hindsight replay need a single one.")
        if not (isinstance(env := self._call(), gym.Env) or is_team(env)):
            raise InputError(f"it returns {env!r:.80}, which is no gymnasium.Env, VectorEnv or PettingZoo env.")
        return env

    def simulator(self) -> Simulator | None:
        return sole_simulator(self.maker, self._call, self.name)

    def _call(self) -> Any:
        make = restored(self.maker, "env.make")
        return make(**count_for(make, self.collector_env_num))

    def probe(self) -> EnvSpec:
        spec, made = super().probe(), []
        for index in range(2 * (not spec.copies and (self.collector_env_num > 1 or self.evaluates))):
            with closing(self.make_unwrapped("evaluate", index)) as env:
                made.append(env.unwrapped)
        if made and made[0] is made[1]:
            raise InputError(f"The function {self.name} returns the same env each time. It must make a new one.")
        return spec

    def saved_objects(self) -> Tree:
        return super().saved_objects() | {"make": saved(self.maker)}


@ENV_REGISTRY.register("cartpole")
@dataclass(frozen=True, kw_only=True)
class CartPoleConfig(RegisteredEnv):
    """CartPole-v0: CartPole with episodes of at most 200 steps."""

    name, fixed = _one_env("CartPole-v0")


@ENV_REGISTRY.register("acrobot")
@dataclass(frozen=True, kw_only=True)
class AcrobotConfig(RegisteredEnv):
    """Acrobot-v1."""

    name, fixed = _one_env("Acrobot-v1")


@ENV_REGISTRY.register("mountain_car")
@dataclass(frozen=True, kw_only=True)
class MountainCarConfig(RegisteredEnv):
    """MountainCar-v0."""

    name, fixed = _one_env("MountainCar-v0")


@ENV_REGISTRY.register("mbpendulum")
@ENV_REGISTRY.register("pendulum")
@dataclass(frozen=True, kw_only=True)
class PendulumConfig(RegisteredEnv):
    """Pendulum-v1."""

    continuous: bool = setting(
        "continuous", True, "Whether the torque is continuous. False gives 11 evenly spaced torques."
    )

    name, fixed = _one_env("Pendulum-v1")

    def make_unwrapped(self, role: Role, index: int, **arguments: Any) -> gym.Env:
        env = super().make_unwrapped(role, index)
        if self.continuous:
            return env
        torques = np.linspace([-2], [2], 11, dtype=np.float32)
        return gym.wrappers.TransformAction(env, lambda index: torques[index], gym.spaces.Discrete(11))


@ENV_REGISTRY.register("lunarlander")
@dataclass(frozen=True, kw_only=True)
class LunarLanderConfig(GymnasiumConfig):
    """Needs the `box2d` extra."""

    env_id: str = default("LunarLander-v3", "The Gymnasium id. `LunarLanderContinuous-v3` has continuous actions.")


@ENV_REGISTRY.register("bipedalwalker")
@dataclass(frozen=True, kw_only=True)
class BipedalWalkerConfig(RegisteredEnv):
    """BipedalWalker-v3. Needs the `box2d` extra."""

    rew_clip: bool = setting("rew_clip", False, "In training, no reward is below -10.")

    name, fixed = _one_env("BipedalWalker-v3")

    def make_unwrapped(self, role: Role, index: int, **arguments: Any) -> gym.Env:
        env = super().make_unwrapped(role, index)
        return gym.wrappers.ClipReward(env, min_reward=-10) if self.rew_clip and role == "train" else env


@ENV_REGISTRY.register("carracing")
@dataclass(frozen=True, kw_only=True)
class CarRacingConfig(GymnasiumConfig):
    """Needs the `box2d` extra."""

    env_id: str = default("CarRacing-v3")
    continuous: bool = setting("continuous", False, "Steer, gas and brake, in place of five actions.")

    def make_unwrapped(self, role: Role, index: int, **arguments: Any) -> gym.Env:
        return super().make_unwrapped(role, index, continuous=self.continuous)


@ENV_REGISTRY.register("mbmujoco")
@ENV_REGISTRY.register("mujoco")
@dataclass(frozen=True, kw_only=True)
class MujocoConfig(GymnasiumConfig):
    """Needs the `mujoco` extra."""

    norm_obs: bool = setting("norm_obs.use_norm", False, "The same as `policy.obs_norm`.")
    norm_reward: bool = setting(
        "norm_reward.use_norm", False, "In training, divide rewards by the return's running std."
    )
    delay_reward_step: int = setting(
        "delay_reward_step", 0, "In training, rewards are summed and paid once in this many steps.", at_least=0
    )

    no_effect = (*EnvConfig.no_effect, "action_clip")  # actions never leave their bounds
    fixed = {**EnvConfig.fixed, "env_wrapper": "mujoco_default"}  # noqa: RUF012

    @property
    def wants_obs_norm(self) -> bool:
        return self.norm_obs

    def make_unwrapped(self, role: Role, index: int, **arguments: Any) -> gym.Env:
        env = super().make_unwrapped(role, index)
        if role == "train" and self.norm_reward:
            env = gym.wrappers.NormalizeReward(env)
        return DelayReward(env, self.delay_reward_step) if role == "train" and self.delay_reward_step > 1 else env


@ENV_REGISTRY.register("minigrid")
@dataclass(frozen=True, kw_only=True)
class MiniGridConfig(GymnasiumConfig):
    """Needs the `minigrid` extra."""

    max_step: int | None = setting("max_step", None, "The time limit. None is the task's own.", at_least=1)
    flat_obs: bool = setting(
        "flat_obs", True, "The grid and the mission's letters as a vector. False is the grid alone."
    )
    full_obs: bool = setting("full_obs", False, "Observe the whole grid, in place of the agent's view.")
    onehot_obs: bool = setting("onehot_obs", False, "Encode each cell's kind, colour and state as one-hot vectors.")
    move_bonus: bool = setting("move_bonus", False, "In training, add a bonus for moves that have rarely been tried.")

    def make_unwrapped(self, role: Role, index: int, **arguments: Any) -> gym.Env:
        from minigrid import wrappers

        env = super().make_unwrapped(role, index, **({"max_steps": self.max_step} if self.max_step else {}))
        steps = [
            (self.full_obs, wrappers.FullyObsWrapper),
            (self.onehot_obs, wrappers.OneHotPartialObsWrapper),
            (self.move_bonus and role == "train", wrappers.ActionBonus),
            (True, wrappers.FlatObsWrapper if self.flat_obs else wrappers.ImgObsWrapper),
        ]
        for wanted, wrapper in steps:
            env = wrapper(env) if wanted else env
        return env if self.flat_obs else gym.wrappers.FlattenObservation(env)  # its values are labels, not pixels


@ENV_REGISTRY.register("atari")
@dataclass(frozen=True, kw_only=True)
class AtariConfig(GymnasiumConfig):
    """Grey 84 by 84 frames, 4 a step. In training, a lost life ends an episode, and rewards are signs.

    Needs the `atari` extra.
    """

    frame_stack: int = setting("frame_stack", 4, "Frames in an observation.", at_least=1)

    def make_unwrapped(self, role: Role, index: int, **arguments: Any) -> gym.Env:
        env = atari_frames(super().make_unwrapped(role, index, frameskip=1), self.frame_stack)
        return atari_training(env) if role == "train" else env
