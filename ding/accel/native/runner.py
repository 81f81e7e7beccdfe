"""Runs a trace as machine code, on memory that it shares with torch."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

import ding.accel.native.ops  # noqa: F401  (it registers the rules)
from ding.accel.native.fusion import fused
from ding.accel.native.kernels import Kernel
from ding.accel.native.library import library_for
from ding.accel.native.machine import Machine
from ding.accel.native.memory import memory_for
from ding.accel.native.program import Program
from ding.accel.runners import Runner
from ding.accel.trace import CaptureError, Op, Trace
from ding.accel.views import View
from ding.core.types import Batch, Columns


def steps_of(trace: Trace, outputs: Iterable[Tensor], machine: Machine) -> list[Kernel | Op]:
    """They end by writing the trace's outputs to these tensors."""
    program = Program(machine)
    for op in trace.ops:
        program.add(op)
    for tensor, view in zip(outputs, trace.outputs.values(), strict=True):
        program.add(Op(torch.ops.aten.copy_.default, [place := program.table(tensor), view], {}, [None], [place]))
    return fused(program.steps)


class NativeRunner(Runner):
    name = "native"

    def __init__(self, trace: Trace, machine: Machine | None = None) -> None:
        machine = machine or Machine.host()
        outputs = {name: torch.empty(view.shape, dtype=view.dtype) for name, view in trace.outputs.items()}
        self.steps = steps_of(trace, outputs.values(), machine)
        self._library, self._memory = library_for(machine), memory_for(self.steps)
        # NumPy views of the same memory: a small copy costs a fifth of what it does in torch.
        self._inputs = {name: tensor.numpy() for name, tensor in trace.inputs.items()}
        self._outputs = {name: tensor.numpy() for name, tensor in outputs.items()}
        self._dtypes = {name: tensor.dtype for name, tensor in trace.inputs.items()}

        kernels = [step for step in self.steps if isinstance(step, Kernel)]
        self._library.compile(kernels)
        self._calls: list[Callable[[], None]] = []
        for kind, group in groupby(self.steps, type):
            steps: list[Any] = list(group)
            self._calls += [self._bound(steps)] if kind is Kernel else map(self._in_torch, steps)
        self._repeated = self._with_copies(kernels) if len(kernels) == len(self.steps) else None

    def run(self, batch: Batch) -> Batch:
        results = self.run_arrays({name: batch[name].numpy(force=True) for name in self._inputs})
        return {name: torch.from_numpy(array) for name, array in results.items()}

    def run_arrays(self, columns: Columns, device: torch.device | None = None) -> Columns:
        for name, array in self._inputs.items():
            array[...] = columns[name]
        for call in self._calls:
            call()
        return {name: array.copy() for name, array in self._outputs.items()}

    def scan(self, batches: Batch) -> Batch:
        """All in one call, where no op is left to torch."""
        if self._repeated is None:
            return super().scan(batches)
        (table, start, places), count = self._repeated, next(iter(batches.values())).shape[0]
        tensors = [batches[name] for name in self._inputs]
        for slot, (tensor, dtype) in enumerate(zip(tensors, self._dtypes.values(), strict=True)):
            if tensor.shape[0] != count or tensor.dtype is not dtype or not (tensor.is_cpu and tensor.is_contiguous()):
                tensors[slot] = torch.empty(count, *tensor.shape[1:], dtype=dtype, device="cpu").copy_(tensor)
        results = {name: torch.from_numpy(np.empty((count, *a.shape), a.dtype)) for name, a in self._outputs.items()}
        table[places] = [*map(Tensor.data_ptr, tensors), *map(Tensor.data_ptr, results.values())]
        self._library.run(table, start, count)
        return results

    def _entries(self, kernels: Sequence[Kernel]) -> list[int]:
        entries = []
        for kernel in kernels:
            entries += [self._library.addresses[kernel.signature], len(kernel.views), *map(self._address, kernel.views)]
        return entries

    def _address(self, view: View) -> int:
        if view.offset < 0 or view.stop > view.buffer.size:
            raise CaptureError("a compiled kernel would reach outside a tensor")
        return self._memory[view.buffer].data_ptr() + view.offset * view.dtype.itemsize

    def _bound(self, kernels: Sequence[Kernel]) -> Callable[[], None]:
        table = np.array(self._entries(kernels), np.int64)
        return partial(self._library.run, table, table.ctypes.data)

    def _with_copies(self, kernels: Sequence[Kernel]) -> tuple[np.ndarray, int, np.ndarray]:
        """A table that also fetches a row of each input and delivers each output. And where their addresses go."""
        entries, places = list[int](), []
        for array in self._inputs.values():
            places.append(len(entries) + 3)
            entries += [self._library.copy, 5, array.ctypes.data, 0, array.nbytes, 0, array.nbytes]
        entries += self._entries(kernels)
        for array in self._outputs.values():
            places.append(len(entries) + 2)
            entries += [self._library.copy, 5, 0, array.ctypes.data, array.nbytes, array.nbytes, 0]
        table = np.array(entries, np.int64)
        return table, table.ctypes.data, np.array(places, np.intp)

    def _in_torch(self, op: Op) -> Callable[[], None]:
        tensor_of = cache(lambda view: view.on(self._memory[view.buffer]))

        def call() -> None:
            for view, tensor in op.call(tensor_of):
                tensor_of(view).copy_(tensor)

        return call
