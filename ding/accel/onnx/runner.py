"""Runs a trace in ONNX Runtime, on memory that it shares with torch."""

import hashlib
import math
import os
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from ding.accel.cpu import keeping_cpu_settings
from ding.accel.runners import Runner
from ding.accel.trace import Trace
from ding.core.types import Batch, Columns
from ding.utils.files import atomic_write, user_path
from ding.utils.log import logger


class OnnxRunner(Runner):
    name = "onnx"

    def __init__(self, trace: Trace) -> None:
        self._trace = trace  # owns the memory that is bound below
        session = _open_session(trace)
        binding = session.io_binding()
        # New state lands in scratch space and is copied home, since a node may yet read the old state.
        state = [trace.arguments[index] for index in trace.written]
        results = self._results = [torch.empty(tensor.shape, dtype=tensor.dtype) for tensor in (*trace.results, *state)]
        for port, tensor in zip(session.get_inputs(), trace.arguments, strict=True):
            binding.bind_input(port.name, *_location(tensor))
        for port in session.get_outputs():
            index, start = map(int, port.name.split("+"))
            part = results[index].view(-1)[start : start + math.prod(port.shape)].view(port.shape)
            binding.bind_output(port.name, *_location(part))
        # Past its Python wrapper, and with options made once, a call is 5 microseconds shorter.
        self._run_graph = partial(session._sess.run_with_iobinding, binding._iobinding, onnxruntime.RunOptions())
        self._owners = session, binding

        # NumPy views of the same memory: a small copy costs a fifth of what it does in torch.
        arrays = [tensor.numpy() for tensor in results]
        self._inputs = {name: tensor.numpy() for name, tensor in trace.inputs.items()}
        self._outputs = dict(zip(trace.outputs, arrays, strict=False))
        self._moves = list(zip((tensor.numpy() for tensor in state), arrays[len(trace.results) :], strict=True))
        self._finishes = [partial(function, *results[operands]) for function, operands in trace.finishes]

    def run(self, batch: Batch) -> Batch:
        results = self.run_arrays({name: batch[name].numpy() for name in self._inputs})
        return {name: torch.from_numpy(array) for name, array in results.items()}

    def run_arrays(self, columns: Columns, device: torch.device | None = None) -> Columns:
        for name, array in self._inputs.items():
            array[...] = columns[name]
        self._execute()
        return {name: array.copy() for name, array in self._outputs.items()}

    def scan(self, batches: Batch) -> Batch:
        count = next(iter(batches.values())).shape[0]
        feeds = [(array, batches[name].numpy()) for name, array in self._inputs.items()]
        stacks = {name: np.empty((count, *array.shape), array.dtype) for name, array in self._outputs.items()}
        for index in range(count):
            for array, column in feeds:
                array[...] = column[index]
            self._execute()
            for name, array in self._outputs.items():
                stacks[name][index] = array
        return {name: torch.from_numpy(stack) for name, stack in stacks.items()}

    def _execute(self) -> None:
        self._run_graph()
        for state, new_state in self._moves:
            state[...] = new_state
        for finish in self._finishes:
            finish()


def _location(tensor: Tensor) -> tuple[str, int, np.dtype, list[int], int]:
    return "cpu", 0, tensor.numpy().dtype, list(tensor.shape), tensor.data_ptr()


def _open_session(trace: Trace) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # The export is already fused and in order. These settings keep it so, and let its scratch memory be packed tightly.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False
    with keeping_cpu_settings():  # a process's first session resets the handling of denormals
        return onnxruntime.InferenceSession(_cached_export(trace), options, providers=["CPUExecutionProvider"])


def _cached_export(trace: Trace) -> bytes:
    """A cache file is the SHA-256 of a model, then the model. One that is damaged is exported again."""
    path = _cache_folder() / f"{_cache_key(trace)}.bin"
    with suppress(OSError):
        content = path.read_bytes()
        if content[:32] == hashlib.sha256(content[32:]).digest():
            return content[32:]

    from ding.accel.onnx.export import export

    logger.info("Exporting a step to ONNX. This takes a few seconds, once; it is kept in %s.", path.parent)
    model = export(trace)
    with suppress(OSError), atomic_write(path) as file:  # a read-only home only costs time
        file.write(hashlib.sha256(model).digest() + model)
    return model


def _cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ding"
    return user_path(os.environ.get("DING_CACHE_DIR") or default)


def _cache_key(trace: Trace) -> str:
    """Python scalars are part of the graph's code, and tensors are arguments, so no value is left out."""
    facts = (
        trace.module.code,
        [(tensor.shape, tensor.dtype) for tensor in trace.arguments],
        trace.written,
        [torch.__version__, version("onnx"), version("onnxscript")],
        [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))],
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()
