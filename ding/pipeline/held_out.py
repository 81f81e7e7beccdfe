"""Measures an offline run's errors on its held-out steps, as often as it would be evaluated."""

from collections.abc import Callable
from typing import Any

from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.events import Events


class HeldOut(Callback):
    def __init__(self, measure: Callable[[], Metrics], period: int, events: Events) -> None:
        self._measure, self._period, self._events = measure, period, events
        self._measured_at = 0
        self.errors: Metrics = {}

    def on_start(self, trainer: Any) -> None:
        self._measured_at = trainer.train_iter

    def on_round(self, trainer: Any, metrics: Metrics) -> None:
        if trainer.train_iter // self._period > self._measured_at // self._period:
            self.bring_up_to_date(trainer.train_iter)

    def bring_up_to_date(self, updates: int) -> None:
        if not self.errors or updates != self._measured_at:
            self._measured_at, self.errors = updates, self._measure()
            self._events.send("on_log", {f"held_out/{name}": value for name, value in self.errors.items()})

    def scores(self) -> list[str]:
        return [f"held-out {name} {value:.3g}" for name, value in self.errors.items()]
