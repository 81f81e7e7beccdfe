"""The executors that need only torch: eager calls, and CUDA graphs."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ding.accel.internals import free_cublas_workspaces
from ding.accel.trace import StepFunction, Trace
from ding.core.types import Batch, Columns


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """A GPU gets it from pinned memory, so that the host need not wait for work that is queued there."""
    tensor = torch.from_numpy(array)
    if device.type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class Runner(ABC):
    """Runs one step, for inputs of one shape."""

    name: str

    @abstractmethod
    def run(self, batch: Batch) -> Batch:
        """One call. The results are the caller's to keep."""

    def run_arrays(self, columns: Columns, device: torch.device) -> Columns:
        """The same, from arrays on the host and back."""
        results = self.run({name: to_device(column, device) for name, column in columns.items()})
        return {name: tensor.cpu().numpy() for name, tensor in results.items()}

    def scan(self, batches: Batch) -> Batch:
        """One call for each index of the leading axis, in order, with the results stacked."""
        rows = zip(*(column.unbind() for column in batches.values()), strict=True)
        results = [self.run(dict(zip(batches, row, strict=True))) for row in rows]
        return {name: torch.stack([result[name] for result in results]) for name in results[0]}


class EagerRunner(Runner):
    name = "eager"

    def __init__(self, function: StepFunction) -> None:
        self._function = function

    def run(self, batch: Batch) -> Batch:
        with torch.enable_grad():
            return {name: tensor.detach() for name, tensor in self._function(batch).items()}


class CudaGraphRunner(Runner):
    name = "cuda_graph"

    def __init__(self, trace: Trace, device: torch.device) -> None:
        self._trace = trace
        with torch.cuda.device(device):  # streams and graphs belong to the current device. A replay finds its own.
            self._graph = torch.cuda.CUDAGraph()
            # Libraries allocate on their first call, which a capture forbids. The warm-up runs on copies of the state.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(3):
                    trace.replay(on_copies=True)
            torch.cuda.current_stream().wait_stream(side)
            # torch's default stream for captures stays on the device of the process's first one.
            with _undisturbed(), torch.cuda.graph(self._graph, stream=side):
                self._outputs = trace.replay()

    def run(self, batch: Batch) -> Batch:
        for name, tensor in self._trace.inputs.items():
            tensor.copy_(batch[name])
        self._graph.replay()
        return {name: tensor.clone() for name, tensor in self._outputs.items()}


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keeps a capture apart from an earlier run's graphs, which the garbage collector frees when it likes.

    Freeing one spoils a capture that is under way, and takes along any cuBLAS workspace that it shares.
    """
    gc.collect()
    free_cublas_workspaces()
    try:
        with torch.cuda.stream(torch.cuda.current_stream()):  # which a failed capture does not put back
            yield
    finally:
        free_cublas_workspaces()
