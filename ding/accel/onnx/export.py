"""Turns a phase of a trace into an ONNX model. Slow to import and to run, so its results are cached."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import onnx_ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as rules
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from ding.accel.onnx.forms import IN_ONNX, IN_TORCH
from ding.accel.onnx.fusion import fuse_products
from ding.accel.onnx.internals import Translator, decompositions
from ding.accel.onnx.layout import lay_out
from ding.accel.trace import Phase


def export(phase: Phase) -> bytes:
    """A model from the arguments to the results and the written arguments' new values, in `lay_out`'s parts."""

    def pure(*arguments: Tensor) -> tuple[Tensor, ...]:
        copies = [tensor.clone() if index in phase.written else tensor for index, tensor in enumerate(arguments)]
        # Each output needs a value of its own: one that is an input, or another output, would never be written.
        outputs = phase.module(*copies)
        return *(output.clone() for output in outputs), *(copies[index] for index in phase.written)

    examples = tuple(tensor.clone() for tensor in phase.arguments)
    with quiet(), torch.no_grad():
        translated = _translated(torch.func.functionalize(pure), examples)
        _simplify(translated)
    model = onnx_ir.to_proto(translated)
    fuse_products(model)
    lay_out(model.graph)
    return onnx_ir.to_proto(passes.RemoveUnusedNodesPass()(onnx_ir.from_proto(model)).model).SerializeToString()


@cache
def _translator() -> Translator:
    return Translator(IN_ONNX)


def _translated(function: Callable[..., Any], examples: tuple[Tensor, ...]) -> Any:
    table: Any = {op: form for op, form in (decompositions() | IN_TORCH).items() if op not in IN_ONNX}
    try:
        translator = _translator()
        return translator.translate(make_fx(function, translator.decompositions | table, "fake")(*examples))
    except Exception:  # an unusual op, or another version of torch. The whole exporter knows more, and says why not.
        module = make_fx(function, table)(*examples).eval()
        options: Any = {"dynamo": True, "custom_translation_table": IN_ONNX, "optimize": False, "verbose": False}
        program = torch.onnx.export(module, examples, **options)
        assert program is not None
        return program.model


def _simplify(model: Any) -> None:
    """A node costs about a microsecond, whatever it does.

    Only rules that change no value are used: the exporter's full set drops the addition of a tiny constant.
    """
    shapes = [
        rules.reshape_reshape_rule,
        rules.no_op_expand_rule,
        rules.no_op_cast_rule,
        rules.transpose_transpose_rule,
        rules.no_op_transpose_rule,
    ]
    passes.InlinePass()(model)
    for _ in range(2):
        optimizer.fold_constants(model, onnx_shape_inference=True)
        rewriter.rewrite(model, [*shapes, *rules.expand_before_binary_op_rules.rules])
    passes.CommonSubexpressionEliminationPass()(model)
    passes.ShapeInferencePass()(model)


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
