"""Formulas for one element of a result, from the elements of its operands at the same index."""

import ctypes
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ding.accel.views import View

REDUCTIONS = ("sum", "max", "min")
"""These nodes combine their argument along the axes that a kernel's stores do not have."""


class Unsupported(Exception):
    """The compiler does not know this use of an op, so torch runs it."""


def _operator(name: str, swapped: bool = False) -> Callable[["Expr", Any], "Expr"]:
    def apply(self: "Expr", other: Any) -> "Expr":
        args = (self.like(other), self) if swapped else (self, self.like(other))
        return Expr(name, torch.bool if name in ("lt", "le", "eq", "ne") else self.dtype, args)

    return apply


class Expr:
    """A node and its arguments. Operators take a number, or an expression of the same dtype.

    A `constant` has a number as its `value`, and a `load` a view. A `pick` is a load from a further offset, which is
    its argument. `checked` is an index that must lie below its `value`.
    """

    def __init__(self, op: str, dtype: torch.dtype, args: tuple["Expr", ...] = (), value: Any = None) -> None:
        self.op, self.dtype, self.args, self.value = op, dtype, args, value

    __add__, __radd__, __sub__, __rsub__ = (_operator(name, swap) for name in ("add", "sub") for swap in (False, True))
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__, __mod__ = _operator("div"), _operator("div", swapped=True), _operator("rem")
    __lt__, __gt__, __le__, __ge__ = (_operator(name, swap) for name in ("lt", "le") for swap in (False, True))
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_operator, ("and", "or", "xor", "shl", "ashr"))
    equals, differs = _operator("eq"), _operator("ne")

    def __neg__(self) -> "Expr":
        return self.apply("neg") if self.dtype.is_floating_point else 0 - self

    def __abs__(self) -> "Expr":
        return self.apply("fabs") if self.dtype.is_floating_point else where(self < 0, -self, self)

    def __invert__(self) -> "Expr":
        return self ^ True

    def __bool__(self) -> bool:
        raise Unsupported  # an op was given a tensor where it is only known with a number

    def like(self, other: Any) -> "Expr":
        return other.to(self.dtype) if isinstance(other, Expr) else constant(other, self.dtype)

    def to(self, dtype: torch.dtype) -> "Expr":
        if self.op == "cast" and self.args[0].dtype == dtype == torch.bool:
            return self.args[0]
        return self if dtype == self.dtype else Expr("cast", dtype, (self,))

    def apply(self, name: str, *others: Any) -> "Expr":
        """One of `REDUCTIONS`, of the functions in `functions.py`, or of LLVM's intrinsics."""
        return Expr(name, self.dtype, (self, *map(self.like, others)))

    def rewritten(self, change: Callable[["Expr"], "Expr"], done: dict["Expr", "Expr"]) -> "Expr":
        """With `change` applied to each load and pick. `done` has the nodes whose replacements are known."""
        if self not in done:
            args = tuple([arg.rewritten(change, done) for arg in self.args])
            node = self if args == self.args else Expr(self.op, self.dtype, args, self.value)
            done[self] = change(node) if self.op in ("load", "pick") else node
        return done[self]


def nodes_of(roots: Iterable[Expr], found: dict[Expr, None] | None = None) -> dict[Expr, None]:
    """Each node once, after its arguments."""
    found = {} if found is None else found
    for node in roots:
        if node not in found:
            nodes_of(node.args, found)[node] = None
    return found


def load(view: View, offset: Expr | None = None) -> Expr:
    return Expr("load", view.dtype, (), view) if offset is None else Expr("pick", view.dtype, (offset,), view)


def constant(number: Any, dtype: torch.dtype) -> Expr:
    if dtype.is_floating_point:
        return Expr("constant", dtype, (), ctypes.c_float(number).value if dtype == torch.float32 else float(number))
    if dtype != torch.bool and not torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max:
        raise Unsupported
    return Expr("constant", dtype, (), int(bool(number) if dtype == torch.bool else number))


def where(condition: Expr, chosen: Any, other: Any) -> Expr:
    """At least one of the two is an expression."""
    model = chosen if isinstance(chosen, Expr) else other
    return Expr("select", model.dtype, (condition.to(torch.bool), model.like(chosen), model.like(other)))


def is_nan(x: Expr) -> Expr:
    return x.differs(x)


def _or_nan(condition: Expr, bound: Any) -> Expr:
    may_be_nan = isinstance(bound, Expr) or math.isnan(bound)
    return condition | is_nan(condition.args[0].like(bound)) if may_be_nan else condition


def maximum(x: Expr, bound: Any) -> Expr:
    """A NaN on either side is the result, as in torch."""
    return where(_or_nan(x < bound, bound), bound, x)


def minimum(x: Expr, bound: Any) -> Expr:
    return where(_or_nan(x > bound, bound), bound, x)


def clamp(x: Expr, min: Any = None, max: Any = None) -> Expr:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def exp(x: Expr) -> Expr:
    return x.apply("exp")


def log(x: Expr) -> Expr:
    return x.apply("log")


def sqrt(x: Expr) -> Expr:
    return x.apply("sqrt")


def tanh(x: Expr) -> Expr:
    return x.apply("tanh")


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def total(x: Expr) -> Expr:
    return x.apply("sum")
