"""Where the steps of a training round come from."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ding.core.types import Clock, Columns
from ding.envs.manager import Reports
from ding.worker.collector import Collector, Episode

LATEST_RETURNS = 10
"""The training episodes that judge a run which has no evaluations."""


class Tally(NamedTuple):
    """Sums over some finished episodes, which thousands of envs can give without a list of them all."""

    episodes: int
    steps: float
    total: float  # of the returns
    squares: float
    least: float
    most: float
    latest: list[float]  # the last few returns
    successes: float | None = None  # unless they are among the source's `reports`

    @classmethod
    def of(cls, episodes: list[Episode]) -> "Tally":
        returns, steps = [episode.env_return for episode in episodes], sum(episode.length for episode in episodes)
        squares, latest = sum(value * value for value in returns), returns[-LATEST_RETURNS:]
        return cls(len(returns), steps, sum(returns), squares, min(returns), max(returns), latest)


class Source:
    """This one gives no steps, as in a run on recorded ones."""

    def __init__(self) -> None:
        self.finished: list[Episode] = []
        self.reports: Reports = {}  # for the trainer to read and to empty

    def take_tallies(self) -> list[Tally]:
        """Of the episodes that have ended since the last call."""
        if not self.finished:
            return []
        tally = Tally.of(self.finished)
        self.finished.clear()
        return [tally]

    def collect(self) -> Columns:
        """One round, [time, env, ...]. It is empty in a round that only trains."""
        return {}

    @property
    def waiting(self) -> bool:
        """Whether it stands at a call to its envs. If that call fails, the run can still be saved whole."""
        return False

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The inverse of `state_dict`."""


class EnvSource(Source):
    """Fresh steps, which count as env steps."""

    def __init__(self, collector: Collector, round_length: int, clock: Clock) -> None:
        self._collector, self._round_length, self._clock = collector, round_length, clock
        self.finished = collector.finished
        self.reports = collector.envs.reports

    def collect(self) -> Columns:
        steps = self._collector.collect(self._round_length)
        self._clock.env_step += steps["first"].size
        return steps

    @property
    def waiting(self) -> bool:
        return bool(self._collector.decision)

    def state_dict(self) -> dict[str, Any]:
        return self._collector.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._collector.load_state_dict(state)


class Paused(Source):
    """Gives no steps while `is_paused()`, as in pretraining, and then those of `source`."""

    def __init__(self, source: Source, is_paused: Callable[[], bool]) -> None:
        self._source, self._is_paused = source, is_paused
        self.reports = source.reports

    def take_tallies(self) -> list[Tally]:
        return self._source.take_tallies()

    def collect(self) -> Columns:
        return {} if self._is_paused() else self._source.collect()

    @property
    def waiting(self) -> bool:
        return self._source.waiting

    def state_dict(self) -> dict[str, Any]:
        return self._source.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state:  # an offline run's is empty, and may be resumed online
            self._source.load_state_dict(state)
