"""A kernel: loops over a shape, which store the values of some expressions at each index."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from ding.accel.native.expressions import REDUCTIONS, Expr, load, nodes_of
from ding.accel.native.functions import FUNCTIONS
from ding.accel.views import Buffer, View

_WORK = {"load": 0, "constant": 0} | dict.fromkeys((*FUNCTIONS, "div", "sqrt", "pick", "pow", "sin", "cos"), 16)


class Store(NamedTuple):
    target: Expr  # a load or a pick of the place
    value: Expr


class Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # of each view


class Kernel:
    """Every view has the kernel's shape. Along an axis where the stores have no stride, a reduction runs.

    All values at an index are computed before any is stored.
    A product of matrices is the sum of two loads' product, with a `column`: the axis that its vectors lie along.
    """

    def __init__(self, shape: tuple[int, ...], stores: Sequence[Store], column: int | None = None) -> None:
        self.shape, self.stores, self.column = shape, stores, column
        self.nodes = list(nodes_of([part for store in stores for part in store]))
        self.targets: list[View] = [store.target.value for store in stores]
        self.views: list[View] = list(dict.fromkeys([node.value for node in self.nodes if type(node.value) is View]))
        places = {store.target for store in stores}
        self.loads = [node for node in self.nodes if type(node.value) is View and node not in places]
        self.reads: set[Buffer] = {node.value.buffer for node in self.loads}
        self.writes: set[Buffer] = {view.buffer for view in self.targets}
        self.reductions = [node for node in self.nodes if node.op in REDUCTIONS]
        self.is_scatter = stores[0].target.op == "pick"
        self.checks = any(node.op == "checked" for node in self.nodes)
        self.is_plain = len(stores) == 1 and not (self.is_scatter or self.checks)  # so that another can do its work

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[Axis]:
        return _axes(self.views)

    @cached_property
    def work(self) -> int:
        """Roughly the instructions for one element."""
        return sum([_WORK.get(node.op, 1) for node in self.nodes])

    def rewritten(self, change: Callable[[Expr], Expr], done: dict[Expr, Expr] | None = None) -> list[Store]:
        """Its stores, as `Expr.rewritten` leaves them."""
        done = {} if done is None else done
        return [Store(*(part.rewritten(change, done) for part in store)) for store in self.stores]

    def moved(self, views: dict[View, View], done: dict[Expr, Expr] | None = None) -> list[Store]:
        """Its stores, with other views in the places of its own."""
        return self.rewritten(lambda node: load(views[node.value], *node.args), done)

    def reads_what_it_writes(self) -> bool:
        """At another index, so that the order of the loops would matter."""
        return any(
            node.value.buffer is target.buffer if node.args else node.value != target and node.value.may_overlap(target)
            for node in self.loads
            for target in self.targets
        )

    @cached_property
    def signature(self) -> tuple[object, ...]:
        """All that its code depends on. Addresses are arguments, so kernels that differ only in those share it."""
        slots = {view: slot for slot, view in enumerate(self.views)}
        numbers = {node: number for number, node in enumerate(self.nodes)}
        values = [slots[node.value] if type(node.value) is View else repr(node.value) for node in self.nodes]
        nodes = [(node.op, node.dtype, *map(numbers.get, node.args)) for node in self.nodes]
        stores = [numbers[part] for store in self.stores for part in store]
        return self.shape, self.column, *[view.strides for view in self.views], *nodes, *values, *stores


def _axes(views: Sequence[View]) -> list[Axis]:
    strides = zip(*[view.strides for view in views], strict=True)
    return [Axis(*axis) for axis in zip(views[0].shape, strides, strict=True)]


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that reach the same elements, in the order of the first view's memory."""
    joined: list[Axis] = []
    for axis in sorted((axis for axis in axes if axis.size > 1), key=lambda axis: axis.strides, reverse=True):
        if joined and joined[-1].strides == tuple([axis.size * stride for stride in axis.strides]):
            axis = Axis(axis.size * joined.pop().size, axis.strides)
        joined.append(axis)
    return joined


def carried(views: Sequence[View], over: View, onto: View) -> dict[View, View] | None:
    """`views` are indexed as `over` is. These are views of the same values, indexed as `onto`, a part of `over`.

    It is None if strides cannot express them, or if `over` has an element twice.
    """
    axes = merged(_axes([over, *views]))
    inner_sizes = [*(axis.size * axis.strides[0] for axis in axes[1:]), 1]
    if onto.offset < over.offset or any(a.strides[0] < size for a, size in zip(axes, inner_sizes, strict=False)):
        return None
    reach, moves = [0] * len(axes), []
    for times, distance in ((2, onto.offset - over.offset), *zip(onto.shape, onto.strides, strict=True)):
        move, distance = [0] * len(views), distance * (times > 1)
        for number, axis in enumerate(axes):
            steps, distance = divmod(distance, axis.strides[0])
            reach[number] += steps * (times - 1)
            move = [sum_ + steps * stride for sum_, stride in zip(move, axis.strides[1:], strict=True)]
        if distance:
            return None
        moves.append(move)
    if any(last >= axis.size for last, axis in zip(reach, axes, strict=True)):
        return None
    return {
        view: View(view.buffer, view.offset + start, onto.shape, tuple(strides))
        for view, (start, *strides) in zip(views, zip(*moves, strict=True), strict=True)
    }
