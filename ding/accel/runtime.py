"""A run's device, clock and random streams, and the choice of executor for its steps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ding.accel.cpu import SMALL_MODEL_WEIGHTS
from ding.accel.runners import CudaGraphRunner, EagerRunner, Runner, to_device
from ding.accel.trace import CaptureError, StepFunction, record
from ding.core.errors import RunError, describe
from ding.core.types import Batch, Clock, Columns
from ding.utils.log import logger
from ding.utils.seeding import global_states, seed_globals, set_global_states, stream
from ding.utils.timer import Timer

Executor = Literal["auto", "eager", "onnx", "cuda_graph"]

AUTO_SWITCH_UPDATES = 100
"""`auto` is eager until this many updates are done. A count, unlike a timer, keeps runs repeatable."""

_NO_EXPORT = {"convolution_backward": "a convolution", "rnn_layer_backward": "an LSTM"}


@dataclass(frozen=True)
class Runtime:
    """Where and how the networks of one run are computed."""

    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    executor: Executor = "eager"
    clock: Clock = field(default_factory=Clock)
    timer: Timer = field(default_factory=Timer)
    shard: str = ""  # sets apart the streams of a run's other processes
    _streams: dict[str, np.random.Generator] = field(default_factory=dict)

    def rng(self, name: str) -> np.random.Generator:
        """Noise is drawn on the host, so that it is the same on every device and executor."""
        return self._streams.setdefault(name, stream(self.seed, name + self.shard))

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)

    def batch(self, columns: Columns, names: Iterable[str] | None = None) -> Batch:
        return {name: self.tensor(columns[name]) for name in names or columns}

    def capture(self, function: StepFunction) -> "Step":
        return Step(function, self)

    def state_dict(self) -> dict[str, Any]:
        return {
            "clock": dict(vars(self.clock)),
            "seconds": dict(self.timer.seconds),
            "streams": {name: rng.bit_generator.state for name, rng in self._streams.items()},
            "globals": global_states(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self.clock).update(state["clock"])
        for phase, seconds in state["seconds"].items():
            self.timer.seconds[phase] += seconds
        for name, position in state["streams"].items():
            if self.shard:  # the state is rank 0's. This one goes on from a place that it has not drawn from.
                position = stream(self.seed, f"{name}{self.shard} {self.clock.env_step}").bit_generator.state
            self.rng(name).bit_generator.state = position
        if self.shard:
            seed_globals(int(self.rng("globals").integers(2**32)))
        else:
            set_global_states(state["globals"])


class Step:
    """A function from tensors to tensors that may change tensors in place, run by the runtime's executor.

    The function must not branch on a tensor's value, draw random numbers, or read a Python number that changes.
    It is called with gradients on, whatever the caller's mode.
    """

    def __init__(self, function: StepFunction, runtime: Runtime) -> None:
        self.executor = "eager"  # the one that made the latest call
        self._function, self._runtime = function, runtime
        self._eager = EagerRunner(function)
        self._runners: dict[tuple[tuple[int, ...], ...], Runner] = {}

    def __call__(self, batch: Batch) -> Batch:
        return self._runner(batch, stacked=False).run(batch)

    def on_arrays(self, columns: Columns) -> Columns:
        """A call from arrays on the host and back, which need never be tensors."""
        return self._runner(columns, stacked=False).run_arrays(columns, self._runtime.device)

    def scan(self, batches: Batch) -> Batch:
        """Call it for each index of the leading axis, and stack the results."""
        return self._runner(batches, stacked=True).scan(batches)

    def _runner(self, batch: Batch | Columns, stacked: bool) -> Runner:
        wanted = self._runtime.executor
        if wanted == "eager" or (wanted == "auto" and self._runtime.clock.train_iter < AUTO_SWITCH_UPDATES):
            return self._eager
        shapes = tuple([tensor.shape[stacked:] for tensor in batch.values()])
        if shapes not in self._runners:
            example = {name: column[0] if stacked else column for name, column in batch.items()}
            device = self._runtime.device
            self._runners[shapes] = self._capture({k: torch.as_tensor(v, device=device) for k, v in example.items()})
        runner = self._runners[shapes]
        self.executor = runner.name
        return runner

    def _capture(self, example: Batch) -> Runner:
        wanted, name = self._runtime.executor, self._function.__qualname__
        try:
            trace = record(self._function, example)
            if self._runtime.device.type == "cuda":
                return CudaGraphRunner(trace)
            if wanted == "auto" and trace.trainable > SMALL_MODEL_WEIGHTS:
                raise CaptureError(f"with {trace.trainable:,} weights, it would gain nothing")
            if kernel := next((name for name in _NO_EXPORT if name in trace.module.code), None):
                raise CaptureError(f"the backward pass of {_NO_EXPORT[kernel]} does not export to ONNX")
            from ding.accel.onnx.runner import OnnxRunner

            return OnnxRunner(trace)
        except Exception as error:  # exporters raise many kinds; a fault in the step itself recurs in eager
            reason = str(error) if isinstance(error, CaptureError) else describe(error)[:300]
            if wanted != "auto":
                raise RunError(f"policy.executor is {wanted!r}, which cannot run {name}: {reason}.") from error
            logger.info("%s stays eager: %s.", name, reason)
            return self._eager

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_runners": {}}  # they point into this process's memory
