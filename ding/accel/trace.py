"""Records one call of a step as a graph of ATen ops, its backward passes included.

Every tensor that the step reaches from outside (weights, moments, statistics) becomes an argument of the graph, so
none can freeze into a constant. `make_fx` would freeze them, and costs over a second of imports even where the export
is cached.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map_only

from ding.accel.cudnn import without_cudnn
from ding.core.types import Batch

StepFunction = Callable[[Batch], Batch]
aten = torch.ops.aten


class CaptureError(Exception):
    """The step cannot run on this executor."""


def finish(function: Callable[..., Any], changed: Sequence[Tensor], *results: Tensor) -> None:
    """Call `function(*results)`, which changes the tensors `changed` in place. The step must not read them again.

    An executor runs it after the step's graph, and in torch: a fused kernel there beats a dozen exported passes.
    """
    if isinstance(recorder := _get_current_dispatch_mode(), _Recorder):
        recorder.finishes.append((function, results))
        recorder.closed += changed
    elif not changed[0].is_meta:  # which has no values to change, and no such kernels
        function(*results)


class Finish(NamedTuple):
    function: Callable[..., Any]
    results: slice  # of the graph's


@dataclass(frozen=True)
class Trace:
    """`module(*arguments)`, and then `finishes`, do what the step did. Its results start with the step's outputs."""

    module: fx.GraphModule
    arguments: list[Tensor]  # private copies of the inputs that the step read, and the live state
    inputs: Batch  # those copies, by name: fill them before a call
    written: list[int]  # which arguments the step changes in place
    outputs: tuple[str, ...]
    results: list[Tensor]  # of the recorded call
    finishes: list[Finish]
    trainable: int  # how many trainable weights the step reads


def record(function: StepFunction, example: Batch) -> Trace:
    """Call `function` once and record it. Its state is left as it was."""
    inputs = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in example.items()}
    recorder = _Recorder()
    try:
        # A recorded convolution is free to use cuDNN again.
        with _NoEscapes(), recorder, torch.enable_grad(), without_cudnn():
            outputs = function(inputs)
        results, finishes = list(outputs.values()), []
        for finisher, operands in recorder.finishes:
            finishes.append(Finish(finisher, slice(len(results), len(results) + len(operands))))
            results += operands
        recorder.graph.output(tuple(map(recorder.node, results)))
        recorder.require_declared_writes()
    finally:
        recorder.undo()
    arguments = recorder.arguments
    return Trace(
        module=fx.GraphModule({}, recorder.graph),
        arguments=[tensor.detach() for tensor in arguments],
        inputs={name: tensor for name, tensor in inputs.items() if any(tensor is other for other in arguments)},
        written=sorted(recorder.written),
        outputs=tuple(outputs),
        results=[tensor.detach() for tensor in results],
        finishes=finishes,
        trainable=sum(tensor.numel() for tensor in arguments if tensor.requires_grad),
    )


class _NoEscapes(TorchFunctionMode):
    """Refuses the calls that hand a tensor's values to Python without an op that the recorder would see."""

    ESCAPES = (Tensor.numpy, Tensor.__array__, Tensor.tolist, Tensor.equal, torch.equal)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in self.ESCAPES:
            raise CaptureError(f"it depends on a tensor's values in Python ({function.__name__})")
        return function(*args, **kwargs or {})


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self.arguments: list[Tensor] = []
        self.written: set[int] = set()
        self.finishes: list[tuple[Callable[..., Any], Sequence[Tensor]]] = []
        self.closed: list[Tensor] = []  # what those change
        self._originals: list[Tensor] = []
        self._nodes: dict[int, tuple[fx.Node, Tensor]] = {}  # by id(); holding the tensor keeps its id its own
        self._views: dict[int, int] = {}  # id() -> the argument whose memory the tensor is

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports all of torch._dynamo

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is aten._local_scalar_dense.default or torch.Tag.dynamic_output_shape in op.tags:
            raise CaptureError(f"it depends on a tensor's values in Python or in a shape ({op})")
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise CaptureError(f"it draws random numbers ({op}); noise must be an input")
        if op.namespace == "c10d":
            raise CaptureError("it averages gradients across processes")
        if op is aten.lift_fresh.default:  # a literal, such as torch.tensor(1.0)
            op = aten.clone.default

        operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        node = self.graph.call_function(op, *tree_map_only(Tensor, self.node, (args, kwargs)))
        for tensor in operands:
            self._require_fresh(tensor)
        for position, parameter in enumerate(op._schema.arguments):
            if parameter.alias_info is not None and parameter.alias_info.is_write:
                targets = tree_leaves(args[position] if position < len(args) else kwargs.get(parameter.name))
                self.written.update(self._views[id(tensor)] for tensor in targets if id(tensor) in self._views)

        result = op(*args, **kwargs)
        if isinstance(result, Tensor):
            self._bind(result, node, operands)
        elif isinstance(result, list | tuple):
            for index, part in enumerate(result):
                if isinstance(part, Tensor):
                    self._bind(part, self.graph.call_function(operator.getitem, (node, index)), operands)
        return result

    def node(self, tensor: Tensor) -> fx.Node:
        """The node that holds `tensor`. One that no recorded op made is a new argument."""
        if id(tensor) not in self._nodes:
            if not tensor.is_contiguous():
                raise CaptureError("it reads state that is not contiguous")
            self._views[id(tensor)] = len(self.arguments)
            self._nodes[id(tensor)] = self.graph.placeholder(f"argument_{len(self.arguments)}"), tensor
            self.arguments.append(tensor)
            self._originals.append(tensor.detach().clone())
        return self._nodes[id(tensor)][0]

    def _bind(self, tensor: Tensor, node: fx.Node, operands: list[Tensor]) -> None:
        self._nodes[id(tensor)] = node, tensor
        for operand in operands:
            if id(operand) in self._views and _storage(operand) == _storage(tensor):
                self._views[id(tensor)] = self._views[id(operand)]

    def _require_fresh(self, tensor: Tensor) -> None:
        """A weight and its flat buffer are separate arguments: in an export, a write to one is lost on the other."""
        index = self._views.get(id(tensor))
        if index is not None and self._overlaps(index, self.written - {index}, *self.closed):
            raise CaptureError("it reads a weight after its optimiser has stepped")

    def _overlaps(self, index: int, others: set[int], *tensors: Tensor) -> bool:
        one = self.arguments[index]
        return any(
            one.data_ptr() < other.data_ptr() + other.nbytes and other.data_ptr() < one.data_ptr() + one.nbytes
            for other in (*map(self.arguments.__getitem__, others), *tensors)
        )

    def require_declared_writes(self) -> None:
        """Batch norm, for one, moves its statistics without saying so."""
        for index, (tensor, original) in enumerate(zip(self.arguments, self._originals, strict=True)):
            if not self._overlaps(index, self.written) and not tensor.allclose(original, 0, 0, equal_nan=True):
                raise CaptureError("one of its ops changes state that it does not declare")

    def undo(self) -> None:
        for tensor, original in reversed(list(zip(self.arguments, self._originals, strict=True))):
            tensor.detach().copy_(original)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
