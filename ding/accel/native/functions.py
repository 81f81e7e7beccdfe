"""Exponentials, logarithms and their kin in float32, from arithmetic alone, so that they run on whole vectors.

Each is within a few units in the last place, and treats infinities and NaNs as the C library does.
"""

import math
from collections.abc import Callable, Sequence

import torch

from ding.accel.native.expressions import Expr, clamp, where

_ROUNDER = 1.5 * 2**23  # added to a float, it leaves the nearest integer in the low bits
_LN2_HIGH = 355 / 512  # so short that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH

# A fit of -log(erfc(x)) / x on [0, 4], weighted so that erf has a relative error of at most 4e-8.
_ERF = (1.12837921, 0.636616496, 0.102814419, -0.0193217385, 2.05741664e-4, 1.25173417e-3, -3.80998858e-4, 4.07081e-5)


def _as(x: Expr, dtype: torch.dtype) -> Expr:
    return Expr("bitcast", dtype, (x,))


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """From the constant term up."""
    value = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = value.apply("fmuladd", x, coefficient)
    return value


def _reduced(x: Expr) -> tuple[Expr, Expr]:
    """n and q, where exp(x) is 2**n * (1 + q)."""
    rounded = x.apply("fmuladd", 1 / math.log(2), _ROUNDER)
    whole = rounded - _ROUNDER
    rest = whole.apply("fmuladd", -_LN2_LOW, whole.apply("fmuladd", -_LN2_HIGH, x))
    series = rest * _polynomial(rest, [1 / math.factorial(power) for power in range(1, 8)])
    return _as(rounded, torch.int32) - _as(x.like(_ROUNDER), torch.int32), series


def _power_of_two(exponent: Expr) -> Expr:
    return _as((exponent + 127) << 23, torch.float32)


def _exp(x: Expr) -> Expr:
    exponent, series = _reduced(clamp(x, -104, 89))
    half = exponent >> 1  # in two factors, the power overflows and underflows only where the result does
    return (1 + series) * _power_of_two(half) * _power_of_two(exponent - half)


def _bounded_expm1(x: Expr) -> Expr:
    """For x within ±80."""
    exponent, series = _reduced(x)
    power = _power_of_two(exponent)
    return power.apply("fmuladd", series, power - 1)


def _expm1(x: Expr) -> Expr:
    return where(abs(x) < 20, _bounded_expm1(x), _exp(x) - 1)


def _tanh(x: Expr) -> Expr:
    grown = _bounded_expm1(2 * clamp(x, -10, 10))
    return grown / (grown + 2)


def _erf(x: Expr) -> Expr:
    size = clamp(abs(x), max=4)
    return _bounded_expm1(-size * _polynomial(size, _ERF)).apply("copysign", x)


def _log(x: Expr) -> Expr:
    """x is 2**n * m with m near 1, and log(m) is 2 * atanh((m - 1) / (m + 1))."""
    is_denormal = x < 2.0**-126
    bits = _as(where(is_denormal, x * 2**23, x), torch.int32)
    exponent = (bits - _as(x.like(math.sqrt(0.5)), torch.int32)) >> 23
    mantissa = _as(bits - (exponent << 23), torch.float32)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / odd for odd in range(1, 11, 2)])
    whole = where(is_denormal, exponent - 23, exponent).to(x.dtype)
    value = whole.apply("fmuladd", _LN2_HIGH, whole.apply("fmuladd", _LN2_LOW, series))
    return where(x > 0, where(x < math.inf, value, x), where(x.equals(0), -math.inf, x.like(math.nan)))


def _log1p(x: Expr) -> Expr:
    """The quotient makes up for the rounding of the sum (Goldberg, 1991)."""
    rounded = 1 + x
    return where(rounded.equals(1) | x.equals(math.inf), x, _log(rounded) * (x / (rounded - 1)))


FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "erf": _erf,
    "log": _log,
    "log1p": _log1p,
}
