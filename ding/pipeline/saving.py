"""Decides when a run is saved: its best policy after an evaluation, and all of it now and then."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ding.builder.job import Job
from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.checkpoints import Checkpoints
from ding.pipeline.evaluation import Evaluation
from ding.pipeline.events import Events
from ding.pipeline.ranking import replaces

_USUAL_UPDATES, _MOST_TIME_SHARE = 10_000, 0.01


class Saving(Callback):
    """`state` returns what the trainer and its callbacks need in order to resume."""

    def __init__(
        self,
        job: Job,
        files: Checkpoints,
        events: Events,
        evaluation: Evaluation,
        state: Callable[[], Mapping[str, Any]],
    ) -> None:
        self._config, self._clock, self._timer = job.config, job.policy.runtime.clock, job.policy.runtime.timer
        self._files, self._events, self._evaluation, self._state = files, events, evaluation, state
        self.best = files.best_evaluation() if job.config.resume else {}  # that of `ckpt_best`
        self._ended, self._took = time.monotonic(), 0.0  # the latest save
        self.saved_at: int | None = None  # in updates
        self.unsaved = True  # whether the run has changed since

    def on_start(self, trainer: Any) -> None:
        if self.saved_at is None:
            self.save()

    def on_round(self, trainer: Any, metrics: Metrics) -> None:
        if self._is_due():
            self.save()

    def on_evaluation(self, trainer: Any, metrics: Metrics) -> None:
        self.unsaved = True
        if replaces(metrics, self.best, self._evaluation.metric):
            best = {name: metrics[name] for name in ("env_step", "train_iter", "return", *self._evaluation.measures)}
            path = self._files.save_policy("ckpt_best", eval_value=metrics["return"], evaluation=best)
            self.best = best
            self._events.send("on_checkpoint", path)

    def save(self) -> Path:
        self._timer.lap("log")
        started = time.monotonic()
        path = self._files.save(self._state())
        self.saved_at, self.unsaved, self._ended = self._clock.train_iter, False, time.monotonic()
        self._took = self._ended - started
        self._timer.lap("save")
        self._events.send("on_checkpoint", path)
        return path

    def _is_due(self) -> bool:
        config, waited = self._config, time.monotonic() - self._ended
        if self.saved_at is None or waited >= config.save_seconds:
            return True
        if config.save_freq is not None:
            return self._clock.train_iter >= self.saved_at + config.save_freq
        return self._clock.train_iter >= self.saved_at + _USUAL_UPDATES and self._took <= _MOST_TIME_SHARE * waited
