"""Runs a trace as machine code, on memory that it shares with torch."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

import ding.accel.native.ops  # noqa: F401  (it registers the rules)
from ding.accel.native.fusion import fused
from ding.accel.native.kernels import Kernel
from ding.accel.native.loops import written_out
from ding.accel.native.machine import Machine
from ding.accel.native.memory import memory_for
from ding.accel.native.program import Program
from ding.accel.runners import Runner
from ding.accel.trace import CaptureError, Op, Trace
from ding.accel.views import View
from ding.core.types import Batch, Columns

# `run` goes through a table of calls, as often as it is told, and stops at a call that returns a fault. An entry is a
# function, the number of its arguments, and those. `copy` takes a target, a source, a size, and how far each then moves.
_DRIVER = """
define i8 @run(ptr %table, ptr %end, i64 %times) {
start:
  br label %next
next:
  %entry = phi ptr [%table, %start], [%following, %done]
  %pass = phi i64 [0, %start], [%passes, %done]
  %function = load ptr, ptr %entry
  %counted = getelementptr i64, ptr %entry, i64 1
  %count = load i64, ptr %counted
  %arguments = getelementptr i64, ptr %entry, i64 2
  %fault = call i8 %function(ptr %arguments)
  %is_sound = icmp eq i8 %fault, 0
  br i1 %is_sound, label %done, label %stop
done:
  %after = getelementptr i64, ptr %arguments, i64 %count
  %is_last = icmp eq ptr %after, %end
  %following = select i1 %is_last, ptr %table, ptr %after
  %one = zext i1 %is_last to i64
  %passes = add i64 %pass, %one
  %is_over = icmp eq i64 %passes, %times
  br i1 %is_over, label %stop, label %next
stop:
  ret i8 %fault
}
define i8 @copy(ptr %arguments) {
  %places = load <2 x ptr>, ptr %arguments, align 8
  %sized = getelementptr i64, ptr %arguments, i64 2
  %size = load i64, ptr %sized
  %stepped = getelementptr i64, ptr %arguments, i64 3
  %steps = load <2 x i64>, ptr %stepped, align 8
  %target = extractelement <2 x ptr> %places, i32 0
  %source = extractelement <2 x ptr> %places, i32 1
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %size, i1 false)
  %moved = getelementptr i8, <2 x ptr> %places, <2 x i64> %steps
  store <2 x ptr> %moved, ptr %arguments, align 8
  ret i8 0
}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
"""


class Library:
    """The code that this process has compiled for a machine. Steps share the kernels that they have in common."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._lock = machine, threading.Lock()
        self._addresses: dict[tuple[object, ...], int] = {}
        run, self.copy = machine.load(_DRIVER, ["run", "copy"])
        self._run = ctypes.CFUNCTYPE(ctypes.c_int8, *[ctypes.c_int64] * 3)(run)

    def addresses(self, kernels: Sequence[Kernel]) -> list[int]:
        with self._lock:
            new = {kernel.signature: kernel for kernel in kernels if kernel.signature not in self._addresses}
            named = {f"kernel{len(self._addresses) + number}": kernel for number, kernel in enumerate(new.values())}
            if named:
                addresses = self._machine.load(source_of(named, self._machine), list(named))
                self._addresses.update(zip(new, addresses, strict=True))
        return [self._addresses[kernel.signature] for kernel in kernels]

    def run(self, table: np.ndarray, start: int, times: int = 1) -> None:
        """`start` is the table's address."""
        if self._run(start, start + table.nbytes, times):
            raise IndexError("an index is out of range. With policy.executor='eager', torch will say which.")


library_for = cache(Library)


def source_of(kernels: dict[str, Kernel], machine: Machine) -> str:
    """A module, with a function of each name."""
    functions = {name: written_out(kernel, machine) for name, kernel in kernels.items()}
    declarations = sorted({line for function in functions.values() for line in function.declarations})
    return "\n".join([*(function.source(name) for name, function in functions.items()), *declarations])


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
        self._library.addresses([step for step in self.steps if isinstance(step, Kernel)])  # all in one module
        self._calls: list[Callable[[], None]] = []
        for is_compiled, group in groupby(self.steps, lambda step: isinstance(step, Kernel)):
            self._calls += [self._bound([*group])] if is_compiled else map(self._in_torch, group)  # type: ignore[arg-type, list-item]
        # NumPy views of the same memory: a small copy costs a fifth of what it does in torch.
        self._inputs = {name: tensor.numpy() for name, tensor in trace.inputs.items()}
        self._outputs = {name: tensor.numpy() for name, tensor in outputs.items()}
        self._repeated = self._with_copies() if all(isinstance(step, Kernel) for step in self.steps) else None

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
        sources = [batches[name].to(dtype).contiguous() for name, dtype in self._dtypes]
        results = {name: torch.from_numpy(np.empty((count, *a.shape), a.dtype)) for name, a in self._outputs.items()}
        table[places] = [tensor.data_ptr() for tensor in (*sources, *results.values())]
        self._library.run(table, start, count)
        return results

    def _entries(self, kernels: Sequence[Kernel]) -> list[int]:
        entries = []
        for kernel, function in zip(kernels, self._library.addresses(kernels), strict=True):
            entries += [function, len(kernel.views), *map(self._address, kernel.views)]
        return entries

    def _address(self, view: View) -> int:
        if view.offset < 0 or view.stop > view.buffer.size:
            raise CaptureError("a compiled kernel would reach outside a tensor")
        return self._memory[view.buffer].data_ptr() + view.offset * view.dtype.itemsize

    def _bound(self, kernels: Sequence[Kernel]) -> Callable[[], None]:
        table = np.array(self._entries(kernels), np.int64)
        return partial(self._library.run, table, table.ctypes.data)

    def _with_copies(self) -> tuple[np.ndarray, int, np.ndarray]:
        """A table that also fetches a row of each input and delivers each output. And where their addresses go."""
        self._dtypes = [(name, torch.from_numpy(array).dtype) for name, array in self._inputs.items()]
        entries, places = list[int](), []
        for array in self._inputs.values():
            places.append(len(entries) + 3)
            entries += [self._library.copy, 5, array.ctypes.data, 0, array.nbytes, 0, array.nbytes]
        entries += self._entries(self.steps)  # type: ignore[arg-type]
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
