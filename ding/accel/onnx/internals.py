"""Every private API that exporting and ONNX Runtime need. tests/accel/test_internals.py pins each one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import onnxruntime
import torch

OPSET = 18


def bound_call(session: onnxruntime.InferenceSession, binding: onnxruntime.IOBinding) -> Callable[[], None]:
    """`session.run_with_iobinding(binding)` without its Python wrapper, which is 5 microseconds shorter."""
    return partial(session._sess.run_with_iobinding, binding._iobinding, onnxruntime.RunOptions())


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Torch's own definitions of its larger ops in terms of small ones, batch norm in training included."""
    from torch import _decomp  # slow to import, and not needed where the export is cached

    batch_norm = _decomp.get_decompositions([torch.ops.aten._native_batch_norm_legit_functional])
    return {**_decomp.core_aten_decompositions(), **batch_norm}


class Translator:
    """The last stage of torch's exporter, for a graph that is already traced.

    `torch.onnx.export` would trace it twice more, and list the ONNX functions anew, which takes most of its time.
    """

    def __init__(self, own_functions: Mapping[Any, Callable[..., Any]]) -> None:
        from torch import _decomp
        from torch.onnx._internal.exporter import _decomp as onnx_decomp
        from torch.onnx._internal.exporter._registration import ONNXRegistry

        self._registry = ONNXRegistry.from_torchlib(opset_version=OPSET)
        for op, function in own_functions.items():
            self._registry.register_op(op, function, is_complex=False)
        known = set(onnx_decomp.get_onnx_implemented_overloads(self._registry))
        self.decompositions = {op: form for op, form in _decomp.decomposition_table.items() if op not in known}

    def translate(self, module: torch.fx.GraphModule) -> Any:
        """From a graph of `make_fx`, with those decompositions, to an `onnx_ir.Model`."""
        import onnx_ir
        from torch.onnx._internal.exporter import _core, _fx_passes, _ir_passes

        if any(node.target._schema.is_mutable for node in module.graph.nodes if hasattr(node.target, "_schema")):
            raise NotImplementedError("a decomposition changes a tensor in place")
        _fx_passes.insert_type_promotion_nodes(module)
        model = onnx_ir.Model(onnx_ir.Graph([], [], nodes=[], name="step", opset_imports={"": OPSET}), ir_version=10)
        options: Any = {"owned_graphs": {}, "lower": "at_conversion", "registry": self._registry}
        _core._translate_fx_graph(module.graph, model, graph_like=model.graph, **options)
        _ir_passes.add_opset_imports(model)
        return model
