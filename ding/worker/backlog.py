"""Drops the steps that a vector env spends on resets, and still gives every env as many steps in a round."""

import torch
from torch import Tensor

from ding.core.types import Batch


class Backlog:
    """Each env's real steps wait in a ring of their own, so an env that resets less often gets ahead.

    Its steps must not grow stale, so a lead of more than `LEAD` steps, or of a round, is given up. The next step then
    counts as an episode's first, and a replay takes the one before the gap for truncated.
    """

    LEAD = 32

    def __init__(self, length: int, like: Tensor) -> None:
        self._length, self._lead = length, max(self.LEAD, length)
        self._size = self._lead + 2 * length + 1  # at worst, every other step of the slowest env is a reset
        self._envs = torch.arange(len(like), device=like.device)
        self._written, self._read = torch.zeros_like(self._envs), torch.zeros_like(self._envs)
        self._has_gap = torch.zeros_like(like)
        self._rings: Batch = {}

    def missing(self) -> int:
        """The least number of steps after which a round may be full. It waits for the device."""
        return max(self._length - int((self._written - self._read).min()), 0)

    def add(self, step: Batch) -> None:
        """A step that is not real is written over by the next."""
        is_real, place = step.pop("is_real"), self._written % self._size
        for name, column in step.items():
            if name not in self._rings:
                self._rings[name] = column.new_zeros(self._size, *column.shape)
            self._rings[name][place, self._envs] = column
        self._written += is_real

    def take(self) -> Batch:
        rows = (self._read + torch.arange(self._length, device=self._read.device)[:, None]) % self._size
        steps = {name: ring[rows, self._envs] for name, ring in self._rings.items()}
        steps["first"][0] |= self._has_gap
        self._has_gap = self._written - self._read > self._length + self._lead
        self._read = torch.where(self._has_gap, self._written, self._read + self._length)
        return steps
