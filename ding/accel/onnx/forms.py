"""Equivalents of ops that are slow in ONNX Runtime: comparisons, Where, Pow, sums over a batch, and thin products.

A form that is written in torch may return NotImplemented, to leave an op as it is.
"""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset18
from torch import Tensor

aten = torch.ops.aten


def _relu_backward(gradient: Any, value: Any, threshold: float) -> Any:
    return opset18.Mul(gradient, opset18.HardSigmoid(value, alpha=1e30, beta=-1e30 * threshold))  # a step function


def _power(value: Tensor, exponent: float) -> Any:
    return value * value if exponent == 2 else value.clone() if exponent == 1 else NotImplemented


def _sum(value: Tensor, dims: list[int] | None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Any:
    if value.ndim != 2 or dims != [0] or dtype is not None or value.dtype != torch.float32:
        return NotImplemented
    total = value.new_ones(1, len(value)) @ value
    return total if keepdim else total.view(-1)


def _is_faster_transposed(left: Tensor, right: Tensor) -> bool:
    """ONNX Runtime computes 16 columns of a product at once, however few there are."""
    columns = right.shape[1]
    return columns < len(left) and (columns == 1 or (columns < 8 and not left.is_contiguous()))


def _product(left: Tensor, right: Tensor) -> Any:
    return (right.t() @ left.t()).t().contiguous() if _is_faster_transposed(left, right) else NotImplemented


def _affine(bias: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Any:
    if bias.shape != (1,) or not _is_faster_transposed(left, right):
        return NotImplemented
    return torch.addmm(bias, right.t(), left.t(), **factors).t().contiguous()


def _clamp(value: Any, min: Any = None, max: Any = None) -> Any:
    return opset18.Clip(value, *(None if bound is None else opset18.CastLike(bound, value) for bound in (min, max)))


def _mean(value: Any, dtype: Any = None) -> Any:
    return opset18.ReduceMean(value, keepdims=0)


def _softplus(value: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Any:
    if beta == 1:
        return opset18.Softplus(value)
    scale = opset18.CastLike(beta, value)
    return opset18.Div(opset18.Softplus(opset18.Mul(value, scale)), scale)


def _softplus_backward(gradient: Tensor, value: Tensor, beta: float, threshold: float) -> Tensor:
    return gradient * (value if beta == 1 else beta * value).sigmoid()


def _lerp(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    return start * (1 - weight) + end * weight


def _squeeze(value: Tensor, dim: int) -> Any:
    """One that removes nothing does not export."""
    return value.view(value.shape) if value.ndim and value.shape[dim] != 1 else NotImplemented


IN_TORCH: dict[Any, Callable[..., Any]] = {
    aten.squeeze.dim: _squeeze,
    aten.pow.Tensor_Scalar: _power,
    aten.sum.dim_IntList: _sum,
    aten.mm.default: _product,
    aten.addmm.default: _affine,
    aten.softplus_backward.default: _softplus_backward,
    aten.lerp.Scalar: _lerp,
    aten.lerp.Tensor: _lerp,
}
IN_ONNX: dict[Any, Callable[..., Any]] = {
    aten.threshold_backward.default: _relu_backward,
    aten.clamp.default: _clamp,
    aten.mean.default: _mean,
    aten.softplus.default: _softplus,
}
