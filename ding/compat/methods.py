"""Reads the configs of DI-engine's methods, which it tells apart by the entry function that a script calls.

So these configs often name no type, or have sections that only one entry reads.
"""

import functools
import operator

from ding.config.files import NamedPair, Tree, dotted, set_key
from ding.config.settings import settings_of
from ding.core.errors import InputError
from ding.core.registry import POLICY_REGISTRY, REWARD_MODEL_REGISTRY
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
    "policy.kappa": "policy.learn.kappa",
}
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
    _join_ngu_sections(main, create)
    _move_dataset_norm(main)
    if (kind := str(dotted(create).get("policy.type"))) in _RETIRED_TYPES:
        set_key(create, "policy.type", kind := _RETIRED_TYPES[kind])
    if section := getattr(POLICY_REGISTRY.get(kind), "Config", None):
        _rename_keys(main, {f"policy.{declared.key}" for declared in settings_of(section).values()})


def _join_ngu_sections(main: Tree, create: Tree) -> None:
    """DI-engine has a section for each half of NGU's bonus. Here they are one reward model."""
    names = "rnd_reward_model", "episodic_reward_model"
    for name in names:
        create.pop(name, None)
    if not any(isinstance(main.get(name), dict) for name in names):
        return
    lifelong, episodic = (main.pop(name, None) or {} for name in names)
    for key in sorted(key for key in lifelong.keys() & episodic.keys() - {"type"} if lifelong[key] != episodic[key]):
        logger.warning("%s and %s differ in %s. They are one model here, which takes %r.", *names, key, episodic[key])
    section, others = {**lifelong, **episodic, "type": "ngu"}, main.get("reward_model") or []
    main["reward_model"] = [*([others] if isinstance(others, dict) else others), section] if others else section


def _move_dataset_norm(main: Tree) -> None:
    """DI-engine asks the env to standardise observations by a dataset's statistics. Here the policy does that."""
    given = dotted(main)
    if "env.norm_obs.offline_stats.use_offline_stats" in given and isinstance(main.get("policy"), dict):
        main["policy"].setdefault("obs_norm", given.get("env.norm_obs.use_norm", False))
        del main["env"]["norm_obs"]


def _rename_keys(main: Tree, known: set[str]) -> None:
    """A few of DI-engine's keys have another name here. If both are given, ours counts."""
    given = dotted(main)
    for theirs, ours in _RENAMED.items():
        if theirs in given and ours in known:
            *path, name = theirs.split(".")
            value = functools.reduce(operator.getitem, path, main).pop(name)
            if ours not in given or value is True:  # either switch turns a thing on
                set_key(main, ours, value)
            elif value is not False and value != given[ours]:
                logger.warning("%s is another name for %s, which is set too, so it is ignored.", theirs, ours)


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
