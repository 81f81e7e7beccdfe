"""A pretend GPU, for machines that have none. All values are computed on the CPU, and some storages count as its own.

As a real one does, it refuses ops that mix devices, and NumPy views of its tensors. Inside a graph's capture it refuses
whatever makes the host wait, and computes nothing until the replay. It says nothing of kernels, streams, cuDNN or NCCL.
"""

import contextlib
import weakref
from functools import partial

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ding.accel.internals import written_by
from ding.accel.views import all_of

aten, DEVICE = torch.ops.aten, torch.device("cuda", 0)
ACROSS_DEVICES = {aten.copy_, aten.index, aten.index_put_, aten.set_}  # they take tensors of both kinds
tensors_in = partial(all_of, torch.Tensor)


class StandIn:
    def __init__(self):
        self.storages = weakref.WeakSet()
        self.making_there = []  # for each call from Python that is under way, where its new tensors belong
        self.capturing = None
        self.in_recorded_ops = False
        self.replays = 0
        self.reads = []  # each time that the host has waited for values, how many they were
        self.current_device = 0
        self.captured_on = []  # the current device, and the stream's, at each capture

    @contextlib.contextmanager
    def device(self, device):
        before, self.current_device = self.current_device, device.index or 0
        try:
            yield
        finally:
            self.current_device = before

    @contextlib.contextmanager
    def stream(self, _):
        """ding uses streams only to warm up and to capture the ops that it has recorded."""
        self.in_recorded_ops = True
        try:
            yield
        finally:
            self.in_recorded_ops = False

    def holds(self, tensor):
        with torch._C.DisableTorchFunction():
            return tensor.untyped_storage() in self.storages

    def take(self, tensor):
        with torch._C.DisableTorchFunction():
            self.storages.add(tensor.untyped_storage())
        return tensor

    def host_waits(self, cause):
        if self.capturing:
            raise RuntimeError(f"CUDA error: the host cannot wait for {cause} while a stream is capturing")

    def moved(self, tensor, there, dtype=None, copy=False):
        if there == self.holds(tensor):
            return tensor.to(dtype or tensor.dtype, copy=copy)
        self.host_waits("a copy between devices")
        self.reads += [] if there else [tensor.numel()]
        with self.making(there, forced=True):
            return tensor.to(dtype or tensor.dtype, copy=True)

    @contextlib.contextmanager
    def making(self, there, forced=False):
        self.making_there.append((there, forced))
        try:
            yield
        finally:
            self.making_there.pop()


