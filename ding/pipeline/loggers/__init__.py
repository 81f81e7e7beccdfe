"""Loggers: callbacks that keep a run's config, scalars and result somewhere, and whose failures stop nothing."""

from collections.abc import Sequence
from typing import Any

from ding.core.errors import describe
from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.loggers.csv import CsvLogger
from ding.pipeline.loggers.mlflow import MlflowLogger
from ding.pipeline.loggers.tensorboard import TensorBoardLogger
from ding.pipeline.loggers.text import TextLogger
from ding.pipeline.loggers.wandb import WandbLogger
from ding.utils.log import logger
from ding.utils.seeding import keeping_global_states

_LOGGERS: dict[str, type[Callback]] = {
    "text": TextLogger,
    "tensorboard": TensorBoardLogger,
    "csv": CsvLogger,
    "wandb": WandbLogger,
    "mlflow": MlflowLogger,
}


def make_loggers(names: Sequence[str]) -> list[Callback]:
    """Those of the config's `loggers`, and the text logs, which every run keeps."""
    return [_Guarded(name, _LOGGERS[name]()) for name in ("text", *names)]


class _Guarded(Callback):
    """A failure is a warning, once. A logger that could not start is not called again."""

    def __init__(self, name: str, inner: Callback) -> None:
        self._name, self._inner = name, inner
        self._started = self._warned = False

    def on_start(self, trainer: Any) -> None:
        with keeping_global_states():  # a client may draw a name or an id
            self._started = self._tried("on_start", trainer)

    def on_log(self, trainer: Any, scalars: Metrics) -> None:
        if self._started:
            self._tried("on_log", trainer, scalars)

    def on_end(self, trainer: Any) -> None:
        if self._started:
            self._tried("on_end", trainer)

    def _tried(self, hook: str, *arguments: Any) -> bool:
        try:
            getattr(self._inner, hook)(*arguments)
        except Exception as error:  # each client has kinds of its own
            if not self._warned:
                self._warned = True
                logger.warning("The %s logger failed, and the run goes on: %s", self._name, describe(error)[:400])
            return False
        return True
