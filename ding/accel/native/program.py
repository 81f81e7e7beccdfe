"""Turns the ops of a trace into kernels, one op at a time. An op that has no rule here stays a call of torch."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from ding.accel.native.assembly import TYPES
from ding.accel.native.expressions import Expr, Unsupported, constant, load
from ding.accel.native.functions import FUNCTIONS
from ding.accel.native.kernels import Kernel, Store
from ding.accel.native.machine import Machine
from ding.accel.trace import CaptureError, Op
from ding.accel.views import Buffer, View, all_of

Rule = Callable[..., None]
R = TypeVar("R", bound=Rule)

_ONLY_FLOAT32 = FUNCTIONS.keys() - {"exp", "log", "tanh"}  # for those three, LLVM calls the C library

RULES: dict[str, Rule] = {}
"""By an op's name and overload. A rule takes the program, the op's result or results, and then its arguments.

An argument that a rule does not name makes its call fail, and so is never ignored.
"""


def rule(names: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def require(*conditions: object) -> None:
    if not all(conditions):
        raise Unsupported


class Program:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.steps: list[Kernel | Op] = []
        # What a rule keeps for another, by the buffer of a result that it has therefore left unfilled.
        self.private: dict[Buffer, Any] = {}
        self._copies: dict[Buffer, dict[tuple[View, tuple[int, ...]], View]] = {}

    def add(self, op: Op) -> None:
        views, count = all_of(View, [op.args, op.kwargs, op.results]), len(self.steps)
        made = op.written or all_of(View, op.results)
        if made and not any(view.numel for view in made):
            return
        name, _, overload = op.function.__name__.partition(".")
        name = name.removesuffix("_") + ("" if overload == "default" else f".{overload}")
        results = made[0] if made and len(op.results) == 1 else op.results
        try:
            require(name in RULES, all(view.dtype in TYPES for view in views))
            RULES[name](self, results, *op.args, **op.kwargs)
        except (Unsupported, TypeError):
            if any(view.buffer in self.private for view in views):
                raise CaptureError(f"it uses {op.function} in a way that is not known") from None
            self.steps[count:] = [op]
            self._copies.clear()

    def store(self, *pairs: Any, column: int | None = None) -> None:
        """Places and their values in turn, which are broadcast together. A place is a view, or a pick."""
        stores = []
        for place, value in zip(pairs[::2], pairs[1::2], strict=True):
            value = load(value) if isinstance(value, View) else value
            value = value.to(place.dtype) if isinstance(value, Expr) else constant(value, place.dtype)
            stores.append(Store(load(place) if isinstance(place, View) else place, value))
        draft = Kernel((), stores)
        require(all(view.numel for view in draft.views))
        require(all(node.dtype == torch.float32 for node in draft.nodes if node.op in _ONLY_FLOAT32))
        shape = _broadcast([view.shape for view in draft.views])
        kernel = Kernel(shape, draft.moved({view: view.expand(shape) for view in draft.views}), column)
        if kernel.targets[0].distinct == kernel.size:  # there is nothing to reduce
            terms = {reduction: reduction.args[0] for reduction in kernel.reductions}
            kernel = Kernel(shape, kernel.rewritten(lambda node: node, terms)) if terms else kernel
        require(kernel.is_scatter or not kernel.reads_what_it_writes())
        self.steps.append(kernel)
        for buffer in kernel.writes:
            self._copies.pop(buffer, None)

    def temporary(self, value: Expr, shape: Sequence[int]) -> Expr:
        """The value, stored. Along the axes where `shape` has 1, it is reduced."""
        self.store(place := View.new(shape, value.dtype), value)
        return load(place)

    def laid_out(self, view: View, order: Sequence[int]) -> View:
        """A dense copy, with the axes in that order. It serves again until the original changes."""
        copies, key = self._copies.setdefault(view.buffer, {}), (source := view.unrepeated(), tuple(order))
        if key not in copies:
            copies[key] = View.new(source.shape, view.dtype, order)
            self.store(copies[key], source)
        return copies[key].expand(view.shape)

    @staticmethod
    def table(values: Tensor) -> View:
        """Of contiguous values that never change."""
        return View(Buffer(values.dtype, values.numel(), values.view(-1)), 0, tuple(values.shape), values.stride())


def _broadcast(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    rank = max(map(len, shapes))
    columns = list(zip(*[(1,) * (rank - len(shape)) + shape for shape in shapes], strict=True))
    require(all(len({*sizes} - {1}) <= 1 for sizes in columns))
    return tuple(map(max, columns))
