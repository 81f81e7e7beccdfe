"""Scalars as lines of text, in the files that DI-engine's scripts look for."""

from typing import Any

from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.loggers.records import by_group
from ding.utils.run_folder import RunFolder


class TextLogger(Callback):
    def on_start(self, trainer: Any) -> None:
        self._files = {}
        for group in ("learner", "collector", "evaluator", "buffer"):
            (folder := RunFolder(trainer.folder).logs / group).mkdir(exist_ok=True)
            self._files[group] = (folder / f"{group}_logger.txt").open("a", buffering=1, encoding="utf-8")

    def on_log(self, trainer: Any, scalars: Metrics) -> None:
        for group, values in by_group(scalars).items():
            if group in self._files:
                facts = " ".join(f"{name}={value:.6g}" for name, value in values.items())
                self._files[group].write(f"env_step={trainer.env_step} train_iter={trainer.train_iter} {facts}\n")

    def on_end(self, trainer: Any) -> None:
        for file in self._files.values():
            file.close()
