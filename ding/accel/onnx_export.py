"""Turns a trace into an ONNX model. Slow to import and to run, so its results are cached."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onnx_ir.passes import common as passes
from onnxscript import opset18, optimizer, rewriter
from onnxscript.rewriter.rules import common as rules
from torch import Tensor
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.proxy_tensor import make_fx

from ding.accel.trace import Trace

aten = torch.ops.aten


def export(trace: Trace) -> bytes:
    """A model from the trace's arguments to its outputs, followed by the new value of each written argument."""

    def pure(*arguments: Tensor) -> tuple[Tensor, ...]:
        copies = [tensor.clone() if index in trace.written else tensor for index, tensor in enumerate(arguments)]
        # Each output needs a value of its own: one that is an input, or another output, would never be written.
        outputs = trace.module(*copies)
        return *(output.clone() for output in outputs), *(copies[index] for index in trace.written)

    examples = tuple(tensor.clone() for tensor in trace.arguments)
    table = {op: form for op, form in (dict(core_aten_decompositions()) | _FAST_FORMS).items() if op not in _ONNX_FORMS}
    with quiet(), torch.no_grad():
        module = make_fx(torch.func.functionalize(pure), decomposition_table=table)(*examples)
        program = torch.onnx.export(
            module.eval(), examples, dynamo=True, custom_translation_table=_ONNX_FORMS, optimize=False, verbose=False
        )
    assert program is not None
    with quiet():
        _simplify(program.model)
    return program.model_proto.SerializeToString()


def _simplify(model: Any) -> None:
    """A node costs about a microsecond, whatever it does.

    Only rules that change no value are used: the exporter's full set drops the addition of a tiny constant.
    """
    shapes = [rules.reshape_reshape_rule, rules.no_op_expand_rule, rules.no_op_cast_rule]
    passes.InlinePass()(model)
    for _ in range(2):
        optimizer.fold_constants(model, onnx_shape_inference=True)
        rewriter.rewrite(model, [*shapes, *rules.expand_before_binary_op_rules.rules])


# Equivalents of ops that are slow in ONNX Runtime: comparisons, Where, Pow, and sums over the batch axis.


def _relu_backward(gradient: Any, value: Any, threshold: float) -> Any:
    return opset18.Mul(gradient, opset18.HardSigmoid(value, alpha=1e30, beta=-1e30 * threshold))  # a step function


def _power(value: Tensor, exponent: float) -> Any:
    return value * value if exponent == 2 else value.clone() if exponent == 1 else NotImplemented


def _sum(value: Tensor, dims: list[int] | None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Any:
    if value.ndim != 2 or dims != [0] or dtype is not None or value.dtype != torch.float32:
        return NotImplemented
    total = value.new_ones(1, len(value)) @ value
    return total if keepdim else total.view(-1)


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


_FAST_FORMS: dict[Any, Callable[..., Any]] = {
    aten.pow.Tensor_Scalar: _power,
    aten.sum.dim_IntList: _sum,
    aten.softplus_backward.default: _softplus_backward,
    aten.lerp.Scalar: _lerp,
    aten.lerp.Tensor: _lerp,
}
_ONNX_FORMS: dict[Any, Callable[..., Any]] = {
    aten.threshold_backward.default: _relu_backward,
    aten.mean.default: _mean,
    aten.softplus.default: _softplus,
}


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter talks of its own deprecations and of torchvision, which is no concern of our users."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
