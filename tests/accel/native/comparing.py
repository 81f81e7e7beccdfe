"""Compiles a function of tensors, and holds it against torch on values that the recording never saw."""

import math

import pytest
import torch

from ding.accel.native.machine import Machine
from ding.accel.native.runner import NativeRunner
from ding.accel.recorder import record
from ding.accel.trace import Op
from ding.accel.watch import unwatched

HOST = Machine.host()
SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 100.0, -100.0])


def _x86(cpu, *features):
    marks = pytest.mark.skipif(not {*features} <= {*HOST.features.split(",")}, reason=f"this processor is no {cpu}")
    return pytest.param(Machine(HOST.triple, cpu, ",".join(features)), id=cpu, marks=marks)


X86_LEVELS = [
    _x86("x86-64", "+sse2"),
    _x86("x86-64-v3", "+avx", "+avx2", "+fma"),
    _x86("x86-64-v4", "+avx512f", "+avx512bw", "+avx512dq", "+avx512vl", "+fma"),
]


def compiled(function, tensors, machine=None):
    def step(batch):
        with unwatched():  # these tests are of ops, and not of the Python code round them
            results = function(*batch.values())
        return dict(enumerate(results if isinstance(results, list | tuple) else [results]))

    recording = record(step, dict(enumerate(tensors)))
    assert recording.trace is not None, recording.refusal
    runner = NativeRunner(recording.trace, machine)
    return runner, lambda *given: (runner.run(batch := dict(enumerate(given))), step(batch))


def left_to_torch(runner):
    return sorted({str(step.function) for step in runner.steps if isinstance(step, Op)})


def assert_agrees(function, make, machine=None, in_torch=(), tolerance=2e-5):
    """`make` gives new tensors on each call. Integers must be equal, and so must NaNs and infinities."""
    runner, both = compiled(function, make(), machine)
    for _ in range(2):
        found, expected = both(*make())
        for key, tensor in expected.items():
            share = {torch.float32: tolerance, torch.float64: 1e-12}.get(tensor.dtype, 0)
            scale = tensor.detach().double().nan_to_num(0, 0, 0).abs().median().item() if tensor.numel() else 0
            options = dict(rtol=share, atol=share * max(scale, 1), equal_nan=True)
            torch.testing.assert_close(found[key], tensor.detach(), **options, msg=lambda text, k=key: f"{k}: {text}")
    assert in_torch is None or left_to_torch(runner) == sorted(in_torch)
    return runner


def with_special_values(tensor):
    places = torch.rand(tensor.shape) < 0.15
    return torch.where(places, SPECIAL[torch.randint(len(SPECIAL), tensor.shape)], tensor)


def with_gradients(function):
    """Its result, and the gradient of a weighted sum of that in each of its float arguments."""

    def both(*tensors):
        tensors = [tensor.detach().requires_grad_(tensor.is_floating_point()) for tensor in tensors]
        result = function(*tensors)
        weights = torch.linspace(-1, 2, result.numel(), dtype=result.dtype).view(result.shape)
        trained = [tensor for tensor in tensors if tensor.requires_grad]
        return result, *torch.autograd.grad((result * weights).sum(), trained, materialize_grads=True)

    return both
