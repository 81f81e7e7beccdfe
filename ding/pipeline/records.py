"""A run's scalars: in TensorBoard, and in the text logs that DI-engine's scripts look for."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self, TextIO

from tensorboardX.event_file_writer import EventFileWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from ding.utils.types import Clock

_WORKERS = ("learner", "collector", "evaluator")
"""Their scalars are kept twice, by env steps and by updates, and as text."""


class Records:
    def __init__(self, folder: Path, clock: Clock) -> None:
        self._clock, self._events = clock, EventFileWriter(str(folder / "serial"))
        self._texts: dict[str, TextIO] = {}
        for name in (*_WORKERS, "buffer"):
            (folder / name).mkdir(exist_ok=True)
            self._texts[name] = (folder / name / f"{name}_logger.txt").open("a", buffering=1, encoding="utf-8")

    def write(self, group: str, scalars: Mapping[str, float]) -> None:
        clock = self._clock
        axes = {group: clock.env_step or clock.train_iter}  # cloning takes no steps
        if group in _WORKERS:
            axes = {f"{group}_step": axes[group], f"{group}_iter": clock.train_iter}
        for prefix, step in axes.items():
            values = [Summary.Value(tag=f"{prefix}/{name}", simple_value=value) for name, value in scalars.items()]
            self._events.add_event(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))
        if group in self._texts:
            facts = " ".join(f"{name}={value:.6g}" for name, value in scalars.items())
            print(f"env_step={clock.env_step} train_iter={clock.train_iter} {facts}", file=self._texts[group])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._events.close()
        for text in self._texts.values():
            text.close()
