"""Ops that compute each element from those at the same index. A formula's parameters are named as torch's are."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ding.accel.native.expressions import (
    Expr,
    clamp,
    constant,
    exp,
    is_nan,
    load,
    log,
    maximum,
    minimum,
    sigmoid,
    sqrt,
    tanh,
    where,
)
from ding.accel.native.program import Program, require, rule
from ding.accel.views import View, all_of, nested


def scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


def sign(x: Expr) -> Expr:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def lerp(start: Expr, end: Expr, weight: Any) -> Expr:
    """From the nearer end, so that the weights 0 and 1 are exact."""
    is_known, is_near = not isinstance(weight, Expr), abs(weight) < 0.5
    weight, gap = start.like(weight), end - start
    near, far = weight.apply("fmuladd", gap, start), (weight - 1).apply("fmuladd", gap, end)
    return (near if is_near else far) if is_known else where(is_near, near, far)


def softplus(x: Expr) -> Expr:
    return maximum(x, 0) + exp(-abs(x)).apply("log1p")


def _power(x: Expr, exponent: Any) -> Expr:
    simple = {0: x.like(1), 1: x, 2: x * x, 3: x * x * x}
    if exponent in simple:
        return simple[exponent]
    require(x.dtype.is_floating_point)
    return {0.5: sqrt(x), -0.5: 1 / sqrt(x), -1: 1 / x, -2: 1 / (x * x)}.get(exponent, x.apply("pow", exponent))


def _remainder(x: Expr, divisor: Any) -> Expr:
    """Of integers, and with the divisor's sign."""
    require(not x.dtype.is_floating_point, divisor > 0)
    return where((left := x % divisor) < 0, left + divisor, left)


