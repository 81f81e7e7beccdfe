"""What keeps a stored run doing as it did, where a default has changed since it was stored."""

from collections.abc import Iterator, Mapping
from typing import Any

ALWAYS_STORED: Any = object()
"""In place of the former value of a key that no stored config lacks."""

_COMPARISONS = {"output_penalty": 0.0, "rescale": False}
_SUPPORT = {"model.v_min": ALWAYS_STORED, "model.v_max": ALWAYS_STORED}

FORMER_VALUES: dict[str, dict[str, dict[str, Any]]] = {
    "env": {"envs": {"seeding": "consecutive", "strict": False}, "prompts": {"hold_out_eval_prompts": False}},
    "policy": {
        "any": {"learn.update_per_collect": ALWAYS_STORED},
        "bc": {"learn.held_out_share": 0.1},
        "iql": {"learn.adv_norm": ALWAYS_STORED, "learn.held_out_share": ALWAYS_STORED},
        **{kind: {"learn.held_out_share": ALWAYS_STORED} for kind in ("cql", "discrete_cql", "td3_bc")},
        **dict.fromkeys(("c51", "rainbow", "d4pg"), _SUPPORT),
    },
    "reward_model": {"preference": _COMPARISONS, "trex": _COMPARISONS, "drex": _COMPARISONS},
}
"""By section and type, the keys whose default has changed, and the value that a config which lacks one had."""


def changed_defaults(main: Mapping[str, Any], create: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """For a stored config: the place of a section, such a key within it, and its former value."""
    kinds = {"env": "envs" if "env" in create else "prompts", "policy": create["policy"]["type"]}
    models = main.get("reward_model", [])
    if isinstance(models, Mapping):
        kinds["reward_model"] = models["type"]
    else:
        kinds |= {f"reward_model.{index}": model["type"] for index, model in enumerate(models)}
    for place, kind in kinds.items():
        by_kind = FORMER_VALUES[place.partition(".")[0]]
        for key, value in (by_kind.get("any", {}) | by_kind.get(kind, {})).items():
            yield place, key, value


def upgrade_config(main: dict[str, Any], create: Mapping[str, Any]) -> None:
    """Give a stored config, in place, the keys that are newer than it."""
    for place, key, value in changed_defaults(main, create):
        if value is ALWAYS_STORED:
            continue
        node: Any = main
        *parents, leaf = f"{place}.{key}".split(".")
        for part in parents:
            node = node[int(part)] if isinstance(node, list) else node.setdefault(part, {})
        node.setdefault(leaf, value)
    if (learn := main["policy"].get("learn", {})).get("kl_beta") and not learn.get("pretrained_model_path"):
        learn["kl_beta"] = 0.0  # it had no effect, and is now refused
