"""Turns a config pair into checked settings. Nothing is started or written here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from easydict import EasyDict

import ding.envs
import ding.llm
import ding.policy  # noqa: F401  (these three fill their registries)
from ding.builder.resuming import find_run_to_resume, stored_config
from ding.builder.run_config import CreateConfig, LanguageRunConfig, RunConfig
from ding.compat.env import UserEnvConfig
from ding.compat.methods import implied_reward_type, refuse_unsupported_methods, translate
from ding.config.binder import Binder
from ding.config.files import ConfigInput, Tree, as_source, dotted, load_pair, merged, set_key
from ding.config.objects import secrets_left_out
from ding.config.settings import Section, settings_of, unbind
from ding.core.errors import InputError, Problems
from ding.core.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY, Registry
from ding.data.demos.loading import missing_files
from ding.envs.config import EnvConfig
from ding.llm.collector import PromptsConfig
from ding.llm.verifiers import functions_as_sections, verifier_mismatches
from ding.policy.config import DatasetSettings
from ding.policy.datasets import OfflineSettings
from ding.policy.replay_config import TDSettings
from ding.reward_model.adapter import UserRewardConfig
from ding.reward_model.base import RewardConfig
from ding.reward_model.imitation.base import ImitationConfig
from ding.reward_model.protocol import BaseRewardModel
from ding.utils.files import atomic_write
from ding.utils.log import logger
from ding.utils.migrations import absent_layers, upgrade_config
from ding.utils.run_folder import RunFolder
from ding.worker.inverse import BCOConfig


class RewardEntry(NamedTuple):
    key: str  # where it stands in the main config
    kind: str
    config: RewardConfig


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A run's settings and its entry function's arguments. All that can be checked without reading data has been."""

    source: str  # the config file, for messages
    create: CreateConfig
    run: RunConfig
    env: Any  # an EnvConfig, or the PromptsConfig of a policy that learns from prompts
    policy: Any  # the Config of `policy_class`
    policy_class: Any
    rewards: tuple[RewardEntry, ...]
    model: Any = None  # the user's own
    tokenizer: Any = None
    corrections: Any = None  # an expert who labels the learner's own steps
    bco: BCOConfig | None = None  # the demonstrations to clone have no actions
    on_policy: bool = False
    dynamic_seed: bool = True

    @property
    def device(self) -> torch.device:
        return device_for(self.policy, self.model)

    @cached_property
    def kind(self) -> str:
        """What the policy learns from. `ding.builder.feeds` has a function for each kind."""
        if self.corrections or self.bco:
            return "corrections" if self.corrections else "observations"
        if isinstance(self.policy, TDSettings) and (self.policy.is_offline or self.policy.replays_dataset):
            return "offline" if self.policy.is_offline else "envs and dataset"
        return self.policy_class.data

    @cached_property
    def resumes(self) -> bool:
        """Whether it goes on from a checkpoint."""
        return self.run.resume and bool(RunFolder(self.run.exp_name).checkpoints())

    @property
    def round_length(self) -> int:
        return self.policy.round_length(self.env.collector_env_num)

    def began_with(self, key: str) -> Path | None:
        """On a resume, the file that `key` names in the stored config. A copy in the run's folder comes first."""
        stored = stored_config(self.run.exp_name) if self.resumes else None
        name = Path((stored and dotted(stored[0]).get(key)) or "")
        return next(filter(Path.is_file, (self.run.exp_name / name.name, name)), None)

    def key_of(self, reward: RewardConfig) -> str:
        return next(entry.key for entry in self.rewards if entry.config is reward)

    def with_reward(self, reward: RewardConfig, **changes: Any) -> "Experiment":
        own = replace(reward, **changes)
        return replace(self, rewards=tuple(e._replace(config=own) if e.config is reward else e for e in self.rewards))

    def with_networks_of(self, state: Mapping[str, Any]) -> "Experiment":
        """The same experiment, with any setting turned off that would add layers which these older weights lack."""
        absent = absent_layers(state, self.create.policy_type) if self.model is None else {}
        if not (
            changes := {name: value for name, value in absent.items() if getattr(self.policy, name, value) != value}
        ):
            return self
        keys = ", ".join(f"policy.{settings_of(type(self.policy))[name].key}" for name in changes)
        logger.warning("The checkpoint was trained without the layers of %s, which is turned off.", keys)
        return replace(self, policy=replace(self.policy, **changes))

    def as_pair(self) -> tuple[Tree, Tree]:
        """A config pair, in plain values, that binds to these settings again."""
        has_prompts = self.policy_class.data == "prompts"
        env = self.env.without_python_rows() if has_prompts else self.env
        main = merged(unbind(self.run), {"env": unbind(env), "policy": unbind(self.policy)})
        del main["seed"]  # it tells apart the runs of one config, and is stored beside it
        main = merged(main, unbind(self.bco)) if self.bco else main
        if models := [{"type": entry.kind, **unbind(entry.config)} for entry in self.rewards]:
            main["reward_model"] = models[0] if self.rewards[0].key == "reward_model" and not has_prompts else models
        return main, {"policy": {"type": self.create.policy_type}} if has_prompts else unbind(self.create)


