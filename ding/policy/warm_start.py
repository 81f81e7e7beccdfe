"""Behaviour cloning as the start of any policy's training."""

from collections.abc import Iterable

import torch

from ding.accel.flat import Target
from ding.core.types import Batch
from ding.policy.base import Policy

LEARNING_RATE = 1e-3


def clone(policy: Policy, windows: Iterable[Batch]) -> float:
    """Fit the policy's greedy action to the expert's, one update a window, and return the last losses' mean.

    Its exploration noise is left alone. Its optimiser is borrowed, and handed back as it was.
    """
    optimizer = policy.actor_optimizer

    def update(window: Batch) -> Batch:
        loss = policy.cloning_loss(window)
        optimizer.step(loss)
        return {"loss": loss}

    state = [optimizer.learning_rate, *optimizer.state_dict().values()]
    before = [tensor.clone() for tensor in state]
    optimizer.learning_rate.fill_(LEARNING_RATE)
    step = policy.runtime.capture(update)
    losses = [step(window)["loss"] for window in windows]
    torch._foreach_copy_(state, before)
    for part in policy.training_state.values():
        if isinstance(part, Target):
            part.follow(1.0)
    return torch.stack(losses[-100:]).mean().item()
