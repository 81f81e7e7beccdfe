"""What one call of a step did, as a list of ATen ops that an executor can run again."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ding.accel.views import Buffer, View, all_of, nested
from ding.core.types import Batch

StepFunction = Callable[[Batch], Batch]


class CaptureError(Exception):
    """The step cannot run on this executor."""


class Op(NamedTuple):
    """A call that computed something, with a `View` for each tensor. One that only takes a view needs no record."""

    function: Any
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[View | None]  # None where a result is no new tensor
    written: list[View]  # the operands that it changes in place

    @property
    def reads(self) -> set[Buffer]:
        return {view.buffer for view in all_of(View, [self.args, self.kwargs])}

    @property
    def writes(self) -> set[Buffer]:
        return {view.buffer for view in all_of(View, [self.results, self.written])}

    def call(self, tensor_of: Callable[[View], Tensor]) -> list[tuple[View, Tensor]]:
        """Run it in torch, and return its new tensors."""
        with torch.enable_grad():  # no operand requires a gradient, but only thus does an LSTM prepare for one
            results = self.function(*nested(tensor_of, View, self.args), **nested(tensor_of, View, self.kwargs))
        results = results if isinstance(results, list | tuple) else [results]
        return [(view, tensor) for view, tensor in zip(self.results, results, strict=True) if view is not None]


@dataclass(frozen=True)
class Trace:
    ops: list[Op]
    inputs: Batch  # the memory of the inputs that the step read, by name: fill it before a call
    outputs: dict[str, View]
    addresses: list[int]  # of all that the step reached from outside, as they were when it did
    literals: list[Tensor]  # what it made from Python's or NumPy's values
    trainable: int  # how many trainable weights it reads

    def replay(self, on_copies: bool = False) -> Batch:
        """Run it in torch, on what the inputs hold. With `on_copies`, the state stays as it is."""
        changed = {view.buffer for op in self.ops for view in op.written} if on_copies else ()
        places = {buffer: buffer.memory.clone() for buffer in changed if buffer.memory is not None}

        def tensor_of(view: View) -> Tensor:
            return view.on(places.get(view.buffer, view.buffer.memory))  # type: ignore[arg-type]

        for op, dead in zip(self.ops, self._dead_after, strict=True):
            for view, tensor in op.call(tensor_of):
                if (tensor.storage_offset(), tensor.stride()) == (view.offset, view.strides):
                    places[view.buffer] = tensor.as_strided((0,), (1,), 0)
                else:  # cuDNN has layouts of its own
                    places[view.buffer] = tensor.new_empty(view.buffer.size)
                    tensor_of(view).copy_(tensor)
            for buffer in dead:
                del places[buffer]
        return {name: tensor_of(view) for name, view in self.outputs.items()}

    @cached_property
    def _dead_after(self) -> list[list[Buffer]]:
        """For each op, the temporaries that it is the last to use."""
        seen, dead = {view.buffer for view in self.outputs.values()}, []
        for op in reversed(self.ops):
            dead.append([buffer for buffer in (op.reads | op.writes) - seen if buffer.memory is None])
            seen.update(dead[-1])
        return dead[::-1]

    @cached_property
    def fingerprint(self) -> str:
        """Of the ops and their constants. It is the same in every process."""
        ops = [(str(op.function), *op[1:]) for op in self.ops]
        facts = ops, [tensor.tolist() for tensor in self.literals], list(self.inputs), self.outputs
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def same_as(self, other: "Trace") -> bool:
        """Whether both run the same ops on the same memory, and so give the same results and leave the same state."""
        return self.addresses == other.addresses and self.fingerprint == other.fingerprint
