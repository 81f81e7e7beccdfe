"""A run in TensorBoard's event files, under `log/serial`."""

import json
import textwrap
import time
from typing import Any

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.loggers.records import by_group, settings_of, step_of
from ding.utils.run_folder import RunFolder

_FLUSH_SECONDS = 5.0
_ON_BOTH_AXES = ("learner", "collector", "evaluator")
"""These groups are kept twice, by env steps and by updates, as DI-engine keeps them."""


class TensorBoardLogger(Callback):
    def on_start(self, trainer: Any) -> None:
        (folder := RunFolder(trainer.folder).logs / "serial").mkdir(exist_ok=True)
        # Not tensorboardX's threaded writer, whose queue blocks for good once a write has failed.
        self._writer = EventsWriter(str(folder / "events"), f".{time.time_ns()}")
        self._flushed = time.monotonic()
        self._write_text("config", settings_of(trainer), step_of(trainer))

    def on_log(self, trainer: Any, scalars: Metrics) -> None:
        for group, values in by_group(scalars).items():
            axes = {group: step_of(trainer)}
            if group in _ON_BOTH_AXES:
                axes = {f"{group}_step": step_of(trainer), f"{group}_iter": trainer.train_iter}
            for prefix, step in axes.items():
                tagged = [Summary.Value(tag=f"{prefix}/{name}", simple_value=value) for name, value in values.items()]
                self._write(Summary(value=tagged), step)
        if time.monotonic() - self._flushed > _FLUSH_SECONDS or "evaluator/reward_mean" in scalars:
            self._flushed = time.monotonic()
            self._writer.flush()

    def on_end(self, trainer: Any) -> None:
        if trainer.result is not None:
            self._write_text("result", trainer.result, step_of(trainer))
        self._writer.close()

    def _write_text(self, tag: str, content: dict[str, Any], step: int) -> None:
        """TensorBoard reads text as Markdown, in which an indented block is shown as it is."""
        self._write(summary.text(tag, textwrap.indent(json.dumps(content, indent=1), "    ")), step)

    def _write(self, content: Summary, step: int) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, summary=content))
