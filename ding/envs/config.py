"""What every env type shares: its settings, and how one env is made from them."""

import math
import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from ding.config.files import Tree
from ding.config.objects import USE_OWN_CONFIG, importable_name, is_note, objects_saved_as_text, restored, saved
from ding.config.settings import Section, setting
from ding.core.errors import InputError, describe
from ding.core.observations import leaves, unsupported
from ding.core.spec import EnvSpec
from ding.envs.normalizers import refuse_normalizer, reward_normalizer
from ding.envs.registered import install_hint
from ding.envs.simulator import Simulator
from ding.envs.sole import keeping_simulator
from ding.envs.team import TeamEnv, TeamReward, in_parallel, is_team
from ding.envs.video import Video
from ding.envs.wrappers import HideObservation, SuccessReward, named_wrapper, unit_actions

Role = Literal["train", "record", "evaluate", "film"]


def _any_number(value: Any) -> float:
    with suppress(OverflowError):
        if isinstance(value, numbers.Real) and not math.isnan(value):
            return float(value)
    raise ValueError(f"must be a number, not {value!r}")


def _saved_wrapper(entry: Any) -> Any:
    """A wrapper is saved by its name, where it has one, as a user could have written it."""
    if isinstance(entry, Mapping) and "type" in entry:
        return saved({**entry, "type": importable_name(entry["type"]) or entry["type"]})
    return importable_name(entry) or saved(entry)


def _restored_wrapper(entry: Any, key: str) -> Any:
    """A saved object becomes the entry's `type`. As the whole entry, it could name code that was never checked."""
    if is_note(entry):
        return {"type": restored(entry, key)}
    return restored(entry, key)


