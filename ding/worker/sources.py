"""Where the steps of a training round come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from ding.core.types import Clock, Columns
from ding.data.demos.base import Demos, as_steps
from ding.envs.manager import Reports
from ding.worker.collector import Collector, Episode


class Source(ABC):
    def __init__(self) -> None:
        self.finished: list[Episode] = []  # for the trainer to read and to empty
        self.reports: Reports = {}  # the same

    @abstractmethod
    def collect(self) -> Columns:
        """One round, [time, env, ...]. It is empty in a round that only trains."""

    @property
    def waiting(self) -> bool:
        """Whether it stands at a call to its envs. If that call fails, the run can still be saved whole."""
        return False

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:  # noqa: B027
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


class HeldBack(Source):
    """Gives no steps while `is_held()`, as in pretraining, and then those of `source`. An offline run has none."""

    def __init__(self, source: Source | None, is_held: Callable[[], bool]) -> None:
        super().__init__()
        self._source, self._is_held = source, is_held
        if source is not None:
            self.finished, self.reports = source.finished, source.reports

    def collect(self) -> Columns:
        return {} if self._source is None or self._is_held() else self._source.collect()

    @property
    def waiting(self) -> bool:
        return self._source is not None and self._source.waiting

    def state_dict(self) -> dict[str, Any]:
        return {} if self._source is None else self._source.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._source is not None and state:  # an offline run's is empty, and may be resumed online
            self._source.load_state_dict(state)


class DemoSource(Source):
    """All the demonstrations, every round."""

    def __init__(self, demos: Demos) -> None:
        super().__init__()
        self._steps = {name: column[:, None] for name, column in as_steps(demos).items()}

    def collect(self) -> Columns:
        return self._steps
