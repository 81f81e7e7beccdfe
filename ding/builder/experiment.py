"""Turns a config pair into checked settings. Nothing is started or written here."""

import importlib
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from easydict import EasyDict

import ding.envs
import ding.policy  # noqa: F401  (these two fill their registries)
from ding.builder.run_config import RunConfig
from ding.compat.env import UserEnvConfig
from ding.compat.unsupported import refuse_unsupported_methods
from ding.config.binder import Binder
from ding.config.files import ConfigInput, Tree, as_source, load_pair, merged
from ding.config.settings import Section, setting, unbind
from ding.core.errors import InputError, Problems, describe
from ding.core.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY, Registry
from ding.envs.config import EnvConfig
from ding.envs.manager import ManagerType
from ding.llm.policy import GRPOPolicy
from ding.policy.config import PolicyConfig
from ding.reward_model.adapter import UserRewardConfig
from ding.reward_model.base import RewardConfig
from ding.reward_model.imitation.base import ImitationConfig
from ding.reward_model.protocol import BaseRewardModel
from ding.utils.files import atomic_write

_IMPORTS = "Modules to import first, which register types."


@dataclass(frozen=True, kw_only=True)
class CreateConfig(Section):
    env_type: str | None = setting("env.type", None, "An env type. Required.")
    env_imports: tuple[str, ...] = setting("env.import_names", (), _IMPORTS)
    manager: ManagerType = setting(
        "env_manager.type", "base", "Envs in this process, one process each, Gymnasium's own arrays, or EnvPool."
    )
    policy_type: str | None = setting("policy.type", None, "A policy type. Required.")
    policy_imports: tuple[str, ...] = setting("policy.import_names", (), _IMPORTS)
    reward_type: str | None = setting("reward_model.type", None, "A reward model type, here or in the main config.")
    reward_imports: tuple[str, ...] = setting("reward_model.import_names", (), _IMPORTS)
    replay: Literal["advanced", "naive", "deque"] = setting(
        "replay_buffer.type", "advanced", "Names of the one replay."
    )
    collector: Literal["sample", "episode", "ray"] = setting(
        "collector.type", "sample", "`ray` runs the one collector in Ray actors. The others are its names."
    )

    no_effect = ("replay_buffer.import_names",)

    def problems(self) -> list[str]:
        found = []
        for name in (*self.env_imports, *self.policy_imports, *self.reward_imports):
            try:
                if not name.startswith(("ding.policy.", "ding.reward_model.")):  # ours are always registered
                    importlib.import_module(name)
            except Exception as error:  # the user's module can raise anything
                found.append(f"import_names lists {name!r}, which cannot be imported: {describe(error)}")
        return found


class RewardEntry(NamedTuple):
    key: str  # where it stands in the main config
    kind: str
    config: RewardConfig


@dataclass(frozen=True)
class Experiment:
    """Every setting of a run, bound and checked as far as it can be without an env."""

    source: str  # the config file, for messages
    create: CreateConfig
    run: RunConfig
    env: EnvConfig
    policy: PolicyConfig
    rewards: tuple[RewardEntry, ...]
    model: Any = None  # the user's own

    def as_pair(self) -> tuple[Tree, Tree]:
        """A config pair, in plain values, that binds to these settings again."""
        main = merged(unbind(self.run), {"env": unbind(self.env), "policy": unbind(self.policy)})
        if models := [{"type": entry.kind, **unbind(entry.config)} for entry in self.rewards]:
            main["reward_model"] = models[0] if self.rewards[0].key == "reward_model" else models
        return main, unbind(self.create)


def is_language_model(create: Tree) -> bool:
    kind = create["policy"].get("type") if isinstance(create.get("policy"), Mapping) else None
    return isinstance(kind, str) and issubclass(POLICY_REGISTRY.get(kind, object), GRPOPolicy)


def within(run: RunConfig, max_train_iter: float | None, max_env_step: float | None) -> RunConfig:
    """Of the config's limits and the caller's, the smaller win."""
    given = {"max_train_iter": max_train_iter, "max_env_step": max_env_step}
    for name, limit in given.items():
        if limit is not None and not (isinstance(limit, numbers.Real) and limit >= 0):
            raise InputError(f"{name} must be a number that is not negative, not {limit!r}.")
    limits: dict[str, Any] = {
        name: int(min(limit, getattr(run, name))) for name, limit in given.items() if limit is not None
    }
    return replace(run, **limits)


