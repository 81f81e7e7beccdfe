"""Recognises configs of DI-engine's methods that ding does not have, which would otherwise run as another method.

DI-engine tells these methods apart by the entry function that a script calls, so their configs often name no type.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ding.config.files import Tree
from ding.core.errors import InputError
from ding.core.registry import REWARD_MODEL_REGISTRY


class _Method(NamedTuple):
    name: str
    keys: tuple[str, ...]  # any one of these gives it away


_REWARD_MODELS = {  # D-REX is first, since its configs hold T-REX's keys too
    "drex": _Method("D-REX", ("bc_path", "bc_iterations", "eps_list", "num_trajs_per_bin")),
    "trex": _Method(
        "T-REX",
        (
            *("min_snippet_length", "max_snippet_length", "num_snippets", "num_trajs"),
            *("checkpoint_min", "checkpoint_max", "checkpoint_step"),
        ),
    ),
    "guided_cost": _Method("guided cost learning", ("store_model_every_n_train", "log_every_n_train")),
}
_SECTIONS = (
    _Method("BCO (cloning from observations)", ("bco",)),
    _Method("NGU", ("rnd_reward_model", "episodic_reward_model")),
    _Method("hindsight experience replay", ("policy.other.her",)),
    _Method("model-based RL", ("world_model",)),
)


def refuse_unsupported_methods(main: Tree, create: Tree, source: str) -> None:
    """For a config that is to train. The policy of such a config can still be evaluated and recorded."""
    for method, key in _signs(main, create):
        raise InputError(
            f"{source}{': ' if source else ''}{key} marks this as a config for DI-engine's {method}, which ding does "
            f"not have. To train without it, remove its keys. The reward models here are "
            f"{', '.join(sorted(REWARD_MODEL_REGISTRY))}: reward_model.type chooses one."
        )


def _signs(main: Tree, create: Tree) -> Iterator[tuple[str, str]]:
    """Each method that the config asks for, with the key that shows it."""
    yield from ((method.name, key) for method in _SECTIONS for key in method.keys if _at(main, key))
    kind = _at(main, "reward_model.type") or _at(create, "reward_model.type")
    if kind is not None:
        if isinstance(kind, str) and kind in _REWARD_MODELS and kind not in REWARD_MODEL_REGISTRY:
            yield _REWARD_MODELS[kind].name, f"reward_model.type={kind!r}"
    elif isinstance(section := main.get("reward_model"), Mapping):
        for method in _REWARD_MODELS.values():
            yield from ((method.name, f"reward_model.{key}") for key in method.keys if key in section)
        if "continuous" in section and _at(main, "policy.collect.model_path"):  # where guided cost names its expert
            yield _REWARD_MODELS["guided_cost"].name, "reward_model.continuous, with policy.collect.model_path,"


def _at(tree: Any, key: str) -> Any:
    for part in key.split("."):
        tree = tree.get(part) if isinstance(tree, Mapping) else None
    return tree


def implied_reward_type(section: object) -> str | None:
    """DI-engine's GAIL configs name no type, since their pipeline has only the one."""
    return "gail" if isinstance(section, dict) and section.keys() & {"expert_model_path", "data_path"} else None
