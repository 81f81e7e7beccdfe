"""Two libraries' replay buffers, whose rows cannot be taken at face value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.types import Columns
from ding.data.demos.axes import Parts
from ding.data.demos.names import FLAGS
from ding.data.demos.trees import as_array


def is_ring(table: Mapping[str, Any]) -> bool:
    """Stable-Baselines3's buffer has arrays of [step, env], written up to `pos`, and all round if `full`."""
    return {"pos", "full", "n_envs"} <= table.keys()


def unrolled(parts: Parts, table: Mapping[str, Any]) -> Parts:
    """The rows that were written, oldest first, one env after another."""
    arrays = {name: [as_array(part, name) for part in found] for name, found in parts.items()}
    size, envs = arrays["obs"][0].shape[:2]
    rows = np.arange(table["pos"] - size if table["full"] else 0, table["pos"])
    flat = {name: [np.concatenate(part[rows].swapaxes(0, 1)) for part in found] for name, found in arrays.items()}
    return flat | {"env": [np.arange(envs).repeat(len(rows))]}


def unfolded(columns: Columns, value_gamma: np.ndarray) -> Columns:
    """One-step rows, from DI-engine's rows that look n steps ahead.

    An env's rows come in consecutive runs. Only a run's last row looks one step ahead, so it is discounted least.
    """
    last = value_gamma == value_gamma.max()
    if last.all() or not last[-1]:
        raise InputError("Its rows hold n-step returns that cannot be taken apart. Record it with policy.nstep=1.")
    next_obs = columns["next_obs"].copy()
    next_obs[~last] = columns["obs"][1:][~last[:-1]]
    flags = {name: columns[name].ravel().astype(bool) & last for name in FLAGS if name in columns}
    return columns | flags | {"next_obs": next_obs, "reward": columns["reward"][:, 0]}