def _elu(x: Expr, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Expr:
    return where(x > 0, scaled(x, scale), scaled(scaled(x, input_scale).apply("expm1"), alpha * scale))


def _elu_backward(grad: Expr, alpha: float, scale: float, input_scale: float, is_result: bool, x: Expr) -> Expr:
    slope = x + alpha * scale if is_result else alpha * scale * exp(x * input_scale)
    return where(x <= 0, grad * input_scale * slope, grad * scale)


def _gelu(x: Expr, approximate: str = "none") -> Expr:
    require(approximate == "none")
    return x * 0.5 * (1 + (x * math.sqrt(0.5)).apply("erf"))


def _gelu_backward(grad: Expr, x: Expr, approximate: str = "none") -> Expr:
    require(approximate == "none")
    density = exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return grad * (0.5 * (1 + (x * math.sqrt(0.5)).apply("erf")) + x * density)


def _softplus(x: Expr, beta: float = 1, threshold: float = 20) -> Expr:
    return where(x * beta > threshold, x, scaled(exp(scaled(x, beta)).apply("log1p"), 1 / beta))


def _softplus_backward(grad: Expr, x: Expr, beta: float, threshold: float) -> Expr:
    grown = exp(scaled(x, beta))
    return where(x * beta > threshold, grad, grad * grown / (grown + 1))


def _nan_to_num(x: Expr, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Expr:
    most = torch.finfo(x.dtype).max
    value = where(x.equals(math.inf), most if posinf is None else posinf, where(is_nan(x), nan or 0, x))
    return where(x.equals(-math.inf), -most if neginf is None else neginf, value)


def _of_floats(name: str) -> Callable[..., Expr]:
    def apply(x: Expr) -> Expr:
        require(x.dtype.is_floating_point)
        return x.apply(name)

    return apply


def _truth(x: Expr) -> Expr:
    return x.to(torch.bool)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add.Tensor add.Scalar": lambda x, y, alpha=1: x + scaled(y, alpha),
    "sub.Tensor sub.Scalar": lambda x, y, alpha=1: x - scaled(y, alpha),
    "rsub.Tensor rsub.Scalar": lambda x, y, alpha=1: y - scaled(x, alpha),
    "mul.Tensor mul.Scalar": operator.mul,
    "div.Tensor div.Scalar": operator.truediv,
    "addcmul": lambda x, y, z, value=1: x + scaled(y, value) * z,
    "addcdiv": lambda x, y, z, value=1: x + scaled(y, value) / z,
    "lerp.Scalar lerp.Tensor": lerp,
    "remainder.Scalar": _remainder,
    "pow.Tensor_Scalar": _power,
    "neg": operator.neg,
    "abs": abs,
    "sign sgn": sign,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "round": _of_floats("rint"),
    **{name: _of_floats(name) for name in ("sqrt", "floor", "ceil", "trunc", "sin", "cos")},
    **{name: _of_floats(name) for name in ("exp", "expm1", "log", "log1p", "tanh", "erf")},
    "atanh": lambda x: 0.5 * (x.apply("log1p") - (-x).apply("log1p")),
    "xlogy.Tensor": lambda x, y: where(x.equals(0) & ~is_nan(y), 0, x * log(y)),
    "maximum clamp_min clamp_min.Tensor": maximum,
    "minimum clamp_max clamp_max.Tensor": minimum,
    "clamp clamp.Tensor": clamp,
    "nan_to_num": _nan_to_num,
    "where.self": where,
    "masked_fill.Scalar masked_fill.Tensor": lambda x, mask, value: where(mask, value, x),
    # Activations.
    "relu": lambda x: maximum(x, 0),
    "threshold_backward": lambda grad, x, threshold: where(x <= threshold, 0, grad),
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
    "leaky_relu_backward": lambda grad, x, slope, is_result: where(x > 0, grad, grad * slope),
    "hardtanh": lambda x, low=-1, high=1: clamp(x, low, high),
    "hardtanh_backward": lambda grad, x, low, high: where((x <= low) | (x >= high), 0, grad),
    "sigmoid": sigmoid,
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "silu": lambda x: x / (1 + exp(-x)),
    "silu_backward": lambda grad, x: grad * (s := sigmoid(x)) * (1 + x * (1 - s)),
    "mish": lambda x: x * tanh(exp(x).apply("log1p")),
    "elu": _elu,
    "elu_backward": _elu_backward,
    "gelu": _gelu,
    "gelu_backward": _gelu_backward,
    "softplus": _softplus,
    "softplus_backward": _softplus_backward,
}

_TESTS: dict[str, Callable[..., Any]] = {
    **{f"{name}.Tensor {name}.Scalar": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "eq.Tensor eq.Scalar": Expr.equals,
    "ne.Tensor ne.Scalar": Expr.differs,
    "isnan": is_nan,
    "logical_not": lambda x: ~_truth(x),
    "logical_and": lambda x, y: _truth(x) & _truth(y),
    "logical_or": lambda x, y: _truth(x) | _truth(y),
    "logical_xor": lambda x, y: _truth(x) ^ _truth(y),
}

_FORMULAS |= {f"bitwise_{name}.Tensor": getattr(operator, f"__{name}__") for name in ("and", "or", "xor")}
_FORMULAS["bitwise_not"] = lambda x: x ^ (True if x.dtype == torch.bool else -1)


def _formula(formula: Callable[..., Any], program: Program, out: View, /, *args: Any, **kwargs: Any) -> None:
    """It is computed in the result's dtype. An op in place may have a wider operand, and torch then runs it."""
    require(all(torch.promote_types(view.dtype, out.dtype) == out.dtype for view in all_of(View, args) if view.ndim))
    first, *others = nested(lambda view: load(view).to(out.dtype), View, args)
    first = first if isinstance(first, Expr) else constant(first, out.dtype)
    program.store(out, formula(first, *others, **kwargs))


def _test(formula: Callable[..., Any], program: Program, out: View, /, *args: Any) -> None:
    """It is computed in the dtype that torch promotes its operands to."""
    samples = nested(lambda view: torch.empty((1,) * min(view.ndim, 1), dtype=view.dtype), View, args)
    dtype = torch.result_type(samples[0], samples[-1])
    program.store(out, formula(*nested(lambda view: load(view).to(dtype), View, args)))


for _names, _function in _FORMULAS.items():
    rule(_names)(partial(_formula, _function))
for _names, _function in _TESTS.items():
    rule(_names)(partial(_test, _function))


@rule("log_sigmoid_forward")
def _log_sigmoid(program: Program, results: list[View], x: View) -> None:
    program.store(results[0], -softplus(-load(x)), results[1], exp(-abs(load(x))))


@rule("log_sigmoid_backward")
def _log_sigmoid_backward(program: Program, out: View, grad: View, x: View, _kept: View) -> None:
    program.store(out, load(grad) * sigmoid(-load(x)))
