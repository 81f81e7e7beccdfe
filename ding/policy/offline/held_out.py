"""How well an offline policy fits steps that it was not trained on."""

from typing import Any

import torch
from torch import Tensor

from ding.core.types import Batch
from ding.rl_utils.returns import bootstrap_weight, td_target


@torch.no_grad()
def held_out_errors(policy: Any, steps: Batch) -> Batch:
    """For each scored step: the cloning error, and the squared 1-step TD error of the greedy policy's values."""
    config, actions = policy.config, policy.actions
    features, next_features = policy.encoder(steps["obs"]), policy.encoder(steps["next_obs"])
    legal = steps.get("next_obs_mask", policy.mask_in(steps["next_obs"]))
    next_output = actions.mask(policy.actor_output(next_features), legal)
    action, next_action = actions(steps["action"]), actions.to_env(actions.greedy(next_output))
    discount = bootstrap_weight(steps["terminated"], config.discount_factor, config.ignore_done)
    target = td_target(steps["reward"], discount, _value(policy, next_features, actions(next_action)))
    return {
        "action_error": actions.cloning_error(policy.actor_output(features), action),
        "td_error": (_value(policy, features, action) - target).square(),
    }


def _value(policy: Any, features: Tensor, action: Tensor) -> Tensor:
    if policy.actions.options:
        return policy.actions.taken(policy.actor_output(features), action)
    return policy.critics(policy.critics.torso(features), action).amin(0)
