"""For a policy's `prepare` and `update`: from drawn windows to minibatches, and from their errors to priorities."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding.core.choices import MASK_COLUMNS
from ding.core.types import Batch
from ding.policy.config import PolicyConfig
from ding.rl_utils.returns import Masks, bootstrap_weight, fold_n_step, masks

_SINGLE = ("obs", "action", "reward", "next_obs", "terminated", "weight", *MASK_COLUMNS)
_FOLDED = (*_SINGLE, "truncated", "edge")


def window_masks(window: Batch, config: PolicyConfig) -> Masks:
    return masks(window["terminated"], window["truncated"], window["edge"], config.discount_factor, config.ignore_done)


def n_step_batches(window: Batch, config: PolicyConfig) -> Batch:
    """Each window as one transition of n steps, in minibatches: [K, batch_size, ...].

    A transition has `obs`, `action`, `reward`, `discount` and `next_obs`, and a `weight` if it was drawn by priority.
    Where the env masks actions, it has `obs_mask` and `next_obs_mask` too.
    """
    on_host = window["reward"].is_cpu  # where NumPy does such small sums in a third of the time
    names = _FOLDED if window["reward"].shape[0] > 1 else _SINGLE
    steps: Any = {name: window[name].numpy() for name in names if name in window} if on_host else window
    if len(steps["reward"]) > 1:
        fold = partial(fold_n_step, steps["reward"], mask=window_masks(steps, config), gamma=config.discount_factor)
        rows = dict(zip(("reward", "discount", "next_obs"), fold(steps["next_obs"]), strict=True))
        if "next_obs_mask" in steps:
            rows["next_obs_mask"] = fold(steps["next_obs_mask"])[2]
    else:
        rows = {name: steps[name][0] for name in ("reward", "next_obs", "next_obs_mask") if name in steps}
        rows["discount"] = bootstrap_weight(steps["terminated"][0], config.discount_factor, config.ignore_done)
    rows |= {name: steps[name][0] for name in ("obs", "action", "weight", "obs_mask") if name in steps}
    batches = {name: column.reshape(-1, config.batch_size, *column.shape[1:]) for name, column in rows.items()}
    return {name: torch.from_numpy(column) for name, column in batches.items()} if on_host else batches


def shuffled_rows(rng: np.random.Generator, rows: int, batch_size: int, updates: int) -> np.ndarray:
    """Row numbers, [updates, batch]. Each pass is a fresh shuffle, less the rows that do not fill a batch."""
    size = min(batch_size, rows)
    per_pass = rows // size
    passes = [rng.permutation(rows)[: per_pass * size] for _ in range(-(-updates // per_pass))]
    return np.concatenate(passes).reshape(-1, size)[:updates]


def td_priorities(error: Tensor, batch: Batch) -> Batch:
    """Each row's new priority, for `update` to return. It is empty unless the batch was drawn by priority."""
    return {"priority": error.detach().abs()} if "weight" in batch else {}
