"""Builds a trace from the ops of one call, as they run.

A tensor is noted as a view of its storage, so a write through one view shows in every other. What the step reaches from
outside (weights, moments, statistics) is bound by its memory, and so can never freeze into a constant.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ding.accel.internals import written_by
from ding.accel.trace import CaptureError, Op, Trace
from ding.accel.views import Buffer, View, all_of, nested
from ding.core.types import Batch

aten = torch.ops.aten


class TraceBuilder:
    """Tell it of each op by `before` and `after`. It raises `CaptureError` where a replay would differ."""

    def __init__(self, inputs: Batch) -> None:
        """Each input has a storage of its own."""
        self._ops: list[Op] = []
        self._buffers: dict[torch.UntypedStorage, Buffer] = {}  # which also keeps each storage from being reused
        self._inputs = {name: self._add(tensor, _whole(tensor)) for name, tensor in inputs.items()}
        self._shapes = {name: tensor.shape for name, tensor in inputs.items()}
        self._state: set[Buffer] = set()
        self._originals: dict[View, Tensor] = {}  # each stretch of the state, and its values when it was first seen
        self._written: set[View] = set()  # the stretches that ops have declared to change
        self._literals: list[Tensor] = []
        self._trainable: dict[View, int] = {}

    def before(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Op:
        if function is aten.lift_fresh.default:  # such as torch.tensor(1.0)
            return self._literal(args[0])
        written = [self._view(tensor) for tensor in written_by(function, args, kwargs)]
        for view in written:
            if view.buffer in self._inputs.values():
                raise CaptureError("it changes one of its inputs in place")
            if view.buffer.memory is not None:
                if torch.Tag.inplace_view in function.tags:
                    raise CaptureError(f"it changes the shape or the memory of a tensor that outlives it ({function})")
                self._written.add(_stretch(view))
        return Op(function, nested(self._view, Tensor, args), nested(self._view, Tensor, kwargs), [], written)

    def after(self, op: Op, result: Any) -> None:
        if op.results:  # a literal
            self._ops.append(op)
            return
        results = result if isinstance(result, list | tuple) else [result]
        for tensor in results:
            is_new = isinstance(tensor, Tensor) and tensor.untyped_storage() not in self._buffers
            op.results.append(_view_in(self._add(tensor), tensor) if is_new else None)
        if op.written:
            self._require_same_sizes(all_of(Tensor, result))
        computes = op.written and torch.Tag.inplace_view not in op.function.tags
        if computes or any(op.results) or result is None:
            self._ops.append(op)

    def trace(self, outputs: Batch) -> Trace:
        views = {name: self._view(tensor) for name, tensor in outputs.items()}
        self._require_declared_writes()
        read = {view.buffer for view in views.values()}.union(*(op.reads for op in self._ops))
        inputs = {
            name: buffer.memory.view(self._shapes[name])  # type: ignore[union-attr]
            for name, buffer in self._inputs.items()
            if buffer in read
        }
        addresses = [storage.data_ptr() for storage, buffer in self._buffers.items() if buffer in self._state]
        return Trace(self._ops, inputs, views, addresses, self._literals, sum(self._trainable.values()))

    def changes(self) -> dict[View, Tensor]:
        """The stretches of the state that the call changed, with the values that they had before it."""
        return {view: values for view, values in self._originals.items() if view in self._written}

    def _view(self, tensor: Tensor) -> View:
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.is_conj() or tensor.is_neg():
            raise CaptureError(f"it uses a subclass of Tensor, or a conjugated one ({type(tensor).__name__})")
        if (buffer := self._buffers.get(tensor.untyped_storage())) is None:
            self._state.add(buffer := self._add(tensor, _whole(tensor)))
        if buffer.dtype != tensor.dtype:
            raise CaptureError("it reads a tensor's memory as another dtype")
        view = _view_in(buffer, tensor)
        if buffer.memory is not None and buffer.number >= len(self._inputs):
            if (stretch := _stretch(view)) not in self._originals:
                self._originals[stretch] = stretch.on(buffer.memory).clone()
            if tensor.requires_grad and tensor.is_leaf:
                self._trainable[stretch] = view.numel
        return view

    def _add(self, tensor: Tensor, memory: Tensor | None = None) -> Buffer:
        buffer = self._buffers[tensor.untyped_storage()] = Buffer(
            tensor.dtype, _size(tensor), memory, len(self._buffers)
        )
        return buffer

    def _literal(self, tensor: Tensor) -> Op:
        """Each replay starts from a copy of its values."""
        self._literals.append(values := _whole(tensor).clone())
        source, copy = self._add(values, values), self._add(tensor)
        return Op(aten.clone.default, [_view_in(source, values)], {}, [_view_in(copy, values)], [])

    def _require_same_sizes(self, tensors: list[Tensor]) -> None:
        if any(self._buffers[tensor.untyped_storage()].size != _size(tensor) for tensor in tensors):
            raise CaptureError("it resizes a tensor")

    def _require_declared_writes(self) -> None:
        for view, values in self._originals.items():
            is_declared = view in self._written or any(map(view.may_overlap, self._written))
            if not is_declared and not _equal(view.on(view.buffer.memory), values):  # type: ignore[arg-type]
                raise CaptureError("it changes a tensor by other means than an op that declares it")
        fixed = self._state - {view.buffer for view in self._written}
        blocks = [(storage, buffer) for storage, buffer in self._buffers.items() if storage.nbytes()]
        for (one, ours), (other, theirs) in pairwise(sorted(blocks, key=lambda block: block[0].data_ptr())):
            if one.data_ptr() + one.nbytes() > other.data_ptr() and not {ours, theirs} <= fixed:
                raise CaptureError("it makes a tensor from another's memory, without an op")


def _size(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.itemsize


def _whole(tensor: Tensor) -> Tensor:
    return tensor.detach().as_strided((_size(tensor),), (1,), 0)


def _view_in(buffer: Buffer, tensor: Tensor) -> View:
    return View(buffer, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride())


def _stretch(view: View) -> View:
    """All the memory from its first element to its last."""
    return View(view.buffer, view.offset, (view.stop - view.offset,), (1,))


def _equal(one: Tensor, other: Tensor) -> bool:
    return torch.equal(one, other) or one.allclose(other, 0, 0, equal_nan=True)
