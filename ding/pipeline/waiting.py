"""Holds a run between two rounds for as long as a reward model waits for a person."""

import time
from typing import Any

from ding.builder.job import Job
from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.signals import Signals


class Waiting(Callback):
    def __init__(self, job: Job, signals: Signals) -> None:
        self._mixer, self._signals, self._timer = job.reward_model, signals, job.policy.runtime.timer

    def on_round(self, trainer: Any, metrics: Metrics) -> None:
        while self._mixer.is_waiting() and self._signals.received is None:
            self._timer.lap("log")
            time.sleep(0.1)
            self._timer.skip()
