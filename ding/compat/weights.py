"""Loads a policy's weights, from our checkpoints and from DI-engine's."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ding.accel.flat import Target
from ding.config.settings import unbind
from ding.core.errors import InputError
from ding.core.spec import EnvSpec
from ding.model.actions import BoxHead, action_head
from ding.policy.base import Policy
from ding.policy.categorical import Support
from ding.utils.checkpoint import restore

_COUNTERPARTS = {
    "q.encoder": ("encoder",),
    "q.advantage": ("head.A", "head.Q"),
    "q.value": ("head.V",),
    "network.encoder": ("encoder", "actor_encoder"),
    "network.advantage": ("head.A", "head.Q"),
    "network.value": ("head.V",),
    "network.critic_encoder": ("critic_encoder",),
    "network.log_std": ("actor_head.log_sigma_param",),
    "network.actor_head": ("actor_head",),
    "network.critic_head": ("critic_head",),
    "actor": ("actor_head",),
    "critics": ("critic_head",),
}
"""Our parts, and what DI-engine may call them. Within a part, both sides list the same layers in the same order."""


def load_weights(policy: Policy, state: Mapping[str, Any], source: object, for_training: bool = False) -> None:
    """For training, targets and optimisers are loaded too, where the state has ours. Else targets start as copies."""
    saved, ours = state.get("main_config", {}).get("policy", {}).get("model", {}), unbind(policy.config)["model"]
    for key in ("activation", "bound_type"):  # these change a network's output, but not its shapes
        if key in saved and key in ours and saved[key] != ours[key]:
            raise InputError(f"{source} was trained with policy.model.{key}={saved[key]!r}, not {ours[key]!r}.")

    state_spec = state.get("spec")
    if state.get("needs_mask") and policy.spec.uses_masks:
        policy.act.needs_mask = True
    whole = for_training and any("total" in part for part in state.values() if isinstance(part, Mapping))
    if policy.user_model is not None:
        state = {**policy.parts(training=False).state_dict(), "model": None, **state}
    elif _is_di_engines(state.get("model")):
        state = {"model": _translated(state["model"], policy.model.state_dict(), source)}
    if isinstance(support := getattr(policy, "support", None), Support) and support.is_open:
        state = _with_support(state, "model" if policy.user_model is None else "statistics", support)
    restore(policy.parts(training=whole), state, source)
    if state_spec is not None and state_spec["env"] == "none":
        _keep_action_scale(policy, EnvSpec.from_content(state_spec), source, for_training)
    for part in () if whole else policy.training_state.values():
        if isinstance(part, Target):
            part.follow(1.0)


def _with_support(state: Mapping[str, Any], part: str, support: Support) -> Mapping[str, Any]:
    """Weights that were trained on fixed atoms hold no reach. They start from DI-engine's, which is 10."""
    if not isinstance(state.get(part), Mapping):
        return state
    return {**state, part: {f"support.{name}": torch.tensor(10.0) for name in support.state_dict()} | dict(state[part])}


def _keep_action_scale(policy: Policy, trained: EnvSpec, source: object, for_training: bool) -> None:
    """Without an env, a network's [-1, 1] may have stood for the range of a dataset's actions, and not the env's."""
    ours, theirs = policy.actions, action_head(trained.action_space).to(policy.runtime.device)
    if not (isinstance(ours, BoxHead) and isinstance(theirs, BoxHead)):
        return
    if not for_training:
        ours.center, ours.radius = theirs.center, theirs.radius
    elif ((ours.center - theirs.center).abs() + (ours.radius - theirs.radius).abs() > 0.02 * ours.radius).any():
        raise InputError(
            f"{source} was trained without an env, to act in {theirs.space}, so its outputs mean other actions in "
            f"{ours.space}. Train it offline with that as env.action_space, or narrow the env's actions by a wrapper."
        )


def _is_di_engines(weights: Any) -> bool:
    return isinstance(weights, Mapping) and any(str(key).startswith(("head.", "actor_head.")) for key in weights)


def _translated(theirs: Mapping[str, Tensor], ours: dict[str, Tensor], source: object) -> dict[str, Tensor]:
    if any(key.startswith("encoder.moments") for key in ours):
        raise InputError(f"{source} is DI-engine's, and holds no normaliser. Turn policy.obs_norm off.")
    left = {key: weight for key, weight in theirs.items() if not key.startswith(("actor.", "critic."))}  # repeats
    for part, names in _COUNTERPARTS.items():
        keys = [key for key in ours if f"{key}.".startswith(f"{part}.")]
        found = [key for key in left if keys and f"{key}.".startswith(tuple(f"{name}." for name in names))]
        if len(found) != len(keys):
            raise InputError(
                f"{source} does not fit this config: it has {len(found)} tensors for {names[0]}, not {len(keys)}. "
                "Use the policy type and the policy.model keys that it was trained with."
            )
        for key, name in zip(keys, found, strict=True):
            ours[key] = left.pop(name).flatten() if part == "network.log_std" else left.pop(name)
    if left:
        raise InputError(f"{source} does not fit this config, which has no place for {min(left)}.")
    return ours
