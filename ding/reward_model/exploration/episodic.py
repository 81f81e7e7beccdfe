"""What NGU and E3B share: a bonus for states that are unlike those of the same episode so far.

Such a bonus depends on an episode's history, so it is computed while the steps are collected, and stored with them.
"""

from abc import ABC, abstractmethod
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ding.core.state import Fields
from ding.core.types import Batch, Columns
from ding.reward_model.base import Annotator
from ding.reward_model.exploration.bonus import BonusConfig
from ding.reward_model.exploration.icm import InverseBonus


class EpisodeMemory(Fields, ABC):
    """For each env, the features of its episode so far. All arguments are [env, ...]."""

    @abstractmethod
    def restart(self, first: np.ndarray, features: np.ndarray) -> None:
        """Where `first`, forget all but these features."""

    @abstractmethod
    def visit(self, features: np.ndarray) -> np.ndarray:
        """How novel they are. They are remembered only after that is measured."""


C = TypeVar("C", bound=BonusConfig)


class EpisodicBonus(InverseBonus[C]):
    @abstractmethod
    def make_memory(self) -> EpisodeMemory: ...

    def build(self) -> None:
        super().build()
        self._column = f"{self.context.name}_novelty"
        self.reads = (*self.reads, self._column)
        self._features = self.runtime.capture(self.features)

    @torch.no_grad()
    def features(self, steps: Batch) -> Batch:
        return {name: self.phi(self.encoder(steps[name])) for name in ("obs", "next_obs")}

    def annotator(self, of_run: bool = False) -> Annotator:
        memory = self.make_memory()
        if of_run:
            self.running_state["memory"] = memory

        def annotate(steps: Columns) -> Columns:
            found = (self._features if of_run else self.features)(self.runtime.batch(steps, ("obs", "next_obs")))
            starts, reached = (found[name].cpu().numpy() for name in ("obs", "next_obs"))
            novelty = np.empty(steps["first"].shape, np.float32)
            for t, first in enumerate(steps["first"]):
                memory.restart(first, starts[t])
                novelty[t] = memory.visit(reached[t])
            return {self._column: novelty}

        return annotate

    def error(self, steps: Batch) -> Tensor:
        return steps[self._column]

    def update(self, batch: Batch) -> Batch:
        loss = self.inverse_loss(*self.embed(batch))
        self.optimizer.step(loss)
        return {"inverse_loss": loss}
