"""A run in MLflow. The client's own environment variables, such as `MLFLOW_TRACKING_URI`, say where."""

import os
import queue
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.loggers.records import settings_of, step_of
from ding.utils.extras import import_extra
from ding.utils.run_folder import RunFolder


class MlflowLogger(Callback):
    """The record's id is kept in the run's folder, so that a resumed run goes on with it.

    The client retries for minutes when its server is away, so it is called from a thread that training never waits for.
    """

    LAST_WAIT_SECONDS = 60.0

    def __init__(self) -> None:
        self._mlflow = import_extra("mlflow", "mlflow", "The logger 'mlflow'")
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._error: Exception | None = None

    def on_start(self, trainer: Any) -> None:
        self._uri = self._mlflow.get_tracking_uri()
        self._calls.put(partial(self._open, RunFolder(trainer.folder).logs / "mlflow_id.txt", settings_of(trainer)))
        self._thread.start()

    def on_log(self, trainer: Any, scalars: Metrics) -> None:
        self._calls.put(
            partial(self._send, {"train_iter": trainer.train_iter, **scalars}, step_of(trainer), time.time())
        )
        self._raise_any()

    def on_end(self, trainer: Any) -> None:
        self._calls.put(partial(self._close, trainer.result, step_of(trainer)))
        self._calls.put(None)
        self._thread.join(self.LAST_WAIT_SECONDS)
        self._raise_any()
        if self._thread.is_alive():
            raise TimeoutError(f"It had not taken the whole record {self.LAST_WAIT_SECONDS:g} s after the run ended.")

    def _raise_any(self) -> None:
        if self._error is not None:
            raise self._error

    def _work(self) -> None:
        while call := self._calls.get():
            try:
                call()
            except Exception as error:  # the client has many kinds. The next call from the run reports the first.
                self._error = self._error or error

    def _open(self, id_file: Path, settings: Mapping[str, Any]) -> None:
        client = self._client = self._mlflow.MlflowClient(self._uri)
        if id_file.exists():
            run = client.get_run(id_file.read_text().strip())
            client.update_run(run.info.run_id, status="RUNNING")
        else:
            run = client.create_run(self._experiment_id(), run_name=settings["exp_name"])
            id_file.write_text(run.info.run_id)
        self._id, known, entities = run.info.run_id, run.data.params, self._mlflow.entities
        texts = {_allowed(key): str(value)[:5000] for key, value in settings.items()}
        # A parameter can never be changed, so a setting that a resume changed becomes a tag.
        changed = [
            entities.RunTag(f"resumed_with.{k}", text) for k, text in texts.items() if known.get(k, text) != text
        ]
        added = [entities.Param(key, text) for key, text in texts.items() if key not in known]
        client.log_batch(self._id, params=added, tags=changed)

    def _experiment_id(self) -> str:
        if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return chosen
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "ding")
        if self._client.get_experiment_by_name(name) is None:
            with suppress(self._mlflow.MlflowException):  # another run of a grid may have made it just now
                self._client.create_experiment(name)
        return self._client.get_experiment_by_name(name).experiment_id

    def _send(self, scalars: Mapping[str, float], step: int, seconds: float) -> None:
        metric, stamp = self._mlflow.entities.Metric, round(1000 * seconds)
        self._client.log_batch(self._id, [metric(_allowed(k), float(v), stamp, step) for k, v in scalars.items()])

    def _close(self, result: Mapping[str, Any] | None, step: int) -> None:
        numbers = {f"result/{name}": value for name, value in (result or {}).items() if isinstance(value, int | float)}
        self._send(numbers, step, time.time())
        self._client.set_terminated(self._id, "FAILED" if result is None else "FINISHED")


def _allowed(name: str) -> str:
    """MLflow refuses a name with any other character."""
    return re.sub(r"[^\w./ -]", "_", name)