def device_for(config: Any, model: Any = None) -> torch.device:
    """The device that a policy runs on, by its config and by where any model of the user's own already is."""
    wanted = config.cuda
    weight = next(model.parameters(), None) if isinstance(model, torch.nn.Module) else None
    if wanted and weight is not None and weight.is_cuda:
        return weight.device
    if wanted == "auto":
        wanted = config.executor == "cuda_graph" or (weight is None and config.executor != "native")
    return torch.device("cuda" if wanted and torch.cuda.is_available() else "cpu")


def bind_experiment(
    config: ConfigInput,
    env_setting: Any = None,
    model: Any = None,
    tokenizer: Any = None,
    *,
    with_reward_model: bool = True,
    demos_exist: bool = True,
) -> Experiment:
    """Raises one `InputError` that lists everything wrong with the config.

    Without `with_reward_model` that section is not read, unless it is also what evaluates the policy, as for prompts.
    """
    main, create_tree = pair = load_pair(config)
    find_run_to_resume(pair)
    if with_reward_model:
        refuse_unsupported_methods(main, pair.source)
    translate(main, create_tree)
    upgrade_config(main)
    if _has_no_env(main, create_tree):
        set_key(create_tree, "env.type", "none")

    problems = Problems(pair.source)
    for section in ("env", "policy", *["reward_model"] * with_reward_model):
        problems.add(*secrets_left_out(main.get(section), section))
    create_binder = Binder(create_tree, problems)
    create = create_binder.bind(CreateConfig, owner="the create config")
    create_binder.finish()
    policy_type, reward_type = create_binder.take("policy.type"), create_binder.take("reward_model.type")
    policy_class = POLICY_REGISTRY.get(policy_type) if isinstance(policy_type, str) else None
    if has_prompts := getattr(policy_class, "data", None) == "prompts":
        functions_as_sections(main)

    binder = Binder(main, problems)
    run = binder.bind(LanguageRunConfig if has_prompts else RunConfig)
    binder.ignore("env.import_names", "policy.import_names")
    for key in ("env.type", "policy.type"):
        if binder.take(key) not in (None, create_binder.take(key)):
            problems.add(f"{key} is {binder.take(key)!r} in the main config, but the create config's is what counts.")
    if has_prompts:
        env = _bind_prompts(binder, problems, create, env_setting)
    else:
        env = _bind_env(binder, problems, create_binder.take("env.type"), env_setting)
    policy = bind_part(binder, problems, "policy", POLICY_REGISTRY, policy_type)
    if model is not None and policy is not None and not has_prompts:
        binder.take("policy.model")  # its other keys may be the user's
    bco = binder.bind(BCOConfig) if "bco" in main else None
    if bco and policy is not None and getattr(policy_class, "data", None) != "dataset":
        problems.add(f"bco needs policy.type 'bc', not {policy_type!r}.")
    if policy is not None and not hasattr(policy, "hindsight") and binder.take("policy.other.her"):
        problems.add(
            f"policy.other.her needs a policy that learns action values from a replay, and {policy_type!r} does not."
        )

    rewards = bind_rewards(binder, problems, main, reward_type) if with_reward_model or has_prompts else []
    binder.take("reward_model.type" if with_reward_model else "reward_model")
    if has_prompts:
        problems.add(*verifier_mismatches(rewards, is_given=bool(main.get("reward_model") or reward_type)))
    elif run is not None:
        rewards = [_with_demos_found(entry, run, problems, demos_exist) for entry in rewards]

    binder.finish()
    problems.raise_any()
    assert create is not None and run is not None
    if isinstance(policy, TDSettings) and binder.take("policy.learn.update_per_collect") is None:
        policy = _keeping_up(policy, env.collector_env_num, rewards)
    return Experiment(
        source=problems.source,
        create=create,
        run=run,
        env=env,
        policy=replace(policy, obs_norm=True) if not has_prompts and env.wants_obs_norm else policy,
        policy_class=policy_class,
        rewards=tuple(rewards),
        bco=bco,
        model=model,
        tokenizer=tokenizer,
    )


