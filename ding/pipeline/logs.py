"""Hands a run's scalars to its loggers: the means of each logging period, and each evaluation."""

from collections.abc import Mapping
from typing import Any

from ding.builder.job import Job
from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.evaluation import Evaluation
from ding.pipeline.events import Events
from ding.pipeline.meter import Meter

_RETURNS = {"return": "mean", "return_std": "std", "return_min": "min", "return_max": "max"}


class Logs(Callback):
    def __init__(self, job: Job, meter: Meter, events: Events, evaluation: Evaluation) -> None:
        self._period, self._clock = job.config.log_freq, job.policy.runtime.clock
        self._meter, self._events, self._evaluation = meter, events, evaluation
        self._next_log = self._period

    def on_round(self, trainer: Any, metrics: Metrics) -> None:
        if self._clock.train_iter >= self._next_log:
            self.end_period()

    def on_evaluation(self, trainer: Any, metrics: Metrics) -> None:
        returns = {f"evaluator/reward_{statistic}": metrics[name] for name, statistic in _RETURNS.items()}
        measures = self._evaluation.measures
        returns |= {f"evaluator/{name}": value for name, value in measures.items()}
        diagnosis = {f"reward_model/{name}": metrics[name] for name in metrics if "/" in name and name not in measures}
        self._events.send("on_log", returns | {"buffer/pushed_in": metrics["env_step"]} | diagnosis)

    def end_period(self) -> None:
        self._next_log = self._clock.train_iter + self._period
        if scalars := self._meter.end_period():
            self._events.send("on_log", scalars)

    def state_dict(self) -> dict[str, Any]:
        return {"next_log": self._next_log}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._next_log = state["next_log"]
