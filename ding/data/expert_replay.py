"""Mixes windows of demonstrations into a replay's draws."""

from collections.abc import Iterator

import numpy as np
import torch

from ding.data.demos import Demos, as_steps
from ding.data.replay import Replay, ToTensor
from ding.utils.types import Batch, Columns


class ExpertMix:
    """Every other window of a draw is the expert's, marked in an `expert` column. `sample` is the agent's alone."""

    def __init__(self, replay: Replay, demos: Demos, rng: np.random.Generator, to_tensor: ToTensor) -> None:
        self._replay, self._rng, self._to_tensor = replay, rng, to_tensor
        self._rows = len(demos)
        self._expert = {**as_steps(demos), "edge": np.append(np.diff(demos.episode) != 0, True)}

    @property
    def ready(self) -> bool:
        return self._replay.ready

    def add(self, steps: Columns) -> None:
        self._replay.add(steps)

    def sample(self, count: int) -> Batch:
        return self._replay.sample(count)

    def draws(self) -> Iterator[Batch]:
        for window in self._replay.draws():
            length, count = window["edge"][:, ::2].shape
            index = (self._rng.integers(self._rows, size=count) + np.arange(length)[:, None]) % self._rows
            for name, column in window.items():
                column[:, ::2] = self._to_tensor(self._expert[name].take(index, axis=0))
            window["edge"][-1] = True
            window["expert"] = torch.zeros_like(window["edge"])
            window["expert"][:, ::2] = True
            yield window
