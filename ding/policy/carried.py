"""The state that a policy hands from one step of an episode to the next: one vector, which starts at zero."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ding.core.errors import InputError
from ding.core.types import Batch, Columns


class Carrier:
    """Its parts have names. If the first is `queued`, it counts the actions that are chosen and not yet taken."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self._sizes, self.state_size = sizes, sum(sizes.values())

    @classmethod
    def of(cls, **sizes: int) -> Self | None:
        """Without the parts of size 0. None if there is nothing to carry."""
        return cls(kept) if (kept := {name: size for name, size in sizes.items() if size}) else None

    def blank(self, envs: int) -> Columns:
        """The inputs that start an episode."""
        return {"state": np.zeros((envs, self.state_size), np.float32), "prev_reward": np.zeros(envs, np.float32)}

    def recall(self, state: Any, prev_action: ArrayLike | None, prev_reward: float | None) -> Columns:
        """The arguments of `compute_single_action`, as the inputs of one env."""
        if state is None:
            return {}
        if np.shape(state) != (self.state_size,):
            raise InputError("state must be None, to start an episode, or what compute_single_action last returned.")
        return {"state": np.array(state, np.float32)[None], "prev_reward": np.full(1, prev_reward or 0, np.float32)}

    def hints(self, state: np.ndarray) -> Columns:
        """`has_actions`, if every env has. A captured step cannot branch on a value, but can on which inputs it has."""
        return {"has_actions": state[:, :1].copy()} if "queued" in self._sizes and state[:, 0].all() else {}

    def unpack(self, state: Tensor) -> Batch:
        return dict(zip(self._sizes, state.split(list(self._sizes.values()), -1), strict=True))

    def pack(self, parts: Batch) -> Tensor:
        return torch.cat([parts[name] for name in self._sizes], -1)
