"""What a recorded call did to tensors: to take back, to make again, and to hold an executor's first call against."""

import torch
from torch import Tensor

from ding.accel.trace import Trace
from ding.accel.views import View, all_of
from ding.core.types import Batch

# Errors as shares of an output, or of the change to some state. They look for an op that is computed wrongly, and
# rounding must not trip them: at a ReLU's corner it changes a slope, and Adam makes a whole step of a tiny gradient.
_OUTPUTS, _STATE, _STEPPED = 0.01, 0.05, 0.5


class Effects:
    """Made just after the call. `before` has the stretches of the state that it changed, with their earlier values."""

    def __init__(self, before: dict[View, Tensor], outputs: Batch) -> None:
        self.outputs = {name: tensor.detach().clone() for name, tensor in outputs.items()}
        self._changes = [(view, _live(view), values, _live(view).clone()) for view, values in before.items()]

    def undo(self) -> None:
        for _, memory, before, _ in reversed(self._changes):
            memory.copy_(before)

    def redo(self) -> None:
        for _, memory, _, after in self._changes:
            memory.copy_(after)

    def match(self, outputs: Batch, trace: Trace) -> bool:
        """Whether a replay, made after `undo`, gave these outputs and left the same state, to rounding."""
        stepped = _stepped_by_adam(trace)
        return all(
            _is_close(outputs[name], tensor, 0, _OUTPUTS, 1e-4) for name, tensor in self.outputs.items()
        ) and all(
            _is_close(memory, after, before, _STEPPED if view.buffer in stepped else _STATE, 1e-8)
            for view, memory, before, after in self._changes
        )


def _live(view: View) -> Tensor:
    assert view.buffer.memory is not None
    return view.on(view.buffer.memory)


def _stepped_by_adam(trace: Trace) -> set[object]:
    """The buffers of its weights, and of those that follow them."""
    found: set[object] = set()
    for op in trace.ops:
        if op.function.overloadpacket is torch.ops.aten._fused_adam_:
            found.update(view.buffer for view in op.args[0])
        elif op.written and any(view.buffer in found for view in all_of(View, op.args)):
            found.update(view.buffer for view in op.written)
    return found


def _is_close(found: Tensor, expected: Tensor, origin: Tensor | int, share: float, least: float) -> bool:
    if torch.equal(found, expected):
        return True
    found, expected = found.float(), expected.float()
    is_finite = expected.isfinite()
    if not bool((is_finite | (found == expected) | (found.isnan() & expected.isnan())).all()):
        return False
    error, change, size = (
        values.abs().where(is_finite, 0).sum().item() for values in (found - expected, expected - origin, expected)
    )
    return error <= share * change + 1e-6 * size + least * expected.numel()