def _names_gpu(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


class _Calls(TorchFunctionMode):
    """What Python asks of devices: where a tensor is, to move it, or to make one there."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        gpu, kwargs, name = self.gpu, dict(kwargs or {}), getattr(function, "__name__", "")
        is_there = any(map(gpu.holds, tensors_in((args, kwargs))))
        if name == "__get__":
            answers = {"device": DEVICE, "is_cuda": True, "is_cpu": False} if is_there else {}
            asked = getattr(function.__self__, "__name__", "")
            return answers[asked] if asked in answers else function(*args)
        if function is torch.device or name == "_parse_to":
            return function(*args, **kwargs)
        if is_there and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if is_there and name == "tolist":
            gpu.reads.append(args[0].numel())
        if name == "pin_memory":
            return args[0].clone()
        if name in ("cpu", "cuda"):
            return gpu.moved(args[0], name == "cuda")
        if name == "to":
            return self._to(*args, **kwargs)
        if kwargs.get("device") is not None and (is_there := _names_gpu(kwargs["device"])):
            kwargs["device"] = "cpu"
        if gpu.in_recorded_ops and isinstance(function, torch._ops.OpOverload):
            is_there = True  # the recorder saw `device="cpu"`, which the line above had put in
        if name in ("tensor", "as_tensor", "new_tensor"):  # these fill the tensor on the host first
            with gpu.making(False):
                return gpu.moved(function(*args, **kwargs), is_there)
        with gpu.making(is_there):
            result = function(*args, **kwargs)
        return gpu.take(result) if is_there and name == "__deepcopy__" else result

    def _to(self, tensor, *args, copy=False, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        model = args[0] if args and isinstance(args[0], torch.Tensor) else tensor if device is None else None
        return self.gpu.moved(tensor, _names_gpu(device) if model is None else self.gpu.holds(model), dtype, copy)


class _Kernels(TorchDispatchMode):
    """Checks the devices of each op, puts its results on the right one, and notes it in a graph that is capturing."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        gpu, kwargs = self.gpu, kwargs or {}
        with torch._C.DisableTorchFunction():
            given = tensors_in((args, kwargs))
            wanted, is_forced = gpu.making_there[-1] if gpu.making_there else (False, False)
            is_there = any(map(gpu.holds, given)) if given else wanted
            if is_there and any(tensor.ndim and not gpu.holds(tensor) for tensor in given):
                if op.overloadpacket not in ACROSS_DEVICES:
                    raise RuntimeError(f"Expected all tensors to be on the same device, but {op} has cuda:0 and cpu")
                gpu.host_waits(op)
            if is_there and {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags):
                gpu.host_waits(op)
                is_by_places = op.overloadpacket == aten.index and all(t.dtype != torch.bool for t in given[1:])
                gpu.reads += [] if is_by_places else [1]
            if gpu.capturing:
                gpu.capturing.before += [(tensor, tensor.clone()) for tensor in written_by(op, args, kwargs)]
            result, old = op(*args, **kwargs), {id(tensor.untyped_storage()) for tensor in given}
            new = [tensor if id(tensor.untyped_storage()) not in old else None for tensor in tensors_in([result])]
            for tensor in new:
                if tensor is not None and (wanted if is_forced else is_there):
                    gpu.take(tensor)
            if gpu.capturing:
                gpu.capturing.ops.append((op, args, kwargs, new))
            return result


class _Graph:
    def __init__(self, gpu):
        self.gpu, self.ops, self.before = gpu, [], []

    @contextlib.contextmanager
    def capture(self, stream=None):
        self.gpu.captured_on.append((self.gpu.current_device, stream and stream.device))
        self.gpu.capturing = self
        try:
            yield
        finally:
            self.gpu.capturing = None
            with _unobserved():
                for tensor, values in reversed(self.before):
                    tensor.copy_(values)

    def replay(self):
        self.gpu.replays += 1
        with _unobserved():
            for op, args, kwargs, outputs in self.ops:
                for output, values in zip(outputs, tensors_in([op(*args, **kwargs)]), strict=True):
                    if output is not None:
                        output.copy_(values)


@contextlib.contextmanager
def _unobserved():
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


class _Stream:
    def __init__(self, gpu):
        self.device = gpu.current_device

    def wait_stream(self, other):
        """Every op is done by the time that it returns."""


@contextlib.contextmanager
def stand_in_gpu():
    import torch._dynamo  # it inspects torch.cuda as it is imported

    gpu = StandIn()
    members = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "get_device_name": lambda *_: "stand-in",
        "is_bf16_supported": lambda **_: False,
        "is_current_stream_capturing": lambda: gpu.capturing is not None,
        "mem_get_info": lambda *_: (2**33, 2**33),
        "CUDAGraph": lambda: _Graph(gpu),
        "graph": _Graph.capture,
        "Stream": lambda: _Stream(gpu),
        "current_stream": lambda: _Stream(gpu),
        "device": gpu.device,
        "stream": gpu.stream,
    }
    with pytest.MonkeyPatch.context() as patch, _Calls(gpu), _Kernels(gpu):
        for name, member in members.items():
            patch.setattr(torch.cuda, name, member)
        patch.setattr("ding.accel.runners.free_cublas_workspaces", lambda: None)
        yield gpu
