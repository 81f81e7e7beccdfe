"""Plans a sum of products, such as that of two matrices: along which axis its vectors lie, and what is copied first."""

import math
from collections.abc import Callable
from functools import cache

from ding.accel.native.expressions import Expr, load, total
from ding.accel.native.loops import tile_cost, tiles_for
from ding.accel.native.machine import Machine
from ding.accel.native.program import Program, require
from ding.accel.views import View

_COPY = 0.3  # cycles for each element that is transposed
_MOST_DEPTH = 1024  # of a sum whose right operand stays in the cache while the rows go by


def contract(program: Program, out: View, left: View, right: View, then: Callable[[Expr], Expr] = lambda x: x) -> None:
    """`out = then(sum(left * right))`. All have as many axes, and the sum is over those where `out` has size 1."""
    require(out.dtype == left.dtype == right.dtype, left.numel, right.numel)
    shape = tuple(map(max, out.shape, left.shape, right.shape))
    wide, left, right = (view.expand(shape) for view in (out, left, right))
    kept = [axis for axis in range(out.ndim) if out.shape[axis] > 1]
    depth = [axis for axis in range(out.ndim) if out.shape[axis] < shape[axis]]
    size, lanes = math.prod(shape), program.machine.lanes(out.dtype)

    # Either vectors lie along the sum, or along an axis of the result that only one operand has.
    runs = [shape[axis] for axis in depth if left.strides[axis] == right.strides[axis] == 1]
    least, plan = size / min(max(runs, default=1), lanes) * 1.5 + 6 * out.numel, None
    for one, other in ((left, right), (right, left)) if depth and out.dtype.is_floating_point else ():
        rows = max([shape[axis] for axis in kept if not other.strides[axis]], default=1)
        for column in (axis for axis in kept if other.strides[axis] and not one.strides[axis]):
            copied = other.distinct * (other.strides[column] != 1) + out.numel * (wide.strides[column] != 1)
            if (cost := size * _cycles(program.machine, rows, shape[column], lanes) + _COPY * copied) < least:
                least, plan = cost, (one, other, column)
    if plan is None:
        program.store(out, then(total(load(left) * load(right))))
        return

    left, right, column = plan
    if right.strides[column] != 1:
        others = sorted(set(range(out.ndim)) - {column}, key=lambda axis: (axis in depth, -left.strides[axis], axis))
        right = program.laid_out(right, [*others, column])
    outer, terms = max(depth, key=lambda axis: right.strides[axis]), size // out.numel
    step = shape[outer] if terms <= 2 * _MOST_DEPTH else max(shape[outer] * _MOST_DEPTH // terms, 1)
    if step == shape[outer] and wide.strides[column] == 1:
        program.store(out, then(total(load(left) * load(right))), column=column)
        return
    sums = View.new(
        out.shape, out.dtype, sorted(range(out.ndim), key=lambda axis: (axis == column, -wide.strides[axis]))
    )
    for start in range(0, shape[outer], step):
        factors = (load(view.narrow(outer, start, min(step, shape[outer] - start))) for view in (left, right))
        part = total(next(factors) * next(factors))
        program.store(sums, part + load(sums) if start else part, column=column)
    program.store(out, then(load(sums)))


@cache
def _cycles(machine: Machine, rows: int, columns: int, lanes: int) -> float:
    return min(tile_cost(rows, columns, *tile, lanes) for tile in tiles_for(machine))
