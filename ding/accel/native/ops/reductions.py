"""Ops that combine elements along axes: sums, extremes, moments, softmax and losses."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ding.accel.native.expressions import Expr, clamp, exp, is_nan, load, log, sqrt, total, where
from ding.accel.native.ops.pointwise import softplus
from ding.accel.native.program import Program, require, rule
from ding.accel.views import View

Dims = Sequence[int] | int | None


def kept_shape(x: View, dims: Dims) -> tuple[int, ...]:
    """With size 1 along the reduced axes. None, or an empty list, means all."""
    axes = {dim % max(x.ndim, 1) for dim in ([dims] if isinstance(dims, int) else dims or range(x.ndim))}
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))


def _aligned(out: View, x: View, dims: Dims) -> View:
    """A result with the axes of its operand, whether or not it was asked to keep them."""
    axes = iter(axis for axis in range(out.ndim) if out.shape[axis] > 1)
    return out.permute(*(next(axes) if size > 1 else None for size in kept_shape(x, dims)))


def _reduction(
    formula: Callable[[Expr, int], Expr],
    program: Program,
    out: View,
    x: View,
    /,
    dims: Dims = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> None:
    """`formula` is of the operand, in the result's dtype, and the number of elements that make one of the result."""
    require(x.numel, out.dtype != torch.bool)
    program.store(_aligned(out, x, dims), formula(load(x).to(out.dtype), x.numel // out.numel))


rule("sum sum.dim_IntList")(partial(_reduction, lambda x, _: total(x)))
rule("mean mean.dim")(partial(_reduction, lambda x, count: total(x) / count))
rule("max amax")(partial(_reduction, lambda x, _: x.apply("max")))
rule("min amin")(partial(_reduction, lambda x, _: x.apply("min")))


def _truth(op: str, program: Program, out: View, x: View, /, dim: int | None = None, keepdim: bool = False) -> None:
    require(x.numel)
    program.store(_aligned(out, x, dim), load(x).to(torch.bool).to(torch.int32).apply(op))


rule("any any.dim")(partial(_truth, "max"))
rule("all all.dim")(partial(_truth, "min"))


@rule("linalg_vector_norm")
def _norm(program: Program, out: View, x: View, order: float = 2, *args: Any, **kwargs: Any) -> None:
    require(order in (1, 2))
    _reduction(lambda x, _: sqrt(total(x * x)) if order == 2 else total(abs(x)), program, out, x, *args, **kwargs)


def mean_of(x: View, dims: Dims) -> Expr:
    """Measured from the first element, so that equal elements have exactly their own value as their mean."""
    first = x._replace(shape=kept_shape(x, dims))
    return load(first) + total(load(x) - load(first)) / (x.numel // first.numel)


def _spread(
    then: Callable[[Expr], Expr],
    program: Program,
    out: View,
    x: View,
    /,
    dims: Dims = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> None:
    require(x.numel)
    deviation = (load(x) - program.temporary(mean_of(x, dims), kept_shape(x, dims))).to(torch.float64)
    count = x.numel // out.numel - (1 if correction is None else correction)
    program.store(_aligned(out, x, dims), then(total(deviation * deviation) / max(count, 0)))


rule("var.correction")(partial(_spread, lambda x: x))
rule("std.correction")(partial(_spread, sqrt))


@rule("var_mean.correction")
def _moments(program: Program, results: list[View], x: View, dims: Dims = None, **options: Any) -> None:
    _spread(lambda x: x, program, results[0], x, dims, **options)
    program.store(_aligned(results[1], x, dims), mean_of(x, dims))


def positions(program: Program, x: View, dim: int, dtype: torch.dtype = torch.int32) -> Expr:
    """Each element's index along an axis."""
    shape = [size if axis == dim % x.ndim else 1 for axis, size in enumerate(x.shape)]
    return load(program.table(torch.arange(x.shape[dim], dtype=dtype).view(shape)))


def _extreme(
    op: str, program: Program, results: Any, x: View, /, dim: int | None = None, keepdim: bool = False
) -> None:
    """Its index is that of the first element to have its value, or of the first NaN."""
    require(dim is not None or x.ndim == 1, x.ndim, x.dtype != torch.bool)
    best, dim = program.temporary(load(x).apply(op), kept_shape(x, dim)), dim or 0
    if isinstance(results, list):
        program.store(_aligned(results[0], x, dim), best)
    first = where(load(x).equals(best) | is_nan(load(x)), positions(program, x, dim), x.shape[dim]).apply("min")
    program.store(_aligned(results[1] if isinstance(results, list) else results, x, dim), first)


rule("max.dim argmax")(partial(_extreme, "max"))
rule("min.dim argmin")(partial(_extreme, "min"))


@rule("cumsum")
def _cumsum(program: Program, out: View, x: View, dim: int, dtype: torch.dtype | None = None) -> None:
    """As a sum for each element, which suits short axes."""
    require(x.ndim, x.ndim and x.shape[dim] <= 64, out.dtype != torch.bool)
    terms, sums = x.unsqueeze(dim := dim % x.ndim), out.unsqueeze(dim + 1)
    is_earlier = positions(program, terms, dim + 1) <= positions(program, sums, dim)
    program.store(sums, total(where(is_earlier, load(terms).to(out.dtype), 0)))


# Softmax.


def _shifted(program: Program, x: View, dim: int) -> Expr:
    return load(x) - program.temporary(load(x).apply("max"), kept_shape(x, dim))


@rule("_softmax")
def _softmax(program: Program, out: View, x: View, dim: int, half_to_float: bool) -> None:
    grown = program.temporary(exp(_shifted(program, x, dim)), x.shape)
    program.store(out, grown / program.temporary(total(grown), kept_shape(x, dim)))


@rule("_log_softmax")
def _log_softmax(program: Program, out: View, x: View, dim: int, half_to_float: bool) -> None:
    shifted = _shifted(program, x, dim)
    program.store(out, shifted - program.temporary(log(total(exp(shifted))), kept_shape(x, dim)))


@rule("_softmax_backward_data")
def _softmax_backward(program: Program, out: View, grad: View, y: View, dim: int, dtype: torch.dtype) -> None:
    program.store(out, load(y) * (load(grad) - program.temporary(total(load(grad) * load(y)), kept_shape(y, dim))))


@rule("_log_softmax_backward_data")
def _log_softmax_backward(program: Program, out: View, grad: View, y: View, dim: int, dtype: torch.dtype) -> None:
    program.store(out, load(grad) - exp(load(y)) * program.temporary(total(load(grad)), kept_shape(y, dim)))


@rule("logsumexp")
def _logsumexp(program: Program, out: View, x: View, dims: Dims, keepdim: bool = False) -> None:
    require(x.dtype == out.dtype)
    most = load(x).apply("max")
    shift = program.temporary(where(abs(most).equals(math.inf), 0, most), kept_shape(x, dims))
    program.store(_aligned(out, x, dims), log(total(exp(load(x) - shift))) + shift)


# Losses. Their `reduction` is 0 for none, 1 for the mean and 2 for the sum.


def _loss(
    formula: Callable[..., Expr], program: Program, out: View, x: View, y: View, /, reduction: int = 1, *args: Any
) -> None:
    require(x.shape == y.shape, x.dtype == y.dtype, x.numel)
    value = formula(load(x) - load(y), *args)
    program.store(out, [value, total(value) / x.numel, total(value)][reduction])


def _loss_backward(
    slope: Callable[..., Expr], program: Program, out: View, grad: View, x: View, y: View, /, reduction: int, *args: Any
) -> None:
    require(x.shape == y.shape, x.dtype == y.dtype)
    program.store(out, slope(load(x) - load(y), *args) * (1 / x.numel if reduction == 1 else 1) * load(grad))


def _huber(error: Expr, delta: float = 1.0) -> Expr:
    require(delta > 0)
    return where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


def _huber_slope(error: Expr, delta: float) -> Expr:
    require(delta > 0)
    return clamp(error, -delta, delta)


rule("mse_loss")(partial(_loss, lambda error: error * error))
rule("mse_loss_backward")(partial(_loss_backward, lambda error: 2 * error))
rule("huber_loss")(partial(_loss, _huber))
rule("huber_loss_backward")(partial(_loss_backward, _huber_slope))
rule("smooth_l1_loss")(partial(_loss, lambda error, beta=1.0: _huber(error, beta) / beta))
rule("smooth_l1_loss_backward")(partial(_loss_backward, lambda error, beta: _huber_slope(error, beta) / beta))


@rule("binary_cross_entropy_with_logits")
def _logistic_loss(
    program: Program, out: View, x: View, y: View, weight: Any = None, pos_weight: Any = None, reduction: int = 1
) -> None:
    require(weight is None, pos_weight is None, x.dtype == y.dtype, x.numel)
    value = (1 - load(y)) * load(x) + softplus(-load(x))
    program.store(out, [value, total(value) / x.numel, total(value)][reduction])
