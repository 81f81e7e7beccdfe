"""Ops that read or write at indices from a tensor. Every index is checked before it is used."""

from collections.abc import Sequence
from typing import Any

import torch

from ding.accel.native.expressions import Expr, load, where
from ding.accel.native.program import Program, require, rule
from ding.accel.views import View


def _offset(program: Program, index: View, x: View, dim: int, wraps: bool = False) -> Expr:
    """In `x`. With `wraps`, a negative index counts from the end. A kernel of its own checks all the indices first."""
    require(index.dtype in (torch.int32, torch.int64), x.numel)
    value = load(index.unrepeated()).to(torch.int64)
    value = where(value < 0, value + x.shape[dim], value) if wraps else value
    offset = Expr("checked", torch.int64, (value,), x.shape[dim]) * x.strides[dim]
    return load(program.temporary(offset, index.unrepeated().shape).value.expand(index.shape))


def _along(program: Program, x: View, dim: int, index: View) -> Expr:
    """The elements that `gather` reads and `scatter` writes."""
    require(x.ndim, x.ndim == index.ndim)
    return load(x.narrow(dim, 0, 1).expand(index.shape), _offset(program, index, x, dim))


def _rows(program: Program, x: View, dim: int, index: View) -> Expr:
    """Those of `index_select`."""
    require(x.ndim, index.ndim == 1)
    spread = index.permute(*(0 if axis == dim % x.ndim else None for axis in range(x.ndim)))
    return load(x.narrow(dim, 0, 1), _offset(program, spread, x, dim))


def _subscripted(program: Program, x: View, indices: Sequence[View | None], wraps: bool = True) -> Expr:
    """Those of `x[indices]`, where the tensors among the indices stand side by side."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    first, stop, rank = min(given), max(given) + 1, max(index.ndim for index in given.values())
    require(stop - first == len(given))
    offsets = [
        _offset(program, index.permute(*range(index.ndim), *[None] * (x.ndim - stop)), x, axis, wraps)
        for axis, index in given.items()
    ]
    return load(x.permute(*range(first), *[None] * rank, *range(stop, x.ndim)), sum(offsets[1:], offsets[0]))


def _write(program: Program, out: View, x: View, places: Expr, values: Any, adds: bool) -> None:
    """`out` is `x`, or becomes a copy of it."""
    require(not isinstance(values, View) or values.buffer is not out.buffer)
    if out != x:
        program.store(out, x)
    program.store(places, load(places.value, *places.args) + load(values) if adds else values)


@rule("gather")
def _gather(program: Program, out: View, x: View, dim: int, index: View, sparse_grad: bool = False) -> None:
    program.store(out, _along(program, x, dim, index))


@rule("index_select")
def _index_select(program: Program, out: View, x: View, dim: int, index: View) -> None:
    program.store(out, _rows(program, x, dim, index))


@rule("index.Tensor")
def _index(program: Program, out: View, x: View, indices: list[View | None]) -> None:
    program.store(out, _subscripted(program, x, indices))


@rule("embedding")
def _embedding(program: Program, out: View, weight: View, index: View, *_for_the_backward_pass: Any) -> None:
    program.store(out, _subscripted(program, weight, [index], wraps=False))


@rule("scatter.src scatter.value")
def _scatter(program: Program, out: View, x: View, dim: int, index: View, source: Any, *, _adds: bool = False) -> None:
    if isinstance(source, View):
        require(source.ndim == index.ndim)
        source = source._replace(shape=index.shape)  # it may be larger
    _write(program, out, x, _along(program, out, dim, index), source, _adds)


@rule("scatter_add")
def _scatter_add(program: Program, out: View, x: View, dim: int, index: View, source: View) -> None:
    _scatter(program, out, x, dim, index, source, _adds=True)


@rule("index_add")
def _index_add(program: Program, out: View, x: View, dim: int, index: View, source: View) -> None:
    _write(program, out, x, _rows(program, out, dim, index), source, adds=True)


@rule("index_put")
def _index_put(
    program: Program, out: View, x: View, indices: list[View | None], values: View, adds: bool = False
) -> None:
    _write(program, out, x, _subscripted(program, out, indices), values, adds)
