"""Rewrites an ONNX graph of fixed shapes so that it moves less data. No value changes.

ONNX Runtime broadcasts along the last axis, so a [128, 1] column times a number costs seven times what a vector does.
Torch's graphs are full of such axes, and of nodes that only add and drop them.
"""

import math
from collections import Counter

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper, numpy_helper

Shape = tuple[int, ...]

_RESHAPES = {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}
_REDUCTIONS = {"ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax"}
_ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Min", "Max", "Sqrt", "Reciprocal", "Exp", "Log", "Cast", "Clip"),
    *("Tanh", "Sigmoid", "Softplus", "Where", "And", "Or", "Not"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
}


def lay_out(graph: GraphProto) -> None:
    """Afterwards an output named `i+k`, of whatever shape, holds the values of the old output i from the k-th on."""
    layout = _Layout(graph)
    nested = any(attribute.HasField("g") for node in graph.node for attribute in node.attribute)
    for node in graph.node:
        (layout.keep if nested else layout.add)(node)  # a loop's body may read any value, by its old name and shape
    outputs = [part for index, output in enumerate(graph.output) for part in layout.outputs(index, output)]
    for node in layout.nodes:
        for names in (node.input, node.output):
            names[:] = [layout.renamed.get(name, name) for name in names]
    for field, values in (("node", layout.nodes), ("output", outputs), ("value_info", [])):
        graph.ClearField(field)
        getattr(graph, field).extend(values)


class _Layout:
    """Holds each value in the shape that it was computed in, and reshapes it only for a node that needs another."""

    def __init__(self, graph: GraphProto) -> None:
        self.nodes: list[NodeProto] = []
        self.renamed: dict[str, str] = {}  # the values that are outputs
        # Those that cannot be renamed as outputs. An output that no node makes is never written.
        self._fixed = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        self._fixed |= {node.output[0] for node in graph.node if node.op_type == "Constant"}
        self._declared = _known_shapes(graph)
        self._held = dict(self._declared)
        self._sources: dict[str, str] = {}  # of the values that are only another's, reshaped
        self._parts: dict[str, list[str]] = {}  # of those that are others', end to end
        self._readers: Counter[str] = Counter()

    def keep(self, node: NodeProto) -> None:
        self._fixed.update(node.output)
        self.nodes.append(node)

    def add(self, node: NodeProto) -> None:
        result, wanted = node.output[0], {name: self._declared[name] for name in node.input if name in self._declared}
        if wanted and result in self._declared and all(name in wanted for name in node.input if name):
            if _moves_nothing(node, wanted[node.input[0]], self._declared[result]):
                self._sources[result] = self._source(node.input[0])
                return
            if node.op_type in _ELEMENTWISE:
                wanted = {name: self._squeezed(name, self._declared[result]) for name in wanted}
                self._held[result] = np.broadcast_shapes(*wanted.values())
            elif node.op_type == "Concat" and len(self._declared[result]) == 1:
                self._parts[result] = list(node.input)
        self._readers.update(map(self._source, node.input))
        node.input[:] = [self._view(name, wanted[name]) if name in wanted else name for name in node.input]
        self.nodes.append(node)

    def outputs(self, index: int, output: ValueInfoProto) -> list[ValueInfoProto]:
        """Parts that are joined only to be output, as a gradient's are, are written straight to their places."""
        whole, start, outputs = self._source(output.name), 0, []
        parts = self._parts[whole] if whole in self._parts and not self._readers[whole] else [whole]
        for part in map(self._source, parts):
            name, shape = f"{index}+{start}", self._held[part]
            if not math.prod(shape):
                continue
            if part in self._fixed or part in self.renamed:
                self.nodes.append(helper.make_node("Identity", [part], [name]))
            else:
                self.renamed[part] = name
            outputs.append(helper.make_tensor_value_info(name, output.type.tensor_type.elem_type, shape))
            start += math.prod(shape)
        return outputs

    def _source(self, name: str) -> str:
        return self._sources.get(name, name)

    def _squeezed(self, name: str, result: Shape) -> Shape:
        """An operand's shape without the result's unit axes. Leading ones cost nothing, so it may keep those."""
        pairs = zip(reversed(self._declared[name]), reversed(result), strict=False)
        shape, held = tuple(size for size, full in pairs if full != 1)[::-1], self._held[self._source(name)]
        return held if self._declared[name] and _trimmed(held) == _trimmed(shape) else shape

    def _view(self, name: str, shape: Shape) -> str:
        source = self._source(name)
        if shape == self._held[source]:
            return source
        if (view := f"{source} as {shape}") not in self._held:
            self._held[view] = shape
            sizes = numpy_helper.from_array(np.array(shape, np.int64))
            self.nodes.append(helper.make_node("Constant", [], [f"sizes of {view}"], value=sizes))
            self.nodes.append(helper.make_node("Reshape", [source, f"sizes of {view}"], [view], allowzero=1))
        return view


def _known_shapes(graph: GraphProto) -> dict[str, Shape]:
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(axis.HasField("dim_value") for axis in tensor.shape.dim):
            shapes[value.name] = tuple(axis.dim_value for axis in tensor.shape.dim)
    return shapes


def _trimmed(shape: Shape) -> Shape:
    return _trimmed(shape[1:]) if shape[:1] == (1,) else shape


def _moves_nothing(node: NodeProto, before: Shape, after: Shape) -> bool:
    if node.op_type == "Transpose":
        return sum(size != 1 for size in before) <= 1
    return node.op_type in _RESHAPES or (node.op_type in _REDUCTIONS and math.prod(before) == math.prod(after))
