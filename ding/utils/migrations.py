"""All that is known of older formats. Whatever is read passes through here, so the rest of the code knows only today's.

Version 2 of checkpoints, their companions, saved rewards, histories and results has every part. Version 1 could lack
some, and its configs lack the keys that are newer.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from ding.utils.files import require_known_version

VERSION = 2

Content = dict[str, Any]

_STORED: Any = object()  # in place of the former value of a key that no stored config lacks
_COMPARISONS = {"output_penalty": 0.0, "rescale": False}
_SUPPORT = {"model.v_min": _STORED, "model.v_max": _STORED}
_OFFLINE = {"learn.held_out_share": _STORED}

FORMER_DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "env": {"envs": {"seeding": "consecutive", "strict": False}, "prompts": {"hold_out_eval_prompts": False}},
    "policy": {
        "any": {"learn.update_per_collect": _STORED},
        "bc": {"learn.held_out_share": 0.1},
        "iql": _OFFLINE | {"learn.adv_norm": _STORED},
        **dict.fromkeys(("cql", "discrete_cql", "td3_bc"), _OFFLINE),
        **dict.fromkeys(("c51", "rainbow", "d4pg"), _SUPPORT),
    },
    "reward_model": dict.fromkeys(("preference", "trex", "drex"), _COMPARISONS),
}
"""By section and type, the keys whose default has changed, and the value that a config which lacks one had."""


def upgraded(content: Content, file: object) -> Content:
    """A checkpoint, its companion or a saved reward. A bare `state_dict`, or DI-engine's file, has no version."""
    require_known_version(version := content.get("format_version", VERSION), VERSION, file)
    if version == 1:
        with suppress(KeyError, TypeError, AttributeError):  # a malformed file is for its reader to refuse
            upgrade = _checkpoint if "main_config" in content else _companion if "replay" in content else _reward
            upgrade(content)
    return content


def upgraded_history(history: Content) -> Content:
    require_known_version(history["format_version"], VERSION, "it")
    upgrade_config(history.get("main_config", {}))
    return {"inputs": {}, "eval_metric": "return", **history}


def upgraded_result(result: Content) -> Content:
    require_known_version(result.get("format_version", 1), VERSION, "it")
    return {"eval_metric": "return", "best": {}, **result}


def upgrade_config(main: Content) -> None:
    """A run's `total_config.py` has no version, so this is done to every main config."""
    if isinstance(policy := main.get("policy"), dict) and policy.get("executor") == "onnx":
        policy["executor"] = "native"


def changed_defaults(main: Mapping[str, Any], create: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """For a stored config: the place of a section, a key within it whose default has changed, and its former value."""
    kinds = {"env": "envs" if "env" in create else "prompts", "policy": create["policy"]["type"]}
    if isinstance(models := main.get("reward_model", []), Mapping):
        kinds["reward_model"] = models["type"]
    else:
        kinds |= {f"reward_model.{index}": model["type"] for index, model in enumerate(models)}
    for place, kind in kinds.items():
        by_kind = FORMER_DEFAULTS[place.partition(".")[0]]
        for key, value in (by_kind.get("any", {}) | by_kind.get(kind, {})).items():
            yield place, key, value


def absent_layers(state: Mapping[str, Any], policy_type: object) -> dict[str, Any]:
    """The policy's fields that once had no effect, with the value that gives the layers of these weights."""
    weights, found = state.get("model"), {}
    if isinstance(weights, Mapping) and not any("_sigma" in key for key in weights):
        found["noisy"] = False
    model = state.get("main_config", {}).get("policy", {}).get("model")
    return found | (
        {"quantiles": None} if policy_type == "discrete_cql" and model and "num_quantiles" not in model else {}
    )


def _checkpoint(content: Content) -> None:
    upgrade_config(main := content["main_config"])
    content.update({"inputs": {}, "spec": None, "needs_mask": False} | content)
    content["evaluation"] = content.get("evaluation", {}) | {"return": content.get("eval_value", -math.inf)}
    if content["spec"]:
        _spec(content["spec"])
    if (resume := content.get("resume")) is not None:
        absent = {"scheduled": (resume["evaluations"] or [{}])[-1], "training_returns": [], "measures": {}}
        content["resume"] = absent | {"learning_rates": {}, "callbacks": {}} | resume
        resume["runtime"]["captures"] = {}  # what ONNX Runtime could not run
    for term in content["reward_model"].values():
        term.setdefault("sees_ends", None)
        if "asked" in (progress := term.get("running", {}).get("progress", {})):
            term["running"]["progress"] = {"digests": None, "earlier": {}} | progress

    for key in list(content["inputs"]):  # several files had only the digest of their steps, which are now read better
        with suppress(KeyError):
            if isinstance(_section(main, key)[key.rpartition(".")[2]], list):
                del content["inputs"][key]
    for place, key, value in changed_defaults(main, content["create_config"]):
        if value is not _STORED:
            _section(main, f"{place}.{key}").setdefault(key.rpartition(".")[2], value)
    if (learn := main["policy"]["learn"]).get("kl_beta") and not learn.get("pretrained_model_path"):
        learn["kl_beta"] = 0.0  # it had no effect, and is now refused


def _companion(content: Content) -> None:
    """Episodes are numbered from the oldest one that the replay holds. A start is `env * 2**40 + time`."""
    if "episodes" in (replay := content["replay"]):
        return
    first = torch.zeros(0, 1, dtype=torch.bool)
    if "columns" in replay:
        first = replay["columns"]["first"]
        first = first.roll(-(replay["added"] // first.shape[1]), 0)
        first[0] = True
    times, envs = first.nonzero().T
    starts, ids = (envs * 2**40 + times).sort()
    replay["episodes"] = {"time": len(first), "oldest": 0, "count": len(ids), "starts": starts, "ids": ids}


def _reward(content: Content) -> None:
    _spec(content)
    content["terms"] = [{"module": "__main__", "sees_ends": None} | term for term in content["terms"]]


def _spec(spec: Content) -> None:
    spec.update({"hidden": [], "uses_masks": False} | spec)


def _section(main: Content, key: str) -> Content:
    """The dict in which a dotted key stands."""
    node: Any = main
    for part in key.split(".")[:-1]:
        node = node[int(part)] if isinstance(node, list) else node.setdefault(part, {})
    return node
