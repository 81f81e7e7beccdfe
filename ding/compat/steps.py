"""Converts DI-engine's lists of one dict a step to our columns, and folds their n-step rewards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ding.core.observations import Packer, as_records
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.reward_model.protocol import Step, as_numpy


def pack_all(values: Sequence[Any], space: Any) -> np.ndarray:
    records = as_records([as_numpy(value) for value in values])
    if space.shape is not None:
        return Packer(space).pack(records.reshape(len(records), *space.shape))
    return Packer(space).pack(records if records.dtype.names else tuple(records.T))


def to_columns(steps: Sequence[Step], spec: EnvSpec) -> Columns:
    """[step, ...]. Of a reward that holds n steps, it is the first."""
    done = np.array([bool(step.get("done", False)) for step in steps])
    truncated = np.array([bool(step.get("truncated", False)) for step in steps])
    return {
        "obs": pack_all([step["obs"] for step in steps], spec.observation_space),
        "action": pack_all([step["action"] for step in steps], spec.action_space),
        "env_reward": np.array([as_numpy(step.get("reward", 0)).flat[0] for step in steps], np.float32),
        "next_obs": pack_all([step.get("next_obs", step["obs"]) for step in steps], spec.observation_space),
        "terminated": done & ~truncated,
        "truncated": truncated,
        "first": np.append(True, done[:-1]),
    }


def fold_steps(steps: Sequence[Step], nstep: int, gamma: float) -> list[Step]:
    """Each step with the next `nstep` rewards of its episode, padded with zeros, and their `value_gamma`."""
    folded = []
    for start, step in enumerate(steps):
        ahead = steps[start : start + nstep]
        ahead = ahead[: next((i + 1 for i, other in enumerate(ahead) if other["done"]), nstep)]
        reward = torch.tensor([as_numpy(other["reward"]).item() for other in ahead] + [0.0] * (nstep - len(ahead)))
        ending: Step = {
            name: ahead[-1][name] for name in ("next_obs", "done", "truncated", "terminated") if name in ahead[-1]
        }
        folded.append({**step, **ending, "reward": reward, "value_gamma": gamma ** len(ahead)})
    return folded
