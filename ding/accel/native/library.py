"""The code that this process has compiled, and the loop in machine code that calls it."""

import ctypes
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

from ding.accel.native.kernels import Kernel
from ding.accel.native.loops import written_out
from ding.accel.native.machine import Machine

# `run` goes through a table of calls, as often as it is told, and stops at a call that returns a fault. An entry of the
# table is a function, the number of its arguments, and those.
# `copy` takes a target, a source, a size, and how far the first two then move.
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
    """Steps share the kernels that they have in common."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._lock = machine, threading.Lock()
        self.addresses: dict[tuple[object, ...], int] = {}  # by a kernel's signature
        run, self.copy = machine.load(_DRIVER, ["run", "copy"])
        self._run = ctypes.CFUNCTYPE(ctypes.c_int8, *[ctypes.c_int64] * 3)(run)

    def compile(self, kernels: Sequence[Kernel]) -> None:
        with self._lock:
            new = {kernel.signature: kernel for kernel in kernels if kernel.signature not in self.addresses}
            named = {f"kernel{len(self.addresses) + number}": kernel for number, kernel in enumerate(new.values())}
            if named:
                addresses = self._machine.load(source_of(named, self._machine), list(named))
                self.addresses.update(zip(new, addresses, strict=True))

    def run(self, table: np.ndarray, start: int, times: int = 1) -> None:
        """`start` is the table's address. Other threads run meanwhile."""
        if times and table.size and self._run(start, start + table.nbytes, times):
            raise IndexError("an index is out of range. With policy.executor='eager', torch will say which.")


library_for = cache(Library)


def source_of(kernels: dict[str, Kernel], machine: Machine) -> str:
    """A module, with a function of each name."""
    functions = {name: written_out(kernel, machine) for name, kernel in kernels.items()}
    declarations = sorted({line for function in functions.values() for line in function.declarations})
    return "\n".join([*(function.source(name) for name, function in functions.items()), *declarations])
