"""What the rounds of a run measure: losses, rewards and finished episodes, and their means."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding.core.errors import RunError
from ding.core.types import Batch, Clock
from ding.worker.sources import Source, Tally


class Averages:
    """Means over everything that is added. The values stay on their device, unread, until the means are asked for."""

    MOST_HELD = 200  # batches, before they are summed to free their memory

    def __init__(self) -> None:
        self._held: list[tuple[str, Batch]] = []
        self._sums: dict[str, tuple[Tensor, int]] = {}

    def add(self, group: str, batch: Batch) -> None:
        self._held.append((group, batch))
        if len(self._held) > self.MOST_HELD:
            self._sum_held()

    def means(self) -> dict[str, float]:
        """By `group/name`."""
        self._sum_held()
        sums = {name: found for name, found in self._sums.items() if found[1]}
        if not sums:
            return {}
        device = next(iter(sums.values()))[0].device
        totals = torch.stack([total.to(device) for total, _ in sums.values()]).tolist()  # one wait for them all
        return {name: total / count for total, (name, (_, count)) in zip(totals, sums.items(), strict=True)}

    def _sum_held(self) -> None:
        parts = defaultdict(list)
        for group, batch in self._held:
            for name, values in batch.items():
                parts[group, name].append(values)
        for (group, name), tensors in parts.items():
            if len({tensor.shape for tensor in tensors}) > 1:
                tensors = [tensor.reshape(-1) for tensor in tensors]
            values = (torch.cat if tensors[0].ndim else torch.stack)(tensors).detach()
            total, count = self._sums.get(f"{group}/{name}", (0.0, 0))
            self._sums[f"{group}/{name}"] = values.sum(dtype=torch.float64) + total, count + values.numel()
        self._held = []


class Meter:
    """Keeps the measurements of the latest round, and those of the logging period that it belongs to."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.window: Batch = {}  # the latest that was trained on
        self.tallies: list[Tally] = []  # of the episodes that ended in the latest round
        self._batches: list[tuple[str, Batch]] = []  # of the latest round
        self._start_period()

    def _start_period(self) -> None:
        self._period = Averages()
        self._period_tallies: list[Tally] = []
        self._reports: defaultdict[str, list[Any]] = defaultdict(list)

    def start_round(self, source: Source) -> None:
        """Take over the episodes that the source has finished, and what its envs reported of them."""
        self._batches, self.tallies = [], source.take_tallies()
        if self.tallies:
            self._period_tallies += self.tallies
            for name, values in source.reports.items():
                self._reports[name] += values
            source.reports.clear()

    def record(self, group: str, metrics: Batch) -> None:
        if metrics:
            self._batches.append((group, metrics))
            self._period.add(group, metrics)

    def record_rewards(self, window: Batch) -> None:
        rewards = {"env": window["env_reward"]} if "env_reward" in window else {}
        if window["reward"] is not rewards.get("env"):
            rewards["learned"] = window["reward"]
        if "intrinsic_reward" in window:
            rewards["intrinsic"] = window["intrinsic_reward"]
        self.record("reward", rewards)
        self.window = window

    def round_metrics(self) -> dict[str, float]:
        averages = Averages()
        for group, batch in self._batches:
            averages.add(group, batch)
        counters = {name: float(count) for name, count in vars(self._clock).items()}
        return counters | averages.means() | _episode_scalars(self.tallies, {})

    def require_finite(self) -> None:
        """Names the first measurement of this period that is not finite, which is where a NaN came from."""
        self._finite_means()

    def _finite_means(self) -> dict[str, float]:
        for name, mean in (means := self._period.means()).items():
            if not math.isfinite(mean):
                raise RunError(f"{name} is {mean} after {self._clock.train_iter} updates.")
        return means

    def end_period(self) -> dict[str, float]:
        """The period's means, under the names that the logs give them."""
        means = {name + "_avg" * name.startswith("learner/"): mean for name, mean in self._finite_means().items()}
        scalars = means | _episode_scalars(self._period_tallies, self._reports)
        self._start_period()
        return scalars


def _episode_scalars(tallies: list[Tally], reports: Mapping[str, list[Any]]) -> dict[str, float]:
    if not tallies:
        return {}
    count, steps, total, squares = map(sum, zip(*(tally[:4] for tally in tallies), strict=True))
    scalars = {"reward_mean": total / count, "reward_std": math.sqrt(max(squares / count - (total / count) ** 2, 0))}
    scalars |= {"reward_min": min(t.least for t in tallies), "reward_max": max(t.most for t in tallies)}
    scalars |= {"episode_count": count, "episode_length": steps / count}
    if successes := [tally.successes for tally in tallies if tally.successes is not None]:
        scalars["is_success"] = sum(successes) / count
    for name, values in reports.items():
        with suppress(TypeError, ValueError):  # an env may report text
            scalars[name] = np.mean(values)
    return {f"collector/{name}": float(value) for name, value in scalars.items()}
