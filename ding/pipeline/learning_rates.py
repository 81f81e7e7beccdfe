"""Learning rates that a user changes while a run is under way."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from ding.core.errors import InputError


class LearningRates:
    """Those of a policy's optimisers, by their names in a checkpoint, before any decay that the config asks for."""

    def __init__(self, training_state: Mapping[str, Any]) -> None:
        self._optimizers = {name: part for name, part in training_state.items() if hasattr(part, "set_base_rate")}
        self._configured = self.current

    @property
    def current(self) -> dict[str, float]:
        return {name: optimizer.base_rate for name, optimizer in self._optimizers.items()}

    def set(self, rate: float, name: str | None) -> None:
        if not isinstance(rate, numbers.Real) or not 0 <= rate < math.inf:
            raise InputError(f"A learning rate must be a number that is not negative, not {rate!r}.")
        if name is not None and name not in self._optimizers:
            raise InputError(f"The policy has no optimizer {name!r}. It has: {', '.join(self._optimizers)}.")
        self.adopt(dict.fromkeys(self._optimizers if name is None else [name], float(rate)))

    def adopt(self, rates: Mapping[str, float]) -> None:
        for name, rate in rates.items():
            if rate != self._optimizers[name].base_rate:
                self._optimizers[name].set_base_rate(rate)

    def state_dict(self) -> dict[str, Any]:
        return {name: {"configured": self._configured[name], "current": rate} for name, rate in self.current.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A rate that has been changed in the config since wins over the saved one."""
        self.adopt(
            {k: saved["current"] for k, saved in state.items() if saved["configured"] == self._configured.get(k)}
        )
