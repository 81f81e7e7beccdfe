"""A run's scalars: in TensorBoard, and in the text logs that DI-engine's scripts look for."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self, TextIO

import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from ding.core.errors import RunError
from ding.core.types import Batch, Clock
from ding.worker.sources import Source

_FLUSH_SECONDS = 5.0
_WORKERS = ("learner", "collector", "evaluator")
"""Their scalars are kept twice, by env steps and by updates, and as text."""


class Records:
    def __init__(self, folder: Path, clock: Clock) -> None:
        (folder / "serial").mkdir(exist_ok=True)
        # Not tensorboardX's threaded writer, whose queue blocks for good once a write has failed.
        self._clock, self._events = clock, EventsWriter(str(folder / "serial" / "events"), f".{os.getpid()}")
        self._flushed = time.monotonic()
        self._texts: dict[str, TextIO] = {}
        # The latest metrics, left on the device until they are read, in the order in which a NaN spreads.
        self._held: dict[str, Batch] = {"reward_model": {}, "reward": {}, "learner": {}}
        for name in (*_WORKERS, "buffer"):
            (folder / name).mkdir(exist_ok=True)
            self._texts[name] = (folder / name / f"{name}_logger.txt").open("a", buffering=1, encoding="utf-8")

    def hold(self, group: str, metrics: Batch) -> None:
        if metrics:
            self._held[group] = metrics

    def require_finite(self) -> dict[str, dict[str, float]]:
        """Returns the means of what is held."""
        means = {group: {k: v.mean().item() for k, v in metrics.items()} for group, metrics in self._held.items()}
        for group, scalars in means.items():
            for name, mean in scalars.items():
                if not math.isfinite(mean):
                    raise RunError(f"{group}/{name} is {mean} after {self._clock.train_iter} updates.")
        return means

    def write_held(self) -> None:
        for group, means in self.require_finite().items():
            self.write(group, {f"{name}_avg": mean for name, mean in means.items()} if group == "learner" else means)
            self._held[group] = {}

    def write_episodes(self, source: Source) -> None:
        if episodes := source.finished:
            scalars = spread([episode.env_return for episode in episodes]) | {"episode_count": len(episodes)}
            scalars["episode_length"] = sum(episode.length for episode in episodes) / len(episodes)
            for name, values in source.reports.items():
                with suppress(TypeError, ValueError):  # an env may report text
                    scalars[name] = float(np.mean(values))
            self.write("collector", scalars)
            episodes.clear()
            source.reports.clear()

    def write(self, group: str, scalars: Mapping[str, float]) -> None:
        if not scalars:
            return
        clock = self._clock
        axes = {group: clock.env_step or clock.train_iter}  # cloning takes no steps
        if group in _WORKERS:
            axes = {f"{group}_step": axes[group], f"{group}_iter": clock.train_iter}
        with suppress(OSError):  # a full disk is for the next checkpoint to report
            for prefix, step in axes.items():
                values = [Summary.Value(tag=f"{prefix}/{name}", simple_value=value) for name, value in scalars.items()]
                self._events.write_event(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))
            if group in self._texts:
                facts = " ".join(f"{name}={value:.6g}" for name, value in scalars.items())
                print(f"env_step={clock.env_step} train_iter={clock.train_iter} {facts}", file=self._texts[group])
            if time.monotonic() - self._flushed > _FLUSH_SECONDS:
                self._flushed = time.monotonic()
                self._events.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._events.close()
        for text in self._texts.values():
            with suppress(OSError):
                text.close()


def spread(returns: list[float]) -> dict[str, float]:
    values = np.array(returns)
    return {f"reward_{name}": float(getattr(values, name)()) for name in ("mean", "std", "min", "max")}
