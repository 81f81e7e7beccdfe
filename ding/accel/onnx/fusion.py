"""Makes each matrix product of an ONNX graph one node, with its transposes and its activation.

ONNX Runtime's optimiser would fuse most of them, but not a transpose that two products share, and it loses the step's
own order, in which values are read while they are still in the cache.
"""

from collections import Counter

from onnx import ModelProto, NodeProto, TensorProto, helper

_ACTIVATIONS = {"Relu", "Tanh", "Sigmoid"}
_DOMAIN = "com.microsoft"


def fuse_products(model: ModelProto) -> None:
    """Leaves behind nodes that nothing reads."""
    graph = model.graph
    types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    matrices = {
        name for name, kind in types.items() if kind.elem_type == TensorProto.FLOAT and len(kind.shape.dim) == 2
    }
    makers = {name: node for node in graph.node for name in node.output}
    readers = Counter([*(name for node in graph.node for name in node.input), *(value.name for value in graph.output)])
    for node in graph.node:
        if node.op_type in ("MatMul", "Gemm") and matrices.issuperset(node.input[:2]):
            node.op_type = "Gemm"
            for index, flag in enumerate(("transA", "transB")):
                while (maker := makers.get(node.input[index])) and _swaps_axes(maker):
                    node.input[index] = maker.input[0]
                    _flip(node, flag)
        elif node.op_type in _ACTIVATIONS and (name := node.input[0]) in matrices:
            product = makers.get(name)
            if product and product.op_type == "Gemm" and readers[name] == 1:
                node.attribute.extend([*product.attribute, helper.make_attribute("activation", node.op_type)])
                node.op_type, node.domain, node.input[:] = "FusedGemm", _DOMAIN, product.input
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))


def _swaps_axes(node: NodeProto) -> bool:
    return node.op_type == "Transpose" and all(perm.ints == [1, 0] for perm in node.attribute)


def _flip(node: NodeProto, flag: str) -> None:
    attribute = next((attribute for attribute in node.attribute if attribute.name == flag), None)
    if attribute is None:
        node.attribute.append(helper.make_attribute(flag, 1))
    else:
        attribute.i = 1 - attribute.i
