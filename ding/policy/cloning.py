"""The cloning term: it holds an actor to the expert's actions, in the expert's states, while it trains."""

import numpy as np
from torch import Tensor

from ding.accel.runtime import Runtime
from ding.core.types import Batch


class ExpertActions:
    """The demonstrations, as pairs of an observation and an action."""

    def __init__(self, obs: np.ndarray, action: np.ndarray, runtime: Runtime) -> None:
        self._columns, self._runtime = {"expert_obs": obs, "expert_action": action}, runtime
        self._rng = runtime.rng("cloning term")

    def draw(self, updates: int, batch_size: int) -> Batch:
        rows = self._rng.integers(len(self._columns["expert_obs"]), size=(updates, batch_size))
        return {name: self._runtime.tensor(column.take(rows, axis=0)) for name, column in self._columns.items()}


def scale_free(loss: Tensor) -> Tensor:
    """An actor's loss over its own size, so that one cloning weight suits rewards of any scale (as in TD3+BC)."""
    return loss / (loss.detach().abs() + 1)