@dataclass(frozen=True, kw_only=True)
class EnvConfig(Section, ABC):
    collector_env_num: int = setting(
        "collector_env_num",
        8,
        "Envs that collect training data. A vector env may have a number of its own.",
        at_least=1,
    )
    evaluator_env_num: int = setting(
        "evaluator_env_num",
        4,
        "Envs that play evaluation episodes. With 0, a run is judged by its latest training episodes.",
        at_least=0,
    )
    n_evaluator_episode: int = setting(
        "n_evaluator_episode", 4, "Episodes in one evaluation. 0 does what `evaluator_env_num=0` does.", at_least=0
    )
    eval_metric: str | None = setting(
        "eval_metric",
        None,
        "What chooses `ckpt_best`: `return`, `expert_distance`, `success_rate`, or a key of the `info` at an episode's "
        "end. None is `return`, or `expert_distance` in an imitation run whose env pays nothing.",
    )
    stop_value: float = setting(
        "stop_value",
        1e10,
        "Training stops once an evaluation's `eval_metric`, by default its mean return, is as good as this.",
        _any_number,
    )
    expert_success_rate: float | None = setting(
        "expert_success_rate",
        None,
        "How often the demonstrator succeeds, for `imitate`'s verdict. None takes it from the demonstrations.",
        at_least=0,
        at_most=1,
    )
    max_eval_steps: int = setting(
        "max_eval_steps", 30_000, "An evaluated or recorded episode that lasts this long is cut.", at_least=1
    )
    seeding: Literal["separate", "consecutive"] = setting(
        "seeding",
        "separate",
        "`separate` gives training, evaluation and the final evaluation each its own episodes, unlike any recorded "
        "ones. With `consecutive`, episode k of every evaluation has the seed `seed + k`.",
    )
    strict: bool = setting(
        "strict",
        True,
        "Refuse an env that normalises its own observations, or whose mask may not fit its actions. False warns.",
    )
    success_reward: bool | Literal["goal"] = setting(
        "success_reward",
        False,
        "Train on the env's success flag, in place of its reward: a step pays 1 if its `info` reports success. With "
        "`goal`, it does if a goal env's `compute_reward` says that it is at its goal.",
    )
    act_scale: bool = setting("act_scale", False, "Make a Box action space [-1, 1].")
    use_action_mask: bool = setting(
        "use_action_mask", True, "Take only legal actions, if the env gives a mask of them. False ignores the mask."
    )
    team_reward: TeamReward = setting(
        "team_reward",
        "own",
        "What each agent of a team learns from: its `own` reward, or the `mean` or `sum` of all. A return is the mean "
        "over the agents, or with `sum`, their sum.",
    )
    use_state: bool = setting(
        "use_state", True, "A team's critic sees the env's `state()`, if it has one. Else it sees every observation."
    )
    wrappers: tuple[Any, ...] = setting(
        "wrappers",
        (),
        "Wrappers, innermost first. Each is a callable, a `module:Name`, a name in `gymnasium.wrappers`, "
        "or `dict(type=one of those, **arguments)`.",
        parse=lambda value: tuple(value) if isinstance(value, list | tuple) else (value,),
    )
    hide_obs: tuple[int, ...] = setting("hide_obs", (), "Indices of the observation to zero.", at_least=0)
    replay_path: Path | None = setting("replay_path", None, "A folder for `eval`'s videos.")
    video_episodes: int = setting(
        "video_episodes", 0, "Episodes to film at each evaluation in training, into the run's `videos`.", at_least=0
    )
    shared_memory: bool = setting("manager.shared_memory", True, "Subprocess envs send observations by shared memory.")
    max_retry: int = setting("manager.max_retry", 0, "How often each env may fail and be started again.", at_least=0)
    step_timeout: float | None = setting(
        "manager.step_timeout", None, "Seconds after which a subprocess env's step has failed.", above=0
    )
    reset_timeout: float | None = setting(
        "manager.reset_timeout",
        None,
        "Seconds after which a subprocess env's reset has failed. None is `step_timeout`.",
        above=0,
    )

    no_effect: ClassVar[tuple[str, ...]] = ("exp_name", "manager.reset_inplace", "obs_plus_prev_action_reward")
    fixed = {"manager.auto_reset": True}  # noqa: RUF012

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call this env."""

    @property
    def evaluates(self) -> bool:
        """Whether a run keeps envs of its own for evaluation."""
        return bool(self.evaluator_env_num and self.n_evaluator_episode)

    @property
    def info_metric(self) -> str | None:
        """The key of the env's `info` that evaluations average, if `eval_metric` names one."""
        return None if self.eval_metric in ("return", "expert_distance", "success_rate") else self.eval_metric

    @property
    def shares_reward(self) -> bool:
        """Whether a team's agents all learn from one reward. Success is always the whole team's."""
        return self.team_reward != "own" or bool(self.success_reward)

    @property
    def wants_obs_norm(self) -> bool:
        """Whether the policy should standardise observations, whatever its own key says."""
        return False

    @abstractmethod
    def make_unwrapped(self, role: Role, index: int) -> gym.Env:
        """One env, before `act_scale` and `wrappers`. Only a training env may have its rewards or ends changed."""

    def simulator(self) -> Simulator | None:
        """The vector env that it stands for, if it stands for no single one. A process has only one."""
        return None

    def filmed(self, env: gym.Env, folder: Path) -> gym.Env:
        return Video(env, folder)

    def make(self, role: Role = "evaluate", index: int = 0) -> gym.Env:
        env = self.make_unwrapped(role, index)
        if has_agents := is_team(env):  # its wrappers are PettingZoo's
            reward = "mean" if self.shares_reward and self.team_reward == "own" else self.team_reward
            env = TeamEnv(self._wrapped(in_parallel(env)), reward, self.use_state, self.use_action_mask)
        if role == "film" and self.replay_path is not None:
            env = self.filmed(env, self.replay_path)
        if self.act_scale:
            env = unit_actions(env)
        env = env if has_agents else self._wrapped(env)
        if self.success_reward and role == "train":
            env = SuccessReward(env, by_goal=self.success_reward == "goal")
        return HideObservation(env, self.hide_obs) if self.hide_obs else env

    def _wrapped(self, env: Any) -> Any:
        for position, entry in enumerate(self.wrappers):
            env = named_wrapper(_restored_wrapper(entry, f"env.wrappers.{position}"))(env)
        return env

    def saved_objects(self) -> Tree:
        return {"wrappers": [_saved_wrapper(entry) for entry in self.wrappers]}

    def problems(self) -> list[str]:
        found = []
        if not self.evaluates and self.eval_metric not in (None, "return"):
            found.append(f"eval_metric {self.eval_metric!r} is measured in evaluator envs, and this run has none.")
        if self.eval_metric in ("", "env_step", "train_iter", "seconds"):
            found.append(f"eval_metric cannot be {self.eval_metric!r}. Give that value another key in the env's info.")
        for index, entry in enumerate(self.wrappers):
            try:
                named_wrapper(_restored_wrapper(entry, f"wrappers.{index}"))
            except InputError as error:
                found.append(str(error))
            except (ImportError, AttributeError, TypeError, ValueError) as error:
                advice = f" {USE_OWN_CONFIG}" if re.search(r"__main__:|<\w+>", str(entry)) else ""  # it was saved
                found.append(f"wrappers.{index} is {entry!r}, which is no wrapper: {describe(error)}.{advice}")
        return found

    def require_same_env(self) -> None:
        """Refuses to play an env whose saved config holds only the repr of an object, as the oldest configs do."""
        for key, text in objects_saved_as_text(self.saved_objects(), "env"):
            raise InputError(f"{key} is the text {text!r}, not that object, so the env would differ. {USE_OWN_CONFIG}")

    @keeping_simulator()
    def probe(self) -> EnvSpec:
        """Make one env, read its spaces, and close it."""
        try:
            env = self.simulator() or self.make()
        except InputError as error:
            raise InputError(f"The env {self.name} cannot be made: {error}") from error
        except Exception as error:  # the user's env or arguments can raise anything
            raise InputError(f"The env {self.name} cannot be made: {describe(error)}{install_hint(error)}") from error
        spaces: Any = env.observation_space, env.action_space
        if isinstance(env, Simulator):
            for key in ("wrappers", "hide_obs", "act_scale", "video_episodes"):
                if getattr(self, key):
                    raise InputError(
                        f"env.{key} needs a single env, but {self.name} is a vector env. Wrap it yourself."
                    )
            return checked_spec(
                EnvSpec(self.name, spaces[0], spaces[1], env.horizon, (), self.use_action_mask, env.count)
            )
        horizon = env.spec.max_episode_steps if env.spec else None
        with env:
            refuse_normalizer(env, self.name, self.strict)
            if self.strict and not self.evaluates and reward_normalizer(env):
                raise InputError(
                    f"The env {self.name} is wrapped in NormalizeReward, so its training episodes cannot judge the "
                    "run. Remove the wrapper, or give the run evaluator envs."
                )
        return checked_spec(EnvSpec(self.name, spaces[0], spaces[1], horizon, self.hide_obs, self.use_action_mask))


def checked_spec(spec: EnvSpec) -> EnvSpec:
    """Refuses the spaces that no policy can take."""
    for key, space in (("observation_space", spec.observation_space), ("action_space", spec.action_space)):
        for path, leaf in unsupported(space):
            raise InputError(
                f"The env {spec.name} has {leaf} as {'.'.join([key, *path])}. Use env.wrappers to make "
                "it a Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
            )
    for _, leaf in leaves(spec.action_space):
        if isinstance(leaf, Box) and not np.issubdtype(leaf.dtype, np.floating):
            raise InputError(f"The env {spec.name} acts in {leaf}. A Box of actions must hold floats.")
    return spec
