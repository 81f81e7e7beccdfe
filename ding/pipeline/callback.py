"""The class that users extend to follow a run or to steer it. Loggers extend it too."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

Metrics = dict[str, float]


class Callback:
    """Override the methods that you need. `trainer` is the run's `ding.entry.Trainer`.

    They are called between rounds, so they may call `trainer.evaluate()`, `save()`, `stop()` and `set_learning_rate()`.
    If one raises, the run is saved, and then the error reaches the caller.
    """

    def on_start(self, trainer: Any) -> None:
        """Called once, before the first round. A run that is resumed has its counters and weights back by then."""

    def on_round(self, trainer: Any, metrics: Metrics) -> None:
        """Called after each round, with the metrics that `Trainer.step` returns."""

    def on_evaluation(self, trainer: Any, metrics: Metrics) -> None:
        """Called after each evaluation. `metrics["return"]` is the mean return of its episodes."""

    def on_checkpoint(self, trainer: Any, path: Path) -> None:
        """Called after a checkpoint has been written, be it `ckpt_best` or one to resume from."""

    def on_log(self, trainer: Any, scalars: Metrics) -> None:
        """Called with the scalars that the loggers get: those of each logging period, and of each evaluation."""

    def on_end(self, trainer: Any) -> None:
        """Called once, when the trainer closes. `trainer.result` is None if the run failed or was interrupted."""

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run needs of this callback: numbers, text and tensors, and lists and dicts of those."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Called before `on_start` in a resumed run, with what `state_dict` returned."""
