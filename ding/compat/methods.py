"""Reads the configs of DI-engine's methods, which it tells apart by the entry function that a script calls.

So these configs often name no type, or have sections that only one entry reads.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym

from ding.compat.teams import translate_team
from ding.config.files import NamedPair, Tree, dotted, set_key
from ding.config.settings import settings_of
from ding.core.errors import InputError, Problems
from ding.core.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY
from ding.envs.registered import listing
from ding.utils.log import logger

_TELLING_KEYS = {  # of a reward model's section. D-REX is first, since its configs hold T-REX's keys too.
    "drex": ("bc_path", "bc_iterations", "eps_list", "num_trajs_per_bin"),
    "trex": (
        *("min_snippet_length", "max_snippet_length", "num_snippets", "num_trajs"),
        *("checkpoint_min", "checkpoint_max", "checkpoint_step"),
    ),
    "guided_cost": ("store_model_every_n_train", "log_every_n_train", "continuous"),
    "gail": ("expert_model_path", "data_path"),
}
_RENAMED = {
    "policy.collect.pho": "policy.collect.dataset_share",
    "policy.learn.per_train_iter_k": "policy.learn.pretrain_updates",
    "policy.model.noise": "policy.noisy_net",
    "policy.model.agent_obs_shape": "policy.model.obs_shape",
    "policy.agent_num": "policy.model.agent_num",
    "policy.kappa": "policy.learn.kappa",
    "policy.collect.gae_lambda": "policy.learn.lambda_",
    "policy.collect.expert_data_path": "policy.collect.save_path",
    "policy.unroll_len": "policy.learn_unroll_len",
    "policy.eval.evaluator.n_episode": "env.n_evaluator_episode",
    "policy.eval.evaluator.stop_value": "env.stop_value",
    **{f"policy.other.replay_buffer.{key}": f"policy.{key}" for key in ("priority", "priority_IS_weight")},
    "policy.learn.multi_gpu": "policy.multi_gpu",
}
_CONVERTED: dict[str, tuple[str, Callable[[float, Tree], float]]] = {
    # A target that is copied every n updates lags as much as one that moves an nth of the way in each.
    "policy.learn.target_theta": ("policy.learn.target_update_freq", lambda share, _: round(1 / share)),
    "policy.learn.target_update_freq": ("policy.learn.target_update_theta", lambda updates, _: 1 / updates),
    **{
        f"policy.learn.learning_rate_{part}": ("policy.learn.learning_rate", lambda rate, _: rate)
        for part in ("policy", "actor")
    },
    "policy.learn.epoch_per_collect": (
        "policy.learn.update_per_collect",
        lambda epochs, keys: epochs * max(keys["policy.collect.n_sample"] // keys["policy.learn.batch_size"], 1),
    ),
}
_OF_REINFORCEMENT = (
    *("nstep", "random_collect_size", "recompute_adv", "priority", "priority_IS_weight"),
    *(f"model.{key}" for key in ("twin_critic", "share_encoder", "critic_head_hidden_size", "critic_head_layer_num")),
    *(f"learn.learning_rate_{part}" for part in ("q", "critic", "alpha", "policy", "actor")),
    *(f"learn.{key}" for key in ("target_theta", "target_update_freq", "actor_update_freq", "epoch_per_collect")),
    *(f"learn.{key}" for key in ("alpha", "auto_alpha", "target_entropy", "noise", "noise_sigma")),
    *("learn.noise_range.min", "learn.noise_range.max", "collect.noise_sigma"),
    *(f"learn.{key}" for key in ("value_weight", "entropy_weight", "clip_ratio", "adv_norm", "value_norm")),
    *("learn.reparameterization", "learn.value_network", "collect.gae_lambda"),
)
"""A policy's keys that mean nothing to cloning. DI-engine's scripts clone an expert with that expert's own config."""

_OF_EVERY_RUN = {"policy.collect.save_path", "policy.multi_gpu", "env.n_evaluator_episode", "env.stop_value"}
_DISCOUNTS = [f"policy.{part}discount_factor" for part in ("", "learn.", "collect.")]  # each policy has one of them
_RETIRED_TYPES = {"cql_discrete": "discrete_cql", "sac_discrete": "discrete_sac"}  # its stock configs still name them
_EXPERT_TYPES = {"r2d2_collect_traj": "r2d2", "offppo_collect_traj": "ppo_offpolicy"}


def refuse_unsupported_methods(main: Tree, source: str) -> None:
    """For a config that is to train. The policy of such a config can still be evaluated and recorded."""
    if main.get("world_model"):
        raise InputError(
            f"{source}{': ' if source else ''}world_model marks this as a config for DI-engine's model-based RL, "
            f"which ding does not have. To train without it, remove its keys. The reward models here are "
            f"{', '.join(sorted(REWARD_MODEL_REGISTRY))}: reward_model.type chooses one."
        )


def implied_reward_type(section: object) -> str | None:
    """DI-engine's configs often name no type, since each of their pipelines has only the one."""
    keys = section.keys() if isinstance(section, dict) else set()
    return next((kind for kind, telling in _TELLING_KEYS.items() if not keys.isdisjoint(telling)), None)


