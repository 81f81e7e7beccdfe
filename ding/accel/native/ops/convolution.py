"""Convolutions, as sums of products over a view of the input's windows, so that nothing is unfolded in memory.

The axes of each sum are the batch, the output's channel, the input's channel, the output's sides, and the filter's.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

from ding.accel.native.expressions import load, total
from ding.accel.native.products import contract
from ding.accel.native.program import Program, require, rule
from ding.accel.views import View


class _Geometry:
    def __init__(self, x: View, weight: View, y: View, *settings: Any) -> None:
        *amounts, is_transposed, _, groups = settings
        require(not is_transposed, groups == 1, x.ndim == weight.ndim)
        self.sides = range(2, x.ndim)
        self.stride, self.padding, self.dilation = (list(a) * (len(self.sides) if len(a) == 1 else 1) for a in amounts)
        self._x, self._filter, self._result = x, weight.shape[2:], y.shape[2:]

    def canvas(self, program: Program) -> tuple[View, View]:
        """Zeros in the shape of the padded input, with the channels last. And its part that is not padding."""
        shape = [
            *self._x.shape[:2],
            *(size + 2 * pad for size, pad in zip(self._x.shape[2:], self.padding, strict=True)),
        ]
        inside = whole = View.new(shape, self._x.dtype, [0, *self.sides, 1])
        program.store(whole, 0)
        for axis, pad in zip(self.sides, self.padding, strict=True):
            inside = inside.narrow(axis, pad, self._x.shape[axis])
        return whole, inside

    def of_input(self, program: Program) -> View:
        if not any(self.padding):
            return self.windows(self._x)
        whole, inside = self.canvas(program)
        program.store(inside, self._x)
        return self.windows(whole)

    def windows(self, padded: View) -> View:
        start, steps = padded.permute(0, None, 1), padded.strides[2:]
        strides = [a * b for amounts in (self.stride, self.dilation) for a, b in zip(steps, amounts, strict=True)]
        return start._replace(shape=(*start.shape, *self._result, *self._filter), strides=(*start.strides, *strides))

    def of_weight(self, weight: View) -> View:
        return weight.permute(None, 0, 1, *[None] * len(self.sides), *self.sides)

    def of_result(self, y: View) -> View:
        return y.permute(0, 1, None, *self.sides, *[None] * len(self.sides))


@rule("convolution")
def _convolution(program: Program, out: View, x: View, weight: View, bias: View | None, *settings: Any) -> None:
    geometry = _Geometry(x, weight, out, *settings)
    result = geometry.of_result(out)
    shift = None if bias is None else load(bias.permute(0, *[None] * (result.ndim - 2)))
    windows = geometry.of_input(program)
    contract(program, result, windows, geometry.of_weight(weight), lambda y: y if shift is None else y + shift)


@rule("convolution_backward")
def _convolution_backward(
    program: Program, results: Sequence[View | None], grad: View, x: View, weight: View, _sizes: Any, *settings: Any
) -> None:
    (to_x, to_weight, to_bias), geometry = results, _Geometry(x, weight, grad, *settings[:-1])
    if to_weight is not None:
        contract(program, geometry.of_weight(to_weight), geometry.of_input(program), geometry.of_result(grad))
    if to_bias is not None:
        program.store(to_bias.permute(0, *[None] * len(geometry.sides)), total(load(grad)))
    if to_x is not None:  # windows overlap, so each place in the filter adds its share in turn
        whole, inside = geometry.canvas(program)
        filters = program.laid_out(weight, [*geometry.sides, 0, 1])
        for place in product(*map(range, weight.shape[2:])):
            target, part = geometry.windows(whole), geometry.of_weight(filters)
            for axis, index in enumerate(place, -len(place)):
                target, part = target.narrow(axis, index, 1), part.narrow(axis, index, 1)
            contract(program, target, geometry.of_result(grad), part, load(target).__add__)
        program.store(to_x, inside)