def _keeping_up(policy: TDSettings, envs: int, rewards: list[RewardEntry]) -> TDSettings:
    """Raises the policy's default `update_per_collect` to its discriminator's, up to one update for each env step.

    The policy's values must follow a reward that keeps changing, which takes more updates than a fixed reward does.
    """
    steps = policy.round_length(envs) * envs
    rival = max((entry.config.rival_updates(steps) for entry in rewards), default=0)
    return replace(policy, update_per_collect=max(policy.update_per_collect, min(int(rival), steps)))


def _has_no_env(main: Tree, create: Tree) -> bool:
    """Whether the policy learns from a dataset, and the config gives at most an env's spaces and time limit."""
    given = dotted(create)
    policy_class = POLICY_REGISTRY.get(str(given.get("policy.type")))
    is_offline = issubclass(getattr(policy_class, "Config", object), OfflineSettings | DatasetSettings)
    env = main.get("env") or {}
    of_an_env = not isinstance(env, dict) or env.keys() - {"observation_space", "action_space", "max_episode_steps"}
    return is_offline and not (of_an_env or given.get("env.type") or "bco" in main)


def _with_demos_found(entry: RewardEntry, run: RunConfig, problems: Problems, demos_exist: bool) -> RewardEntry:
    config = entry.config.in_folder(run.exp_name)
    if not isinstance(config, ImitationConfig) or entry.config.problems():
        return entry._replace(config=config)
    for missing in missing_files(config.demos_path) if demos_exist else ():
        name = "expert_data_path" if config.expert_data_path else "data_path"
        problems.add(f"{entry.key}.{name}: {missing} does not exist.")
    return entry._replace(config=config)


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


def _bind_prompts(binder: Binder, problems: Problems, create: CreateConfig | None, env_setting: Any) -> Any:
    if create is not None and create.collector == "ray":
        problems.add("collector.type 'ray' steps envs. To share out prompts, see policy.multi_gpu.")
    if env_setting is not None:
        problems.add("env_setting cannot be: this policy learns from env.prompts.")
    return binder.bind(PromptsConfig, "env", "prompts")


def _bind_env(binder: Binder, problems: Problems, kind: object, env_setting: Any) -> Any:
    if env_setting is None:
        return bind_part(binder, problems, "env", ENV_REGISTRY, kind)
    bound = binder.bind(UserEnvConfig, "env", "env_setting")
    try:
        maker, *lists = env_setting
        lists[0] = lists[1] if lists[0] is None else lists[0]  # a script that only evaluates may leave it out
        lists[1] = lists[1] or []
        collecting, evaluating = map(len, lists)
    except (TypeError, ValueError, IndexError):
        maker = None
    if not callable(maker) or not collecting:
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
        kind = binder.take(f"{key}.type") or create_kind or implied_reward_type(section)
        if bound := bind_part(binder, problems, key, REWARD_MODEL_REGISTRY, kind):
            rewards.append(RewardEntry(key, str(kind), bound))
    if create_kind and rewards and len(rewards) == len(keys) and all(entry.kind != create_kind for entry in rewards):
        kinds = " and ".join(repr(entry.kind) for entry in rewards)
        problems.add(f"reward_model.type is {kinds} in the main config, but {create_kind!r} in the create config.")
    return rewards


def compiled(main: Tree, create: Tree | None, seed: int | None, save_as: str | None) -> EasyDict:
    """For `ding.config.compile_config`. Without a create config, the types are read from the main one."""
    types = {part: {"type": main.get(part, {}).get("type")} for part in ("env", "policy")}
    experiment = bind_experiment((main, types if create is None else create), demos_exist=False)
    full, creation = experiment.as_pair()
    if save_as and not (path := experiment.run.exp_name / save_as).exists():
        with atomic_write(path) as stream:
            stream.write(as_source(full, creation).encode())
    return EasyDict(
        merged(merged(full, {part: creation[part] for part in types}), {**main, "seed": experiment.run.seed_or(seed)})
    )
