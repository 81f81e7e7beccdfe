"""Makes one real call of a step and records it, backward passes included.

Recording never interrupts the call. What cannot be captured is only noted, so the step's own `try` cannot hide it, and
a call that is refused still counts as the eager call: nothing in it has to happen twice.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ding.accel.cudnn import without_cudnn
from ding.accel.effects import Effects
from ding.accel.internals import OpInterceptor, declaring_writes
from ding.accel.snapshot import Snapshot
from ding.accel.trace import CaptureError, StepFunction, Trace
from ding.accel.tracing import TraceBuilder
from ding.accel.views import all_of
from ding.accel.watch import Watch, unwatched
from ding.core.errors import describe
from ding.core.types import Batch

# These lack the tag that says so. Linear algebra looks at its results, to raise for a singular matrix.
_READ_VALUES = "check_errors", "_pack_padded_sequence"

_active: ContextVar["_Recorder | None"] = ContextVar("recorder", default=None)


class Recording(NamedTuple):
    effects: Effects
    trace: Trace | None  # None if the call cannot be captured
    refusal: str  # and then why
    snapshot: Snapshot | None  # the Python state that the trace holds for. None for a step that is all our own code.


def record(function: StepFunction, batch: Batch, always_guarded: bool = False) -> Recording:
    """Call `function` once. Its effects stay, unless it raises or the caller undoes them."""
    inputs = {name: tensor.detach().clone(memory_format=torch.contiguous_format) for name, tensor in batch.items()}
    recorder = _Recorder(inputs)
    watch, token = Watch(function, recorder.refuse), _active.set(recorder)
    try:
        # A recorded convolution is free to use cuDNN again. On one thread, the watch sees a GPU's backward pass too.
        with torch.enable_grad(), without_cudnn(), torch.autograd.set_multithreading_enabled(False):  # noqa: SIM117
            with collector_paused(), _VisibleCalls(recorder.refuse), recorder:
                outputs = watch.call(dict(inputs))
    except BaseException:
        Effects(recorder.builder.changes(), {}).undo()
        raise
    finally:
        _active.reset(token)
    trace, snapshot = None, watch.conclude(always_guarded)
    if not recorder.refusal:
        with recorder.noting_refusals():
            trace = recorder.builder.trace(outputs)
    if recorder.refusal:  # it stands as the eager call, which would have changed the caller's own tensors
        for name, tensor in batch.items():
            if tensor.is_contiguous() and not torch.equal(tensor, inputs[name]):
                tensor.detach().copy_(inputs[name])
    return Recording(Effects(recorder.builder.changes(), outputs), trace, recorder.refusal, snapshot)


@contextmanager
def collector_paused() -> Iterator[None]:
    """The finalisers of unrelated objects would seem to be part of a step. And a full collection takes 0.1 s."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def is_recording() -> bool:
    return _active.get() is not None


def reason_for(error: Exception) -> str:
    return str(error) if isinstance(error, CaptureError) else describe(error)[:300]


class _Recorder(OpInterceptor):
    def __init__(self, inputs: Batch) -> None:
        super().__init__()
        self.builder = TraceBuilder(inputs)
        self.refusal = ""

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason

    @contextmanager
    def noting_refusals(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # an unusual tensor, a sparse one for example, may raise any kind
            self.refuse(reason_for(error))

    def intercept(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self.refusal:
            return op(*args, **kwargs)
        with unwatched():
            with self.noting_refusals():
                _require_replayable(op, args)
                call = self.builder.before(declaring_writes(op, args), args, kwargs)
            result = op(*args, **kwargs)
            if not self.refusal:
                with self.noting_refusals():
                    if len({tensor.device for tensor in all_of(Tensor, (args, result)) if tensor.ndim}) > 1:
                        raise CaptureError(f"it moves a tensor between devices ({op})")
                    self.builder.after(call, result)
            return result


def _require_replayable(op: Any, args: Any) -> None:
    if torch.is_inference_mode_enabled():  # ops then arrive whole, and without the tags that say what they do
        raise CaptureError("it uses torch.inference_mode; use torch.no_grad")
    if op.namespace == "c10d":
        raise CaptureError("it averages gradients across processes")
    if op.namespace != "aten":
        raise CaptureError(f"it runs an op that is not one of ATen's ({op})")
    on_values = torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags
    if op is torch.ops.aten.index.Tensor:  # only a mask decides the result's shape
        on_values = any(index.dtype in (torch.bool, torch.uint8) for index in all_of(Tensor, args[1]))
    if on_values or any(name in str(op) for name in _READ_VALUES):
        raise CaptureError(f"it depends on a tensor's values in Python or in a shape ({op})")
    if torch.Tag.nondeterministic_seeded in op.tags:
        raise CaptureError(f"it draws random numbers ({op}); noise must be an input")


class _VisibleCalls(TorchFunctionMode):
    """Makes every call on a tensor from Python, where the watch sees it, even one that C began, as `map` does.

    It also refuses the calls that neither the watch nor the recorder would see.
    """

    def __init__(self, refuse: Callable[[str], None]) -> None:
        super().__init__()
        self._refuse = refuse

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor):
            if all_of(Tensor, [value for value in (*args, *kwargs.values()) if isinstance(value, list | tuple)]):
                self._refuse("it depends on a tensor's values in Python (a tensor made from a list of tensors)")
        elif function in (torch.tensor_split, Tensor.tensor_split) and len(all_of(Tensor, [args, kwargs])) > 1:
            self._refuse("it depends on a tensor's values in a shape (tensor_split)")
        elif function == _SET_DATA:
            self._refuse("it assigns to a tensor's .data")
        return function(*args, **kwargs)


_SET_DATA = Tensor.data.__set__  # type: ignore[attr-defined]
