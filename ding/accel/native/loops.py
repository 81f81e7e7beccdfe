"""Chooses the loops of a kernel: their order, the axis that vectors lie along, and the tile that registers hold."""

import math
from collections.abc import Sequence
from itertools import product

import torch

from ding.accel.native.assembly import Function, Pointers, Value
from ding.accel.native.expressions import Expr
from ding.accel.native.kernels import Axis, Kernel, merged
from ding.accel.native.machine import Machine

_BLOCK, _TRANSPOSED_WORK = 8, 24  # the side of a block that is turned in registers, and the most work on its elements


def written_out(kernel: Kernel, machine: Machine) -> Function:
    """The first view of a kernel, and so the first of an axis's strides, is that of its first store."""
    return (_Loops if kernel.column is None else _Product)(kernel, machine).written_out()


def _single(axes: Sequence[Axis]) -> list[tuple[Axis, int]]:
    return [(axis, 1) for axis in axes]


class _Loops:
    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.kernel, self.machine, self.code = kernel, machine, Function(kernel.views)
        self.lanes = min(machine.lanes(node.dtype) for node in kernel.nodes)
        self.none = Axis(1, (0,) * len(kernel.views))

    def written_out(self) -> Function:
        kernel, code = self.kernel, self.code
        if kernel.is_scatter:  # an index may come twice, so its elements are stored one at a time, and in order
            code.over(_single(kernel.axes), code.start, lambda at, *_: self.store(at, self.none, 1, {}))
            return code
        axes = merged(kernel.axes) or [self.none]
        along = min(reversed(axes), key=self._cost)
        axes.remove(along)
        kept, reduced = ([axis for axis in axes if bool(axis.strides[0]) == is_kept] for is_kept in (True, False))
        if kernel.reductions and not along.strides[0]:
            code.over(_single(kept), code.start, lambda at, *_: self._reduce_lanes(at, reduced, along))
        elif across := self._transposed_axis(kept, along):
            kept.remove(across)
            tiles = [*_single(kept), (across, _BLOCK), (along, _BLOCK)]
            code.over(tiles, code.start, lambda at, sizes, _: self._block(at, across, along, *sizes[-2:]))
        else:
            tiles = [*_single(kept), (along, self._width(along))]
            code.over(tiles, code.start, lambda at, sizes, _: self._reduce_axes(at, reduced, along, sizes[-1]))
        return code

    def store(self, at: Pointers, along: Axis, lanes: int, known: dict[Expr, Value]) -> list[Value]:
        code = self.code
        values = [code.evaluate(store.value, at, along, lanes, known) for store in self.kernel.stores]
        for (target, _), value in zip(self.kernel.stores, values, strict=True):
            slot, offsets = code.slots[target.value], [code.evaluate(a, at, along, lanes, known) for a in target.args]
            code.store(at[slot], value, along.strides[slot], *offsets)
        return []

    def _cost(self, axis: Axis) -> float:
        """Of one element, if vectors lie along this axis."""
        width, is_reduced = min(axis.size, self.lanes), not axis.strides[0]
        moves = sum(1 if stride <= 1 else 2 * width for stride in axis.strides[is_reduced:])
        outputs = self.kernel.targets[0].distinct / self.kernel.size
        return (moves + self.kernel.work) * math.ceil(axis.size / width) / axis.size + 10 * is_reduced * outputs

    def _width(self, axis: Axis) -> int:
        """Several vectors at once keep a simple reduction from waiting on its own last result.

        Lanes that are loaded one by one gain little from wide vectors, and take long to compile.
        """
        if max(axis.strides) > 1 or any(node.op == "pick" for node in self.kernel.nodes):
            return min(self.lanes, 4 if self.kernel.work < 32 else 8)
        is_long = axis.size >= (4 if axis.strides[0] else 16) * self.lanes
        return 4 * self.lanes if is_long and self.kernel.reductions and self.kernel.work <= 8 else self.lanes

    # Reductions.

    def _reduce_axes(self, at: Pointers, reduced: list[Axis], along: Axis, lanes: int) -> list[Value]:
        """Each lane has a result of its own."""
        totals = self._totals(at, _single(reduced), along, lanes) if self.kernel.reductions else []
        return self.store(at, along, lanes, dict(zip(self.kernel.reductions, totals, strict=True)))

    def _reduce_lanes(self, at: Pointers, reduced: list[Axis], along: Axis) -> list[Value]:
        """The lanes are parts of one result."""
        code, lanes, known = self.code, min(self._width(along), along.size), {}
        totals = self._totals(at, [*_single(reduced), (along, lanes)], along, lanes)
        for node, parts in zip(self.kernel.reductions, totals, strict=True):
            is_float = node.dtype.is_floating_point
            scalar = code.horizontal("f" * is_float + ("add" if node.op == "sum" else _extreme(node)), parts)
            one = parts._replace(name="poison", lanes=1)
            known[node] = code.value(one, f"insertelement {one}, {one.element} {scalar}, i32 0")
        return self.store(at, along, 1, known)

    def _totals(self, at: Pointers, tiles: list[tuple[Axis, int]], along: Axis, lanes: int) -> list[Value]:
        code, nodes = self.code, self.kernel.reductions
        has_tail = bool(tiles) and tiles[-1][0] is along

        def add(at: Pointers, sizes: list[int], totals: list[Value]) -> list[Value]:
            size, known, results = sizes[-1] if has_tail else lanes, dict[Expr, Value](), []
            for node, so_far in zip(nodes, totals, strict=True):
                value = code.evaluate(node.args[0], at, along, size, known)
                if size < lanes:
                    neutral = code.constant(_neutral(node), node.dtype, size)
                    value = code.shuffle(value, [min(lane, size) for lane in range(lanes)], neutral)
                if node.op == "sum":
                    results.append(code.value(value, f"{'f' * node.dtype.is_floating_point}add {so_far}, {value.name}"))
                else:
                    results.append(code.call(_extreme(node), so_far, value))
            return results

        return code.over(tiles, at, add, [code.constant(_neutral(node), node.dtype, lanes) for node in nodes])

    # Copies that transpose.

    def _transposed_axis(self, kept: list[Axis], along: Axis) -> Axis | None:
        """Another axis, along which lie all the views that do not lie along this one."""
        is_simple = not self.kernel.reductions and self.kernel.work <= _TRANSPOSED_WORK
        if is_simple and along.strides[0] == 1 and max(along.strides) > 1:
            for axis in kept:
                pairs = zip(along.strides, axis.strides, strict=True)
                if min(axis.size, along.size) >= _BLOCK and all(ours <= 1 or other == 1 for ours, other in pairs):
                    return axis
        return None

    def _block(self, at: Pointers, across: Axis, along: Axis, rows: int, lanes: int) -> list[Value]:
        code = self.code
        if min(rows, lanes) < _BLOCK:
            return code.over([(across._replace(size=rows), 1)], at, lambda at, *_: self.store(at, along, lanes, {}))
        known = [dict[Expr, Value]() for _ in range(rows)]
        for node in self.kernel.loads:
            if node.op == "load" and (stride := along.strides[slot := code.slots[node.value]]) > 1:
                vectors = [code.load(code.ahead(at, slot, lane * stride), node.dtype, 1, rows) for lane in range(lanes)]
                for span in (1, 2, 4):  # swap the corners of squares of 2, then of 4, and then of 8
                    for one in (index for index in range(_BLOCK) if not index & span):
                        low = [lane + (_BLOCK - span) * bool(lane & span) for lane in range(_BLOCK)]
                        pair = vectors[one], vectors[one + span]
                        vectors[one] = code.shuffle(pair[0], low, pair[1])
                        vectors[one + span] = code.shuffle(pair[0], [lane + span for lane in low], pair[1])
                for values, vector in zip(known, vectors, strict=True):
                    values[node] = vector
        for row, values in enumerate(known):
            self.store(code.moved(at, across, row), along, lanes, values)
        return []


