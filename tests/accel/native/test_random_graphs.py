"""Seeded random programs, over random shapes and strides, give torch's results. These try fusion and reused memory."""

import random

import pytest
import torch
from torch.nn import functional as F

from ding.accel.native.kernels import Kernel
from ding.accel.native.library import source_of
from ding.accel.native.machine import Machine
from tests.accel.native.comparing import X86_LEVELS, assert_agrees

SIZES = (1, 2, 3, 5, 8, 16, 17, 24, 40)


def random_view(rng, x):
    if not x.ndim:
        return x[None]
    axis = rng.randrange(x.ndim)
    start = rng.randrange(x.shape[axis])
    return rng.choice(
        [
            lambda: x.permute(rng.sample(range(x.ndim), x.ndim)),
            lambda: x[(slice(None),) * axis + (slice(start, None, rng.choice([1, 1, 2, 3])),)],
            lambda: x.select(axis, start),
            lambda: x.unsqueeze(axis) if x.ndim < 4 else x,
            lambda: x.reshape(-1, x.shape[-1]),
            lambda: x.reshape(x.shape[::-1]),
        ]
    )()


def partner(rng, values, x):
    """Another value that broadcasts to `x`."""
    fits = [y for y in values if y.ndim <= x.ndim and all(b in (1, a) for a, b in zip(x.shape[::-1], y.shape[::-1]))]  # noqa: B905
    return rng.choice([y for y in fits if y is not x] or [x])


def product(rng, values, x):
    if not x.ndim:
        return x
    fits = [y for other in values if other.ndim == 2 for y in (other, other.T) if len(y) == x.shape[-1]]
    return x @ rng.choice(fits) / x.shape[-1] if fits else x


def changed_in_place(rng, values, x):
    """Earlier results that were made from `x` must keep its old values, and its views must show the new ones."""
    values.append(x := x.clone())
    values += [x + 1, x.sum(0), part := random_view(rng, x)]
    other = partner(rng, values[:-4], part)
    return rng.choice([part.add_, part.copy_, part.mul_, lambda _: part.relu_(), lambda _: part.fill_(0.5)])(other * 1)


def random_op(rng, values, in_place):
    x = rng.choice(values[-4:] if rng.random() < 0.7 else values)
    axis, keep = rng.randrange(x.ndim or 1), rng.random() < 0.5
    unary = [torch.tanh, torch.neg, torch.sigmoid, F.softplus, torch.clone, torch.Tensor.contiguous, lambda x: x * 0.7]
    binary = [torch.add, torch.sub, torch.mul, lambda x, y: x / (1 + y * y), lambda x, y: x.lerp(y, 0.25)]
    choices = [
        *[lambda: random_view(rng, x)] * 3,
        *[lambda: rng.choice(unary)(x)] * 2,
        *[lambda: rng.choice(binary)(x, partner(rng, values, x))] * 3,
        *[lambda: product(rng, values, x)] * 3,
        lambda: rng.choice([torch.mean, torch.logsumexp])(x, axis, keep),
        lambda: x.softmax(axis),
        lambda: torch.cat([x, partner(rng, values, x).expand_as(x)], axis) if x.ndim and x.numel() < 2000 else x,
        *[lambda: changed_in_place(rng, values, x), lambda: x.amax(axis, keep), lambda: x.sort(axis)[0]] * in_place,
    ]
    return rng.choice(choices)()


def random_program(seed):
    """An even seed changes tensors in place, and an odd one has a backward pass."""
    rng, has_gradients = random.Random(seed), seed % 2 == 1
    a, b, c = (rng.choice(SIZES) for _ in range(3))
    shapes = [(a, b), (c, b), (b,), (a, 1), (rng.choice(SIZES[:4]), a, b), (c, a)]

    def program(*tensors):
        rng, values = random.Random(seed), [tensor.detach().requires_grad_(has_gradients) for tensor in tensors]
        for _ in range(25):
            values.append(random_op(rng, values, not has_gradients))
        results = [*values[-2:], *rng.sample(values, 4)]
        if has_gradients:
            loss = sum(result.square().mean() for result in results)
            results += torch.autograd.grad(loss, values[: len(tensors)], materialize_grads=True)
        return results

    torch.manual_seed(seed)
    return program, lambda: [torch.randn(shape) for shape in shapes]


@pytest.mark.parametrize("seed", [*range(30), *(pytest.param(s, marks=pytest.mark.exhaustive) for s in range(30, 300))])
def test_a_random_program_agrees_with_torch(seed):
    assert_agrees(*random_program(seed), in_torch=None)


@pytest.mark.parametrize("machine", X86_LEVELS)
@pytest.mark.parametrize("seed", range(1000, 1006))
def test_it_does_so_with_each_width_of_vector(seed, machine):
    assert_agrees(*random_program(seed), machine, in_torch=None)


@pytest.mark.parametrize(
    ("machine", "expected", "absent"),
    [
        (Machine("x86_64-unknown-linux-gnu", "x86-64", "+sse2"), "mulps", "ymm"),
        (Machine("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx,+avx2,+fma"), "ymm", "zmm"),
        (Machine("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512bw,+fma"), "zmm", "fmla"),
        (Machine("aarch64-unknown-linux-gnu"), "fmla", "xmm"),
        (Machine("arm64-apple-darwin", "apple-m1"), "fmla", "xmm"),
    ],
)
def test_code_is_made_for_the_vectors_of_each_machine(machine, expected, absent):
    import llvmlite.binding as llvm

    runners = [assert_agrees(*random_program(seed), in_torch=None) for seed in (0, 1, 3)]
    kernels = [step for runner in runners for step in runner.steps if isinstance(step, Kernel)]
    source = source_of({f"kernel{number}": kernel for number, kernel in enumerate(kernels)}, machine)
    code = machine.compiler().emit_assembly(llvm.parse_assembly(source))
    assert expected in code
    assert absent not in code