def translate(main: Tree, create: Tree) -> None:
    """Put what DI-engine says in other ways under our keys, in place."""
    problems = Problems()
    _join_ngu_sections(main, create, problems)
    _move_dataset_norm(main)
    translate_team(main, create, problems)
    if (kind := str(dotted(create).get("policy.type"))) in _RETIRED_TYPES:
        set_key(create, "policy.type", kind := _RETIRED_TYPES[kind])
    if section := getattr(POLICY_REGISTRY.get(kind), "Config", None):
        defaults = {f"policy.{declared.key}": declared.default for declared in settings_of(section).values()}
        _rename_keys(main, set(defaults), problems)
        experts = _OF_REINFORCEMENT if getattr(POLICY_REGISTRY[kind], "data", None) == "dataset" else ()
        _convert_keys(main, defaults, {f"policy.{key}" for key in (*section.no_effect, *experts)}, problems)
        _drop_keys(main, {f"policy.{key}" for key in experts} - defaults.keys())
    if kind == "pg":
        _count_episodes(main, dotted(create).get("env.type"), problems)
    problems.raise_any()


def _join_ngu_sections(main: Tree, create: Tree, problems: Problems) -> None:
    """DI-engine has a section for each half of NGU's bonus. Here they are one reward model."""
    names = "rnd_reward_model", "episodic_reward_model"
    for name in names:
        create.pop(name, None)
    if not any(isinstance(main.get(name), dict) for name in names):
        return
    lifelong, episodic = (main.pop(name, None) or {} for name in names)
    for key in sorted(key for key in lifelong.keys() & episodic.keys() - {"type"} if lifelong[key] != episodic[key]):
        problems.add(f"{' and '.join(names)} differ in {key}. They are one model here, so give both one value.")
    section, others = {**lifelong, **episodic, "type": "ngu"}, main.get("reward_model") or []
    main["reward_model"] = [*([others] if isinstance(others, dict) else others), section] if others else section


def _move_dataset_norm(main: Tree) -> None:
    """DI-engine asks the env to standardise observations by a dataset's statistics. Here the policy does that."""
    given = dotted(main)
    if "env.norm_obs.offline_stats.use_offline_stats" in given and isinstance(main.get("policy"), dict):
        main["policy"].setdefault("obs_norm", given.get("env.norm_obs.use_norm", False))
        del main["env"]["norm_obs"]


def _rename_keys(main: Tree, known: set[str], problems: Problems) -> None:
    """A few of DI-engine's keys have another name here, and its policies keep the discount at different depths."""
    for theirs, ours in [*_RENAMED.items(), *itertools.permutations(_DISCOUNTS, 2)]:
        if theirs not in known and ours in known | _OF_EVERY_RUN and theirs in (given := dotted(main)):
            value = _pop(main, theirs)
            if ours not in given or value is True:  # either switch turns a thing on
                set_key(main, ours, value)
            elif value is not False and value != given[ours]:
                problems.add(f"{theirs} is {value!r}, but it is another name for {ours}, which is {given[ours]!r}.")


def _pop(main: Tree, key: str) -> Any:
    *path, name = key.split(".")
    return functools.reduce(operator.getitem, path, main).pop(name)


def _drop_keys(main: Tree, keys: set[str]) -> None:
    if found := sorted(keys & dotted(main).keys()):
        logger.info("These settings mean nothing to cloning: %s.", ", ".join(found))
    for key in found:
        _pop(main, key)


def _convert_keys(main: Tree, defaults: Tree, unread: set[str], problems: Problems) -> None:
    """A key that DI-engine passes over sets the one that does its job, unless that is given too."""
    given = dotted(main)
    for theirs, (ours, convert) in _CONVERTED.items():
        if theirs in unread and ours in defaults and given.get(theirs) is not None and ours not in given:
            try:
                set_key(main, ours, convert(float(given[theirs]), defaults | given))
            except (ArithmeticError, TypeError, ValueError):
                problems.add(f"{theirs} must be a number above 0, not {given[theirs]!r}. Or set {ours}.")


def _count_episodes(main: Tree, env_type: object, problems: Problems) -> None:
    """A round has one length, so `collect.n_episode` makes it that of so many episodes at the time limit."""
    given, steps = dotted(main), 0
    if (episodes := given.get("policy.collect.n_episode")) is None:
        return
    with suppress(AttributeError, ImportError, TypeError, gym.error.Error):  # it has no id, or no time limit
        spec = listing(given.get("env.env_id") or ENV_REGISTRY.get(str(env_type)).name)  # type: ignore[union-attr]
        steps = operator.index(episodes) * (
            given.get("env.env_kwargs.max_episode_steps") or spec.max_episode_steps or 0
        )
    if steps <= 0 or given.get("policy.collect.n_sample", steps) != steps:
        problems.add(
            f"policy.collect.n_episode is {episodes!r}, but it must be a count, for an env with a time limit, in a "
            "config without policy.collect.n_sample. Give the steps of a round in that key alone."
        )
    _pop(main, "policy.collect.n_episode")
    set_key(main, "policy.collect.n_sample", steps)


def with_sqil(main: Tree) -> None:
    """Give the config the reward model that `serial_pipeline_sqil` implies, with the file that the policy names."""
    if not isinstance(section := main.get("reward_model") or {}, dict) or section.get("type", "sqil") != "sqil":
        raise InputError("reward_model must be left out, or be of type 'sqil'. For others, use serial_pipeline.")
    main["reward_model"] = {**section, "type": "sqil"}
    if file := dotted(main).get("policy.collect.data_path"):
        main["reward_model"].setdefault("expert_data_path", file)
        del main["policy"]["collect"]["data_path"]
    if "policy.expert_random_collect_size" in dotted(main):
        del main["policy"]["expert_random_collect_size"]


def as_expert(pair: NamedPair) -> NamedPair:
    """R2D3's experts have types of their own in DI-engine, of whose settings only the networks' matter."""
    if (kind := dotted(pair[1]).get("policy.type")) in _EXPERT_TYPES:
        set_key(pair[1], "policy.type", _EXPERT_TYPES[kind])
        pair[0]["policy"] = {key: value for key, value in pair[0].get("policy", {}).items() if key in ("model", "cuda")}
    return pair