def bind_experiment(
    config: ConfigInput,
    env_setting: Any = None,
    model: Any = None,
    *,
    with_reward_model: bool = True,
    demos_exist: bool = True,
) -> Experiment:
    """Raises one `InputError` that lists everything wrong with the config."""
    main, create_tree = pair = load_pair(config)
    problems = Problems(pair.source)
    if is_language_model(create_tree):
        raise InputError("policy.type is a language model's, which this entry cannot use. See serial_pipeline_llm.")

    if with_reward_model:
        refuse_unsupported_methods(main, create_tree, pair.source)

    create_binder = Binder(create_tree, problems)
    create = create_binder.bind(CreateConfig, owner="the create config")
    create_binder.finish()

    binder = Binder(main, problems)
    run = binder.bind(RunConfig)
    binder.ignore("env.import_names", "policy.import_names")
    for key in ("env.type", "policy.type"):
        if binder.take(key) not in (None, create_binder.take(key)):
            problems.add(f"{key} is {binder.take(key)!r} in the main config, but the create config's is what counts.")
    env = _bind_env(binder, problems, create_binder.take("env.type"), env_setting)
    policy = bind_part(binder, problems, "policy", POLICY_REGISTRY, create_binder.take("policy.type"))
    if model is not None and policy is not None:
        binder.take("policy.model")  # its other keys may be the user's
    rewards = bind_rewards(binder, problems, main, create_binder.take("reward_model.type")) if with_reward_model else []
    binder.take("reward_model" if not with_reward_model else "reward_model.type")

    for index, (key, _, bound) in enumerate(rewards):
        if isinstance(bound, ImitationConfig) and run is not None and not bound.problems():
            if not (bound.expert_data_path or bound.data_path):  # they are to be recorded from `expert_model_path`
                rewards[index] = rewards[index]._replace(config=(bound := replace(bound, data_path=run.exp_name)))
            if demos_exist and not bound.demos_path.exists():
                name = "expert_data_path" if bound.expert_data_path else "data_path"
                problems.add(f"{key}.{name}: {bound.demos_path} does not exist.")

    binder.finish()
    problems.raise_any()
    assert create is not None and run is not None
    policy = replace(policy, obs_norm=True) if env.wants_obs_norm else policy
    return Experiment(problems.source, create, run, env, policy, tuple(rewards), model)


def bind_part(binder: Binder, problems: Problems, key: str, registry: Registry, kind: object) -> Any:
    with problems.caught():
        found = registry.find(kind, f"{key}.type")
        if registry is ENV_REGISTRY and not issubclass(found, EnvConfig):
            bound = binder.bind(UserEnvConfig, key, repr(kind))
            return bound and replace(bound, maker=found)
        if issubclass(found, BaseRewardModel):
            return binder.bind(UserRewardConfig, key, repr(kind))
        section = getattr(found, "Config", found)
        if not issubclass(section, Section):
            raise InputError(
                f"{key}.type {kind!r} is {found.__qualname__}, which has no Config. A subclass of DI-engine's Policy "
                "cannot run here: docs/extending.md shows how to write an algorithm on ding.policy.Policy."
            )
        return binder.bind(section, key, repr(kind))
    binder.take(key)  # without a type, nothing can be said of its keys
    return None


def _bind_env(binder: Binder, problems: Problems, kind: object, env_setting: Any) -> Any:
    if env_setting is None:
        return bind_part(binder, problems, "env", ENV_REGISTRY, kind)
    bound = binder.bind(UserEnvConfig, "env", "env_setting")
    try:
        maker, *lists = env_setting
        collecting, evaluating = map(len, lists)
    except (TypeError, ValueError):
        maker = None
    if not callable(maker) or not collecting or not evaluating:
        problems.add("env_setting must be [an env class, a list of configs to collect with, and one to evaluate with].")
        return None
    return bound and replace(
        bound, maker=maker, lists=lists, collector_env_num=collecting, evaluator_env_num=evaluating
    )


def bind_rewards(binder: Binder, problems: Problems, main: Tree, create_kind: Any) -> list[RewardEntry]:
    section = main.get("reward_model", {})
    if not (section or create_kind):
        binder.take("reward_model")
        return []
    listed = isinstance(section, list | tuple)
    keys = [f"reward_model.{index}" for index in range(len(section))] if listed else ["reward_model"]
    rewards = []
    for key in keys:
        # DI-engine's GAIL configs name no type, since their pipeline has only the one.
        implied = "gail" if isinstance(section, dict) and section.keys() & {"expert_model_path", "data_path"} else None
        kind = binder.take(f"{key}.type") or create_kind or implied
        if bound := bind_part(binder, problems, key, REWARD_MODEL_REGISTRY, kind):
            rewards.append(RewardEntry(key, str(kind), bound))
    if create_kind and rewards and len(rewards) == len(keys) and all(entry.kind != create_kind for entry in rewards):
        kinds = " and ".join(repr(entry.kind) for entry in rewards)
        problems.add(f"reward_model.type is {kinds} in the main config, but {create_kind!r} in the create config.")
    return rewards


def compiled(main: Tree, create: Tree | None, seed: int, save_as: str | None) -> EasyDict:
    """For `ding.config.compile_config`. Without a create config, the types are read from the main one."""
    types = {part: {"type": main.get(part, {}).get("type")} for part in ("env", "policy")}
    experiment = bind_experiment((main, types if create is None else create), demos_exist=False)
    full, creation = experiment.as_pair()
    if save_as and not (path := experiment.run.exp_name / save_as).exists():
        with atomic_write(path) as stream:
            stream.write(as_source(full, creation).encode())
    return EasyDict(merged(merged(full, {part: creation[part] for part in types}), {**main, "seed": seed}))
