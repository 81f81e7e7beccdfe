"""Builds a trace from the ops of one call, as they run.

Every tensor that the step reaches from outside (weights, moments, statistics) becomes an argument of a graph, so none
can freeze into a constant. `make_fx` would freeze them, and costs over a second of imports even where the export is
cached.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn

from ding.accel.internals import map_tensors, tensors_in, written_by
from ding.accel.trace import CaptureError, Finish, Phase, Trace
from ding.core.types import Batch

aten = torch.ops.aten


class Call(NamedTuple):
    op: Any
    args: Any
    kwargs: dict[str, Any]


class _Draft:
    """A phase that is being recorded. Tensors are known by their id()."""

    def __init__(self) -> None:
        self.graph = fx.Graph()
        self.nodes: dict[int, fx.Node] = {}
        self.arguments: dict[int, Tensor] = {}  # a tensor of the call -> the memory that holds it in a replay
        self.written: dict[int, Tensor] = {}  # the tensors among those that the graph changes
        self.finishes: list[tuple[Callable[..., Any], list[fx.Node], Sequence[Tensor]]] = []
        self.finishes_change: list[Tensor] = []
        self.finishes_read: list[Tensor] = []

    def placeholder(self, tensor: Tensor, memory: Tensor) -> fx.Node:
        node = self.graph.placeholder(f"argument_{len(self.arguments)}")
        self.arguments[id(tensor)] = memory
        return node

    def phase(self, nodes: list[fx.Node], results: list[Tensor]) -> Phase:
        finishes = []
        for function, operand_nodes, operands in self.finishes:
            finishes.append(Finish(function, slice(len(nodes), len(nodes) + len(operands))))
            nodes, results = [*nodes, *operand_nodes], [*results, *operands]
        self.graph.output(tuple(nodes))
        return Phase(
            module=fx.GraphModule({}, self.graph),
            arguments=list(self.arguments.values()),
            written=[index for index, key in enumerate(self.arguments) if key in self.written],
            results=[tensor.detach() for tensor in results],
            finishes=finishes,
        )


class TraceBuilder:
    """Tell it of each op by `before` and `after`. It raises `CaptureError` where a replay would differ."""

    def __init__(self, inputs: Batch) -> None:
        self._inputs = inputs
        self._drafts = [_Draft()]
        self._state: dict[int, tuple[Tensor, Tensor]] = {}  # the memory of each outside tensor, and its first values
        self._changed: list[Tensor] = []
        self._literals: list[Tensor] = []
        self._trainable = 0
        # By id(). `_held` keeps each tensor alive, so that its id stays its own.
        self._held = {id(tensor): tensor for tensor in inputs.values()}
        self._memory = {id(tensor): tensor.clone() for tensor in inputs.values()}  # where a replay keeps an argument
        self._made_in: dict[int, _Draft] = {}
        self._views: dict[int, tuple[Tensor, Call, int | None]] = {}  # a view's base, and the call that took it
        self._temporary = {_storage(tensor) for tensor in inputs.values()}

    def before(self, call: Call) -> fx.Node:
        if call.op is aten.lift_fresh.default:  # such as torch.tensor(1.0)
            self._literals.append(literal := call.args[0].clone(memory_format=torch.contiguous_format))
            return self._drafts[-1].graph.call_function(aten.clone.default, (self._placeholder(literal, literal),))
        targets = [self._base(tensor) for tensor in written_by(*call)]
        self._make_current(tensors_in(call[1:]), targets)
        node, draft = self._emit(call), self._drafts[-1]
        for tensor in targets:
            if any(tensor is given for given in self._inputs.values()):
                raise CaptureError("it changes one of its inputs in place")
            if id(tensor) in self._state and torch.Tag.inplace_view in call.op.tags:
                raise CaptureError(f"it changes the shape or the memory of a tensor that outlives it ({call.op})")
            if id(tensor) in draft.arguments:
                draft.written[id(tensor)] = tensor
                self._changed.append(tensor)
        return node

    def after(self, call: Call, node: fx.Node, result: Any) -> None:
        draft = self._drafts[-1]
        bases = {_storage(tensor): tensor for tensor in tensors_in(call[1:]) if tensor.numel()}
        for index, tensor in enumerate(result) if isinstance(result, list | tuple) else [(None, result)]:
            if not isinstance(tensor, Tensor):
                continue
            draft.nodes[id(tensor)] = self._part(node, index)
            if id(tensor) in self._held:  # changed in place
                continue
            self._held[id(tensor)] = tensor
            if _storage(tensor) in bases and call.op is not aten.lift_fresh.default:
                self._views[id(tensor)] = self._base(bases[_storage(tensor)]), call, index
            else:
                self._made_in[id(tensor)] = draft
                self._temporary.add(_storage(tensor))

    def finish(
        self, function: Callable[..., Any], operands: Sequence[Tensor], changes: list[Tensor], reads: Sequence[Tensor]
    ) -> None:
        self._make_current(operands)
        draft = self._drafts[-1]
        draft.finishes.append((function, [self._node(tensor) for tensor in operands], operands))
        draft.finishes_change += changes
        draft.finishes_read += reads
        self._changed += changes
        for tensor in changes:
            self._remember(tensor)

    def trace(self, outputs: Batch) -> Trace:
        results = list(outputs.values())
        self._make_current(results)
        nodes = [self._node(tensor) for tensor in results]
        for tensor, original in self._state.values():
            if not _overlaps(tensor, self._changed) and not tensor.allclose(original, 0, 0, equal_nan=True):
                raise CaptureError("it changes a tensor by other means than an op that declares it")
        *earlier, last = self._drafts
        read = {key for draft in self._drafts for key in draft.arguments}
        return Trace(
            phases=[*(draft.phase([], []) for draft in earlier), last.phase(nodes, results)],
            inputs={name: self._memory[id(tensor)] for name, tensor in self._inputs.items() if id(tensor) in read},
            outputs=tuple(outputs),
            state=[tensor for tensor, _ in self._state.values()],
            literals=self._literals,
            trainable=self._trainable,
        )

    def undo(self) -> None:
        """Give every outside tensor the values that it had before the call."""
        for tensor, original in reversed(self._state.values()):
            tensor.copy_(original)

    def _make_current(self, operands: Iterable[Tensor], targets: Iterable[Tensor] = ()) -> None:
        """Start a new phase if this one would show an op stale values, or let it spoil those of a finish.

        Finishes run after the graph. And a weight and its flat buffer are separate arguments, so in an export a write
        to one reaches the other only after the graph.
        """
        draft = self._drafts[-1]
        stale = any(
            _overlaps(base, [*draft.finishes_change, *(other for other in draft.written.values() if other is not base)])
            for base in map(self._base, operands)
            if id(base) not in self._made_in
        )
        if stale or any(_overlaps(tensor, draft.finishes_read) for tensor in targets):
            self._drafts.append(_Draft())

    def _node(self, tensor: Tensor) -> fx.Node:
        """The node that holds `tensor` in the current phase."""
        key, nodes = id(tensor), self._drafts[-1].nodes
        if key in nodes:
            return nodes[key]
        if key in self._views:  # of an earlier phase. Taken again, it shows what its base holds now.
            _, call, index = self._views[key]
            nodes[key] = self._part(self._emit(call), index)
            return nodes[key]
        if key not in self._memory:
            self._memory[key] = self._carry(tensor) if key in self._made_in else self._adopt(tensor)
        nodes[key] = self._placeholder(tensor, self._memory[key])
        return nodes[key]

    def _carry(self, tensor: Tensor) -> Tensor:
        """A buffer that the earlier phase which made `tensor` ends by writing it to."""
        draft, buffer = self._made_in[id(tensor)], tensor.detach().clone(memory_format=torch.contiguous_format)
        draft.graph.call_function(aten.copy_.default, (draft.placeholder(buffer, buffer), draft.nodes[id(tensor)]))
        draft.written[id(buffer)] = buffer
        return buffer

    def _adopt(self, tensor: Tensor) -> Tensor:
        """The live memory of a tensor that no recorded op made."""
        if type(tensor) not in (Tensor, nn.Parameter):
            raise CaptureError(f"it uses a subclass of Tensor ({type(tensor).__name__})")
        if not tensor.is_contiguous():
            raise CaptureError("it reads state that is not contiguous")
        if tensor.numel() and _storage(tensor) in self._temporary:
            raise CaptureError("it makes a tensor from another's memory, without an op")
        self._trainable += tensor.numel() * tensor.requires_grad
        return self._remember(tensor)

    def _remember(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._state:
            self._held[id(tensor)] = tensor
            self._state[id(tensor)] = tensor.detach(), tensor.detach().clone()
        return self._state[id(tensor)][0]

    def _base(self, tensor: Tensor) -> Tensor:
        return self._views[id(tensor)][0] if id(tensor) in self._views else tensor

    def _placeholder(self, tensor: Tensor, memory: Tensor) -> fx.Node:
        return self._drafts[-1].placeholder(tensor, memory)

    def _emit(self, call: Call) -> fx.Node:
        return self._drafts[-1].graph.call_function(call.op, *map_tensors(self._node, (call.args, call.kwargs)))

    def _part(self, node: fx.Node, index: int | None) -> fx.Node:
        return node if index is None else self._drafts[-1].graph.call_function(operator.getitem, (node, index))


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _overlaps(one: Tensor, others: Iterable[Tensor]) -> bool:
    start, stop = one.data_ptr(), one.data_ptr() + one.nbytes
    return any(start < other.data_ptr() + other.nbytes and other.data_ptr() < stop for other in others)