class _Product(_Loops):
    """Registers hold a tile of the result. Each step adds elements of the left times vectors of the right."""

    def written_out(self) -> Function:
        kernel, code = self.kernel, self.code
        (self.sum,) = kernel.reductions
        self.left, self.right = (code.slots[factor.value] for factor in self.sum.args[0].args)
        axes = kernel.axes
        self.column = axes.pop(kernel.column or 0)
        axes = merged(axes)
        self.depth = sorted((axis for axis in axes if not axis.strides[0]), key=lambda axis: -axis.strides[self.right])
        batches = [axis for axis in axes if axis.strides[0] and axis.strides[self.right]]
        rows = [axis for axis in axes if axis.strides[0] and not axis.strides[self.right]] or [self.none]
        _, self.row, height, vectors = min(
            (tile_cost(axis.size, self.column.size, height, vectors, self.lanes), axis, height, vectors)
            for axis in rows
            for height, vectors in tiles_for(self.machine)
        )
        rows.remove(self.row)
        tiles = [*_single(batches), (self.column, vectors * self.lanes), *_single(rows), (self.row, height)]
        code.over(tiles, code.start, lambda at, sizes, _: self._tile(at, sizes[-1], sizes[len(batches)]))
        return code

    def _tile(self, at: Pointers, height: int, width: int) -> list[Value]:
        code, dtype = self.code, self.sum.dtype
        spans = [(start, min(self.lanes, width - start)) for start in range(0, width, self.lanes)]
        places = [(row, start, lanes) for row in range(height) for start, lanes in spans]

        def add(at: Pointers, _: list[int], totals: list[Value]) -> list[Value]:
            right = {start: code.load(code.ahead(at, self.right, start), dtype, 1, lanes) for start, lanes in spans}
            left, results = dict[tuple[int, int], Value](), []
            for (row, start, lanes), so_far in zip(places, totals, strict=True):
                if (row, lanes) not in left:
                    pointer = code.ahead(at, self.left, row * self.row.strides[self.left])
                    left[row, lanes] = code.load(pointer, dtype, 0, lanes)
                results.append(code.call("fmuladd", left[row, lanes], right[start], so_far))
            return results

        totals = code.over(_single(self.depth), at, add, [code.constant(0, dtype, lanes) for *_, lanes in places])
        for (row, start, lanes), value in zip(places, totals, strict=True):
            self.store(
                code.moved(code.moved(at, self.row, row), self.column, start), self.column, lanes, {self.sum: value}
            )
        return []


