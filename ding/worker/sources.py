"""Where the steps of a training round come from."""

from typing import Protocol

from ding.data.demos import Demos, as_steps
from ding.envs.manager import Reports
from ding.utils.types import Clock, Columns
from ding.worker.collector import Collector, Episode


class Source(Protocol):
    finished: list[Episode]  # for the monitor to read and to empty
    reports: Reports  # the same

    def collect(self) -> Columns:
        """One round, [time, env, ...]."""


class EnvSource:
    """Fresh steps, which count as env steps."""

    def __init__(self, collector: Collector, round_length: int, clock: Clock) -> None:
        self._collector, self._round_length, self._clock = collector, round_length, clock
        self.finished = collector.finished
        self.reports = collector.envs.reports

    def collect(self) -> Columns:
        steps = self._collector.collect(self._round_length)
        self._clock.env_step += steps["first"].size
        return steps


class DemoSource:
    """All the demonstrations, every round."""

    def __init__(self, demos: Demos) -> None:
        self._steps = {name: column[:, None] for name, column in as_steps(demos).items()}
        self.finished: list[Episode] = []
        self.reports: Reports = {}

    def collect(self) -> Columns:
        return self._steps
