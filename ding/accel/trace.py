"""What one call of a step did, as graphs of ATen ops that an executor can run again."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor, fx

from ding.core.types import Batch

StepFunction = Callable[[Batch], Batch]


class CaptureError(Exception):
    """The step cannot run on this executor."""


class Finish(NamedTuple):
    """A call in torch that follows a graph, such as an optimiser's step."""

    function: Callable[..., Any]
    results: slice  # those of the graph's results that it is called with


@dataclass(frozen=True)
class Phase:
    """`module(*arguments)`, and then `finishes`. A phase ends where the step reads what a finish has changed."""

    module: fx.GraphModule
    arguments: list[Tensor]  # live state, and buffers for the inputs and for values that pass between phases
    written: list[int]  # which arguments the module changes in place
    results: list[Tensor]  # examples, for their shapes and dtypes
    finishes: list[Finish]

    @property
    def layout(self) -> tuple[Any, ...]:
        """All that an export depends on. Python numbers are part of the code, and tensors are arguments."""
        return self.module.code, [(tensor.shape, tensor.dtype) for tensor in self.arguments], self.written


@dataclass(frozen=True)
class Trace:
    """The phases, in order, do what the step did. The results of the last begin with the step's outputs."""

    phases: list[Phase]
    inputs: Batch  # buffers for the inputs that the step read, by name: fill them before a call
    outputs: tuple[str, ...]
    state: list[Tensor]  # every tensor that the step reached from outside
    literals: list[Tensor]  # those that it made from Python's or NumPy's values
    trainable: int  # how many trainable weights it reads

    def replay(self) -> Batch:
        """Run it in torch, on what the input buffers hold."""
        for phase in self.phases:
            results = phase.module(*phase.arguments)
            for function, operands in phase.finishes:
                function(*results[operands])
        return dict(zip(self.outputs, results, strict=False))

    @cached_property
    def fingerprint(self) -> str:
        """Of the ops and their constants. It is the same in every process."""
        finishes = [
            (operands, [value for value in getattr(function, "args", ()) if isinstance(value, int | float)])
            for phase in self.phases
            for function, operands in phase.finishes
        ]
        literals = [tensor.tolist() for tensor in self.literals]
        facts = [phase.layout for phase in self.phases], finishes, literals, list(self.inputs), self.outputs
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def same_as(self, other: "Trace") -> bool:
        """Whether both run the same ops on the same memory, and so give the same results and leave the same state."""
        ours, theirs = ([tensor.data_ptr() for tensor in trace.state] for trace in (self, other))
        return ours == theirs and self.fingerprint == other.fingerprint
