"""Behaviour cloning as the start of any policy's training."""

import torch

from ding.accel.flat import Target
from ding.policy.base import Policy
from ding.rl_utils.distributions import action_error
from ding.utils.types import Batch

LEARNING_RATE = 1e-3


def clone(policy: Policy, expert: Batch, updates: int) -> float:
    """Fit the policy's greedy action to the expert's, and return the last losses' mean.

    Its exploration noise is left alone. Its optimiser is borrowed, and handed back as it was.
    """
    optimizer = policy.actor_optimizer

    def update(batch: Batch) -> Batch:
        actions = policy.actions
        loss = action_error(policy.preference(batch["obs"]), actions(batch["action"]), actions.discrete).mean()
        optimizer.step(loss)
        return {"loss": loss}

    policy.encoder.update(expert["obs"])
    index = policy.minibatches(len(expert["obs"]), updates)
    state = [optimizer.learning_rate, *optimizer.state_dict().values()]
    before = [tensor.clone() for tensor in state]
    optimizer.learning_rate.fill_(LEARNING_RATE)
    step = policy.runtime.capture(update)
    losses = [step.scan({name: expert[name][rows] for name in ("obs", "action")})["loss"] for rows in index.split(100)]
    torch._foreach_copy_(state, before)
    for part in policy.training_state.values():
        if isinstance(part, Target):
            part.follow(1.0)
    return losses[-1].mean().item()
