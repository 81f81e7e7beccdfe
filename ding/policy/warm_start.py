"""Behaviour cloning as the start of any policy's training."""

from collections.abc import Iterable

import torch

from ding.accel.flat import Target
from ding.accel.runtime import AUTO_SWITCH_UPDATES
from ding.core.errors import InputError
from ding.core.types import Batch
from ding.policy.base import Policy
from ding.rl_utils.losses import weighted_mean

LEARNING_RATE = 1e-3


def clone(policy: Policy, windows: Iterable[Batch]) -> float:
    """Fit the policy's greedy action to the expert's, one update a window, and return the last losses' mean.

    Its exploration noise is left alone. Its optimiser is borrowed, and handed back as it was.
    """
    if not (policy._has_actor_output and hasattr(policy, "actor_optimizer")):
        raise InputError(
            f"policy.warm_start.updates is set, but {type(policy).__name__} cannot clone an expert. Give it an "
            "actor_output method and an actor_optimizer (docs/extending.md), or leave the key out."
        )
    optimizer = policy.actor_optimizer

    def update(window: Batch) -> Batch:
        loss = _cloning_loss(policy, window)
        optimizer.step(loss)
        return {"loss": loss}

    state = [optimizer.learning_rate, *optimizer.state_dict().values()]
    before = [tensor.clone() for tensor in state]
    optimizer.learning_rate.fill_(LEARNING_RATE)
    own_decay = optimizer.weight_decay
    optimizer.weight_decay = policy.config.clone_weight_decay or own_decay
    step = policy.runtime.capture(update, at_once=policy.config.clone_updates > AUTO_SWITCH_UPDATES)
    losses: list[torch.Tensor] = []
    for window in windows:
        if policy.config.clone_decay:
            optimizer.learning_rate.fill_(LEARNING_RATE * (1 - len(losses) / policy.config.clone_updates))
        losses.append(step(window)["loss"])
    torch._foreach_copy_(state, before)
    optimizer.weight_decay = own_decay
    for part in policy.training_state.values():
        if isinstance(part, Target):
            part.follow(1.0)
    return torch.stack(losses[-100:]).mean().item()


def _cloning_loss(policy: Policy, window: Batch) -> torch.Tensor:
    """The windows are the expert's, cut as the policy's `replay_plan` asks."""
    if (recurrence := policy.recurrence) is None:
        features, action, weight = policy.encoder(window["obs"][0]), window["action"][0], None
    else:
        batch = recurrence.sequences(window | {"reward": window["env_reward"]})
        features = recurrence.trained(recurrence.unroll(recurrence.memory, policy.encoder(batch["obs"]), batch))
        action, weight = batch["action"], batch["valid"] / batch["valid"].float().mean()
    return weighted_mean(policy.actions.cloning_error(policy.actor_output(features), policy.actions(action)), weight)
