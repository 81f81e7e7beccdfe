"""Products of matrices, layer normalisation, and Adam's step."""

import math
from typing import Any

import torch

from ding.accel.native.expressions import Expr, load, sqrt, total
from ding.accel.native.ops.pointwise import lerp, scaled
from ding.accel.native.ops.reductions import mean_of
from ding.accel.native.products import contract
from ding.accel.native.program import Program, require, rule
from ding.accel.views import View


@rule("addmm baddbmm")
def add_product(
    program: Program, out: View, start: View | None, left: View, right: View, beta: float = 1, alpha: float = 1
) -> None:
    """With a `beta` of 0, the start is not read."""

    def then(product: Expr) -> Expr:
        if start is None or beta == 0:
            return scaled(product, alpha)
        return scaled(product, alpha) + scaled(load(start.unsqueeze(-1)), beta)

    columns = right.permute(*range(right.ndim - 2), None, -1, -2)
    contract(program, out.unsqueeze(-1), left.unsqueeze(-2), columns, then)


@rule("mm bmm")
def _product(program: Program, out: View, left: View, right: View) -> None:
    add_product(program, out, None, left, right)


@rule("mv dot")
def _product_with_a_vector(program: Program, out: View, left: View, right: View) -> None:
    contract(program, out.unsqueeze(-1), left, right.expand(left.shape))


@rule("native_layer_norm")
def _layer_norm(
    program: Program, results: list[View], x: View, shape: list[int], weight: Any, bias: Any, eps: float
) -> None:
    (out, mean, inverse), count = results, math.prod(shape)
    program.store(mean, mean_of(x, range(-len(shape), 0)))
    deviation = load(x) - load(mean)
    program.store(inverse, 1 / sqrt(total(deviation * deviation) / count + eps))
    value = deviation * load(inverse) if weight is None else deviation * load(inverse) * load(weight)
    program.store(out, value if bias is None else value + load(bias))


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    program: Program,
    results: list[View | None],
    grad: View,
    x: View,
    shape: list[int],
    mean: View,
    inverse: View,
    weight: View | None,
    bias: View | None,
    wanted: list[bool],
) -> None:
    (to_x, to_weight, to_bias), count = results, math.prod(shape)
    standard = (load(x) - load(mean)) * load(inverse)
    if to_x is not None:
        weighted = load(grad) if weight is None else load(grad) * load(weight)
        level, slope = (
            program.temporary(total(value) / count, mean.shape) for value in (weighted, weighted * standard)
        )
        program.store(to_x, (weighted - level - standard * slope) * load(inverse))
    if to_weight is not None:
        program.store(to_weight, total(load(grad) * standard))
    if to_bias is not None:
        program.store(to_bias, total(load(grad)))


@rule("_fused_adam.tensor_lr")
def _adam(
    program: Program,
    _none: object,
    *lists: list[View],
    lr: View,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> None:
    require(not amsgrad, not maximize)
    for weights, gradient, mean, squares, steps in zip(*lists[:4], lists[5], strict=True):
        count = load(steps).to(torch.float64)
        first, second = (1 - count.like(beta).apply("pow", count) for beta in (beta1, beta2))
        rate, root = (View.new((), weights.dtype) for _ in range(2))
        program.store(rate, load(lr).to(torch.float64) / first, root, 1 / sqrt(second))
        slope = load(gradient) + load(weights) * weight_decay if weight_decay else load(gradient)
        new_mean, new_squares = lerp(load(mean), slope, 1 - beta1), load(squares) * beta2 + (1 - beta2) * slope * slope
        step = load(rate) * new_mean / (sqrt(new_squares) * load(root) + eps)
        program.store(weights, load(weights) - step, mean, new_mean, squares, new_squares)
