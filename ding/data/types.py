"""Batches of transitions, under the `imitation` library's names."""

from dataclasses import dataclass, fields

import numpy as np

__all__ = ["Transitions", "TransitionsWithRew", "assert_not_dictobs"]


@dataclass(frozen=True, eq=False)
class Transitions:
    """Aligned columns, one row a step."""

    obs: np.ndarray
    acts: np.ndarray
    next_obs: np.ndarray
    dones: np.ndarray
    infos: np.ndarray

    def __post_init__(self) -> None:
        lengths = {field.name: len(getattr(self, field.name)) for field in fields(self)}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"All columns must have the same length, not {lengths}.")

    def __len__(self) -> int:
        return len(self.obs)


@dataclass(frozen=True, eq=False)
class TransitionsWithRew(Transitions):
    """The same, with a reward for each step."""

    rews: np.ndarray


def assert_not_dictobs(obs: np.ndarray) -> np.ndarray:
    """Return `obs`, which must be an array rather than a dict of them."""
    if hasattr(obs, "keys"):
        raise ValueError("Dict observations are not supported here.")
    return obs
