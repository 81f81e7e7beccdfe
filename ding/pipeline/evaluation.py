"""Evaluates the policy at the start and every so many updates, and judges whether it has reached `stop_value`."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from ding.builder.job import Job
from ding.core.state import Fields
from ding.distributed import ranks
from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.events import Events
from ding.pipeline.meter import Meter
from ding.pipeline.signals import Signals
from ding.utils.seeding import keeping_global_states


class Evaluation(Callback):
    """An evaluation is always on the env's reward, whatever the policy trains on, and leaves the training as it was.

    In a run without evaluator envs, the latest training episodes stand in for those of an evaluation.
    """

    TRAINING_EPISODES = 10

    def __init__(self, job: Job, meter: Meter, events: Events, signals: Signals) -> None:
        self._job, self._meter, self._events, self._signals = job, meter, events, signals
        self._clock, self._timer = job.policy.runtime.clock, job.policy.runtime.timer
        self.evaluations: list[Metrics] = []
        self.returns: list[float] = []  # of the latest evaluation's episodes
        self.summary: dict[str, object] = {}  # of its diagnostics
        self._next_evaluation = 0
        self._scheduled: Metrics = {}  # the latest evaluation that was not asked for by hand, or by the end of a call
        self._training_returns: list[float] = []
        names = "evaluations", "returns", "summary", "_next_evaluation", "_scheduled", "_training_returns"
        self._state = Fields(self, *names)

    @property
    def solved(self) -> bool:
        """Only scheduled evaluations end a run, so that it ends at the same place however it is cut into calls."""
        return self.reaches_stop_value(self._scheduled)

    def reaches_stop_value(self, metrics: Metrics) -> bool:
        return metrics.get("train_iter", 0) > 0 and metrics["return"] >= self._job.stop_value

    def on_start(self, trainer: Any) -> None:
        self._evaluate_if_due()

    def on_round(self, trainer: Any, metrics: Metrics) -> None:
        if self._job.evaluate is None and self._meter.episodes:
            self._training_returns += [episode.env_return for episode in self._meter.episodes]
            del self._training_returns[: -self.TRAINING_EPISODES]
        self._evaluate_if_due()

    def _evaluate_if_due(self) -> None:
        if self._clock.train_iter >= self._next_evaluation and (returns := self._play_on_first_rank()):
            self._next_evaluation = self._clock.train_iter + self._job.config.eval_freq
            self._scheduled = {**vars(self._clock), "return": float(np.mean(returns))}
            self._announce(returns)

    def bring_up_to_date(self) -> None:
        """Evaluate, unless the latest evaluation was made where the run now stands."""
        latest = self.evaluations[-1] if self.evaluations else {}
        is_current = all(latest.get(name) == count for name, count in vars(self._clock).items())
        if not ranks.from_first(is_current) and (returns := self._play_on_first_rank()):
            self._announce(returns)

    def evaluate(self) -> Metrics:
        """In this process alone. Empty if the run has neither evaluator envs nor a finished episode."""
        returns = self._play()
        return self._announce(returns) if returns else {}

    def _play_on_first_rank(self) -> list[float]:
        return ranks.from_first([] if ranks.place.rank else self._play())

    def _play(self) -> list[float]:
        if self._job.evaluate is None:
            return self._training_returns.copy()
        self._meter.require_finite()
        self._timer.lap("log")
        # Among several ranks it cannot be given up, since the others wait for its result.
        with keeping_global_states(), self._signals.promptly() if ranks.place.size == 1 else nullcontext():
            return self._job.evaluate()

    def _announce(self, returns: list[float]) -> Metrics:
        diagnostics, self.returns = self._job.diagnostics, returns
        with keeping_global_states():
            diagnosis = diagnostics(self._meter.window) if diagnostics else {}
        self.summary = diagnostics.summary() if diagnostics else {}
        seconds = sum(self._timer.seconds.values())
        row = {**vars(self._clock), "seconds": seconds, "return": float(np.mean(returns)), **diagnosis}
        self.evaluations.append(row)
        self._timer.lap("evaluate")
        spread = {f"return_{name}": getattr(np, name)(returns) for name in ("std", "min", "max")}
        metrics = {name: float(value) for name, value in (row | spread).items()}
        self._events.send("on_evaluation", metrics)
        self._timer.lap("save")
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return self._state.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A checkpoint that does not say which evaluations were scheduled is judged by its last."""
        latest = state["evaluations"][-1] if state["evaluations"] else {}
        self._state.load_state_dict({"scheduled": latest, "training_returns": [], **state})
