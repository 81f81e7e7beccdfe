"""Ops that make, fill, copy and join tensors. A result's view has the dtype and layout that were asked for."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ding.accel.native.expressions import load
from ding.accel.native.program import Program, require, rule
from ding.accel.views import View

_OPTIONS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}


def _made(value_of: Callable[[Sequence[Any]], Any], program: Program, out: View, /, *args: Any, **options: Any) -> None:
    require(options.keys() <= _OPTIONS)
    program.store(out, value_of(args))


rule("zeros zeros_like new_zeros zero _efficientzerotensor")(partial(_made, lambda _: 0))
rule("ones ones_like new_ones")(partial(_made, lambda _: 1))
rule("full full_like new_full scalar_tensor fill.Scalar fill.Tensor")(partial(_made, lambda args: args[-1]))
rule("clone _to_copy")(partial(_made, lambda args: args[0]))
rule("copy")(partial(_made, lambda args: args[1]))


@rule("empty.memory_format empty_like empty_strided new_empty new_empty_strided")
def _empty(program: Program, out: View, *args: Any, **options: Any) -> None:
    """Its values are whatever its memory holds."""


def _table(function: Any, program: Program, out: View, /, *args: Any, **options: Any) -> None:
    program.store(out, program.table(function(*args, **options)))


rule("arange arange.start arange.start_step")(partial(_table, torch.arange))
rule("linspace")(partial(_table, torch.linspace))
rule("eye eye.m")(partial(_table, torch.eye))


@rule("cat")
def _cat(program: Program, out: View, parts: list[View], dim: int = 0) -> None:
    start = 0
    for part in parts:
        if part.numel:
            program.store(out.narrow(dim, start, part.shape[dim]), part)
            start += part.shape[dim]


@rule("stack")
def _stack(program: Program, out: View, parts: list[View], dim: int = 0) -> None:
    for index, part in enumerate(parts):
        program.store(out.select(dim, index), part)


@rule("select_backward")
def _select_backward(program: Program, out: View, grad: View, sizes: list[int], dim: int, index: int) -> None:
    program.store(out, 0)
    program.store(out.select(dim, index % sizes[dim]), grad)


@rule("slice_backward")
def _slice_backward(program: Program, out: View, grad: View, sizes: list[int], dim: int, *limits: int) -> None:
    rows = range(sizes[dim])[slice(*limits)]
    if len(rows) < sizes[dim]:
        program.store(out, 0)
    if rows:
        program.store(out.narrow(dim, rows.start, len(rows), rows.step), grad)


@rule("constant_pad_nd")
def _pad(program: Program, out: View, x: View, pad: list[int], value: Any = 0) -> None:
    """A negative amount crops."""
    program.store(out, value)
    for axis, before, after in zip(range(-1, -x.ndim - 1, -1), pad[::2], pad[1::2], strict=False):
        size = x.shape[axis] + min(before, 0) + min(after, 0)
        require(size > 0)
        out, x = out.narrow(axis, max(before, 0), size), x.narrow(axis, max(-before, 0), size)
    program.store(out, x)


@rule("repeat")
def _repeat(program: Program, out: View, x: View, repeats: list[int]) -> None:
    x = x.expand((1,) * (out.ndim - x.ndim) + x.shape)
    shape = [size for pair in zip(repeats, x.shape, strict=True) for size in pair]
    strides = [step for size, stride in zip(x.shape, out.strides, strict=True) for step in (size * stride, stride)]
    source = x.permute(*(axis for own in range(x.ndim) for axis in (None, own)))
    program.store(out._replace(shape=tuple(shape), strides=tuple(strides)), load(source))
