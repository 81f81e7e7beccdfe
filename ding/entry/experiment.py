"""Turns a config pair into checked settings. Nothing is started or written here."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import ding.envs
import ding.policy  # noqa: F401  (these two fill their registries)
from ding.config.binder import Binder
from ding.config.files import ConfigInput, Tree, load_pair
from ding.config.settings import Section, setting, unbind
from ding.envs.config import EnvConfig
from ding.envs.manager import ManagerType
from ding.pipeline.config import RunConfig
from ding.policy.config import PolicyConfig
from ding.reward_model.base import RewardConfig
from ding.reward_model.imitation import ImitationConfig
from ding.utils.errors import Problems, describe
from ding.utils.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY

_IMPORTS = "Modules to import first, which register types."


@dataclass(frozen=True, kw_only=True)
class CreateConfig(Section):
    env_type: str | None = setting("env.type", None, "An env type. Required.")
    env_imports: tuple[str, ...] = setting("env.import_names", (), _IMPORTS)
    manager: ManagerType = setting("env_manager.type", "base", "Envs in this process, or in one process each.")
    policy_type: str | None = setting("policy.type", None, "A policy type. Required.")
    policy_imports: tuple[str, ...] = setting("policy.import_names", (), _IMPORTS)
    reward_type: str | None = setting("reward_model.type", None, "A reward model type, here or in the main config.")
    reward_imports: tuple[str, ...] = setting("reward_model.import_names", (), _IMPORTS)
    replay: Literal["advanced", "naive", "deque"] = setting(
        "replay_buffer.type", "advanced", "Names of the one replay."
    )
    collector: Literal["sample", "episode"] = setting("collector.type", "sample", "Names of the one collector.")

    no_effect = ("replay_buffer.import_names",)

    def problems(self) -> list[str]:
        found = []
        for name in (*self.env_imports, *self.policy_imports, *self.reward_imports):
            try:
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

    def as_pair(self) -> tuple[Tree, Tree]:
        """A config pair, in plain values, that binds to these settings again."""
        main = _merged(unbind(self.run), {"env": unbind(self.env), "policy": unbind(self.policy)})
        if models := [{"type": entry.kind, **unbind(entry.config)} for entry in self.rewards]:
            main["reward_model"] = models[0] if self.rewards[0].key == "reward_model" else models
        return main, unbind(self.create)


def bind_experiment(config: ConfigInput, *, with_reward_model: bool = True, demos_exist: bool = True) -> Experiment:
    """Raises one `InputError` that lists everything wrong with the config."""
    main, create_tree = pair = load_pair(config)
    problems = Problems(pair.source)

    create_binder = Binder(create_tree, problems)
    create = create_binder.bind(CreateConfig, owner="the create config")
    create_binder.finish()

    binder = Binder(main, problems)
    run = binder.bind(RunConfig)

    def bind_part(name: str, registry: Any, kind: object) -> Any:
        with problems.caught():
            found = registry.find(kind, f"{name}.type")
            return binder.bind(getattr(found, "Config", found), name, repr(kind))
        binder.take(name)  # without a type, nothing can be said of its keys
        return None

    binder.ignore("env.import_names")
    for key in ("env.type", "policy.type"):
        if binder.take(key) not in (None, create_binder.take(key)):
            problems.add(f"{key} is {binder.take(key)!r} in the main config, but the create config's is what counts.")
    env = bind_part("env", ENV_REGISTRY, create_binder.take("env.type"))
    policy = bind_part("policy", POLICY_REGISTRY, create_binder.take("policy.type"))

    rewards: list[RewardEntry] = []
    section, create_kind = main.get("reward_model", {}), create_binder.take("reward_model.type")
    listed = isinstance(section, list | tuple)
    keys = [f"reward_model.{index}" for index in range(len(section))] if listed else ["reward_model"]
    if not with_reward_model or not (section or create_kind):
        binder.take("reward_model")
        keys = []
    for key in keys:
        kind = binder.take(f"{key}.type") or create_kind
        if bound := bind_part(key, REWARD_MODEL_REGISTRY, kind):
            rewards.append(RewardEntry(key, kind, bound))
    if create_kind and rewards and len(rewards) == len(keys) and all(entry.kind != create_kind for entry in rewards):
        kinds = " and ".join(repr(entry.kind) for entry in rewards)
        problems.add(f"reward_model.type is {kinds} in the main config, but {create_kind!r} in the create config.")
    for key, _, bound in rewards if demos_exist else ():
        if isinstance(bound, ImitationConfig) and not bound.problems() and not bound.demos_path.exists():
            name = "expert_data_path" if bound.expert_data_path else "data_path"
            problems.add(f"{key}.{name}: {bound.demos_path} does not exist.")

    binder.finish()
    problems.raise_any()
    assert create is not None and run is not None
    return Experiment(problems.source, create, run, env, policy, tuple(rewards))


def _merged(one: Tree, other: Mapping[str, Any]) -> Tree:
    shared = {key: _merged(one[key], other[key]) for key in one.keys() & other.keys()}
    return {**one, **other, **shared}
