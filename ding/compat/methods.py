"""Recognises configs of DI-engine's methods that ding does not have, which would otherwise run as another method.

DI-engine tells these methods apart by the entry function that a script calls, so their configs often name no type.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ding.config.files import Tree
from ding.core.errors import InputError
from ding.core.registry import REWARD_MODEL_REGISTRY


class _Method(NamedTuple):
    name: str
    keys: tuple[str, ...]  # any one of these gives it away


_TELLING_KEYS = {  # of a reward model's section. D-REX is first, since its configs hold T-REX's keys too.
    "drex": ("bc_path", "bc_iterations", "eps_list", "num_trajs_per_bin"),
    "trex": (
        *("min_snippet_length", "max_snippet_length", "num_snippets", "num_trajs"),
        *("checkpoint_min", "checkpoint_max", "checkpoint_step"),
    ),
    "guided_cost": ("store_model_every_n_train", "log_every_n_train", "continuous"),
    "gail": ("expert_model_path", "data_path"),
}
_SECTIONS = (
    _Method("BCO (cloning from observations)", ("bco",)),
    _Method("NGU", ("rnd_reward_model", "episodic_reward_model")),
    _Method("hindsight experience replay", ("policy.other.her",)),
    _Method("model-based RL", ("world_model",)),
)


def refuse_unsupported_methods(main: Tree, source: str) -> None:
    """For a config that is to train. The policy of such a config can still be evaluated and recorded."""
    for name, key in ((method.name, key) for method in _SECTIONS for key in method.keys if _at(main, key)):
        raise InputError(
            f"{source}{': ' if source else ''}{key} marks this as a config for DI-engine's {name}, which ding does "
            f"not have. To train without it, remove its keys. The reward models here are "
            f"{', '.join(sorted(REWARD_MODEL_REGISTRY))}: reward_model.type chooses one."
        )


def _at(tree: Any, key: str) -> Any:
    for part in key.split("."):
        tree = tree.get(part) if isinstance(tree, Mapping) else None
    return tree


def implied_reward_type(section: object) -> str | None:
    """DI-engine's configs often name no type, since each of their pipelines has only the one."""
    keys = section.keys() if isinstance(section, dict) else set()
    return next((kind for kind, telling in _TELLING_KEYS.items() if not keys.isdisjoint(telling)), None)
