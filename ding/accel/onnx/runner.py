"""Runs a trace in ONNX Runtime, on memory that it shares with torch."""

import hashlib
import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from ding.accel.cpu import keeping_cpu_settings
from ding.accel.onnx.internals import bound_call
from ding.accel.runners import Runner
from ding.accel.trace import Phase, Trace
from ding.core.types import Batch, Columns
from ding.utils.files import atomic_write, user_path
from ding.utils.log import logger


class OnnxRunner(Runner):
    name = "onnx"

    def __init__(self, trace: Trace) -> None:
        self._phases = [_BoundPhase(phase) for phase in trace.phases]
        self._calls = [call for phase in self._phases for call in phase.calls]
        # NumPy views of the same memory: a small copy costs a fifth of what it does in torch.
        self._inputs = {name: tensor.numpy() for name, tensor in trace.inputs.items()}
        self._outputs = dict(zip(trace.outputs, (tensor.numpy() for tensor in self._phases[-1].results), strict=False))

    def run(self, batch: Batch) -> Batch:
        results = self.run_arrays({name: batch[name].numpy() for name in self._inputs})
        return {name: torch.from_numpy(array) for name, array in results.items()}

    def run_arrays(self, columns: Columns, device: torch.device | None = None) -> Columns:
        for name, array in self._inputs.items():
            array[...] = columns[name]
        for call in self._calls:
            call()
        return {name: array.copy() for name, array in self._outputs.items()}

    def scan(self, batches: Batch) -> Batch:
        count = next(iter(batches.values())).shape[0]
        feeds = [(array, batches[name].numpy()) for name, array in self._inputs.items()]
        stacks = [(np.empty((count, *array.shape), array.dtype), array) for array in self._outputs.values()]
        for index in range(count):
            for array, column in feeds:
                array[...] = column[index]
            for call in self._calls:
                call()
            for stack, array in stacks:
                stack[index] = array
        return {name: torch.from_numpy(stack) for name, (stack, _) in zip(self._outputs, stacks, strict=True)}

    def agrees_with_trace(self, batch: Batch) -> bool:
        for name, array in self._inputs.items():
            array[...] = batch[name].numpy()
        return all(phase.agrees_with_torch() for phase in self._phases)


class _BoundPhase:
    """One phase's session, bound to its memory. `calls`, in order, run the phase."""

    def __init__(self, phase: Phase) -> None:
        self._phase = phase  # owns the memory that is bound below
        # New state lands in scratch space and is copied home, since a node may yet read the old state.
        state = [phase.arguments[index] for index in phase.written]
        self.results = [torch.empty(tensor.shape, dtype=tensor.dtype) for tensor in (*phase.results, *state)]
        self._graph = [self._bind()] if self.results else []  # a phase may be only its finishes
        new_state = self.results[len(phase.results) :]
        moves = [partial(old.numpy().__setitem__, ..., new.numpy()) for old, new in zip(state, new_state, strict=True)]
        finishes = [partial(function, *self.results[operands]) for function, operands in phase.finishes]
        self.calls: list[Callable[[], Any]] = [*self._graph, *moves, *finishes]

    def agrees_with_torch(self) -> bool:
        """Gradients are compared, and not the weights that they lead to: Adam magnifies rounding in a tiny gradient."""
        copies = [tensor.clone() for tensor in self._phase.arguments]
        expected = [*self._phase.module(*copies), *(copies[index] for index in self._phase.written)]
        for run in self._graph:
            run()
        return all(map(_close, self.results, expected))

    def _bind(self) -> Callable[[], None]:
        session = _open_session(self._phase)
        binding = session.io_binding()
        for port, tensor in zip(session.get_inputs(), self._phase.arguments, strict=True):
            binding.bind_input(port.name, *_location(tensor))
        for port in session.get_outputs():
            index, start = map(int, port.name.split("+"))
            part = self.results[index].view(-1)[start : start + math.prod(port.shape)].view(port.shape)
            binding.bind_output(port.name, *_location(part))
        self._owners = session, binding
        return bound_call(session, binding)


def _close(found: Tensor, expected: Tensor) -> bool:
    """Loosely: this looks for an op that was exported wrongly, and rounding at a ReLU's corner must not trip it."""
    found, expected = (tensor.double().nan_to_num(0, 1e30, -1e30) for tensor in (found, expected))
    return bool((found - expected).norm() <= 0.02 * expected.norm() + 1e-4)


def _location(tensor: Tensor) -> tuple[str, int, np.dtype, list[int], int]:
    return "cpu", 0, tensor.numpy().dtype, list(tensor.shape), tensor.data_ptr()


def _open_session(phase: Phase) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # The export is already fused and in order. These settings keep it so, and let its scratch memory be packed tightly.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False
    with keeping_cpu_settings():  # a process's first session resets the handling of denormals
        return onnxruntime.InferenceSession(_cached_export(phase), options, providers=["CPUExecutionProvider"])


def _cached_export(phase: Phase) -> bytes:
    """A cache file is the SHA-256 of a model, then the model. One that is damaged is exported again."""
    path = _cache_folder() / f"{_cache_key(phase)}.bin"
    with suppress(OSError):
        content = path.read_bytes()
        if content[:32] == hashlib.sha256(content[32:]).digest():
            return content[32:]

    from ding.accel.onnx.export import export

    _announce_exports(path.parent)
    model = export(phase)
    with suppress(OSError), atomic_write(path) as file:  # a read-only home only costs time
        file.write(hashlib.sha256(model).digest() + model)
    return model


@cache
def _announce_exports(folder: Path) -> None:
    logger.info("Exporting the networks to ONNX. This takes a few seconds, and later runs find them in %s.", folder)


def _cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ding"
    return user_path(os.environ.get("DING_CACHE_DIR") or default)


def _cache_key(phase: Phase) -> str:
    facts = (
        phase.layout,
        [torch.__version__, version("onnx"), version("onnxscript")],
        [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))],
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()