def tiles_for(machine: Machine) -> list[tuple[int, int]]:
    """The rows and the vectors of each tile that leaves registers for the operands."""
    spare = 1 if "+fma" in machine.features or machine.registers > 16 else 2
    sizes = ((rows, vectors) for vectors in (1, 2, 3, 4) for rows in range(1, 13))
    return [(rows, vectors) for rows, vectors in sizes if (rows + 1) * vectors + spare <= machine.registers]


def tile_cost(rows: int, columns: int, height: int, vectors: int, lanes: int) -> float:
    """In cycles for each element of a result and step of its sum, where two loads and two products start each cycle.

    A product takes four cycles, and each further shape of tile counts a little against it for the time to compile it.
    """
    shapes = list(product(_cut(rows, height), _cut(math.ceil(columns / lanes), vectors)))
    cycles = sum(
        down * across * (max(tall * wide, tall + wide, 8) / 2 + 0.1 * (tall + 2 * wide))
        for (down, tall), (across, wide) in shapes
    )
    return cycles * (1 + 0.05 * len(shapes)) / (rows * columns)


def _cut(size: int, tile: int) -> list[tuple[int, int]]:
    """How many tiles there are of each size."""
    return [(count, part) for count, part in ((size // tile, tile), (1, size % tile)) if count and part]


def _neutral(node: Expr) -> float:
    if node.op == "sum":
        return 0
    if node.dtype.is_floating_point:
        return math.inf if node.op == "min" else -math.inf
    return torch.iinfo(node.dtype).max if node.op == "min" else torch.iinfo(node.dtype).min


def _extreme(node: Expr) -> str:
    """The intrinsic for the greater or the lesser of two."""
    return f"{node.op}imum" if node.dtype.is_floating_point else ("s" if node.dtype.is_signed else "u") + node.op
