"""Each op that the compiler knows gives torch's results, in both directions, and leaves nothing to torch."""

import math

import pytest
import torch
from torch.nn import functional as F

from ding.accel.native.functions import FUNCTIONS
from tests.accel.native.comparing import X86_LEVELS, assert_agrees, compiled, with_gradients, with_special_values

POINTWISE = {
    "arithmetic": lambda x, y: (x + y, x.sub(y, alpha=3), 2 - x, x * y, x / y, 1 / x, -x, x.abs(), x.sign()),
    "fused": lambda x, y: (x.addcmul(y, x, value=2), x.addcdiv(x, y), x.lerp(y, 0.3), x.lerp(y, 1), x.lerp(y, x.sin())),
    "powers": lambda x, y: [x**power for power in (0, 1, 2, 3, -1, -2, 0.5, 1.7)] + [x.sqrt(), x.rsqrt()],
    "rounding": lambda x, y: [f(3 * x) for f in (torch.floor, torch.ceil, torch.trunc, torch.round, torch.cos)],
    "exponentials": lambda x, y: [getattr(x, name)() for name in (*FUNCTIONS, "sigmoid", "atanh")] + [x.xlogy(y)],
    "bounds": lambda x, y: (x.maximum(y), x.minimum(y), x.clamp(-1, 0.5), x.clamp(min=y), x.clamp(y, x * x), x.relu()),
    "tests": lambda x, y: (x < y, x <= 1, x > y, x >= 0, x == y, x != y, x.isnan(), x.isfinite(), x.logical_and(y)),
    "choices": lambda x, y: (
        x.where(y > 0, y),
        x.masked_fill(y < 0, -math.inf),
        x.nan_to_num(),
        x.nan_to_num(-math.inf, 2),
    ),
    "in place": lambda x, y: (x.clone().add_(y).relu_().mul_(2), x.clone().copy_(y), x.clone().fill_(2).sub_(x)),
    "extremes": lambda x, y: (x.max(), x.amin(0), *x.max(1), *x.min(0, keepdim=True), x.argmax(1), y.argmin()),
    "sums": lambda x, y: (x.sum(), x.sum(0), x.mean(1), x.cumsum(1), x.norm(dim=1), x.logsumexp(0), x.var(0)),
    "moments": lambda x, y: torch.var_mean(x.nan_to_num(0, 1, 1), 0, correction=0),
    "softmax": lambda x, y: (x.softmax(0), x.log_softmax(1), (x > 0).any(1), (x > -2).all()),
    "products": lambda x, y: (x @ x.T, x.T @ x, x @ y),
}
ACTIVATIONS = [F.relu, F.leaky_relu, F.elu, F.selu, F.gelu, F.silu, F.softplus, F.logsigmoid, F.hardtanh, torch.tanh]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", POINTWISE)
def test_infinities_and_nans_behave_as_in_torch(name):
    assert_agrees(POINTWISE[name], lambda: [with_special_values(torch.randn(shape)) for shape in ((5, 21), (21,))])


@pytest.mark.parametrize("machine", X86_LEVELS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_within_four_units_in_the_last_place(name, machine):
    sizes = torch.cat([torch.logspace(-37, 38, 20_000), torch.linspace(0, 12, 20_000), 1 + torch.randn(999) / 100])
    _, both = compiled(getattr(torch, name), [x := torch.cat([sizes, -sizes])], machine)
    exact = getattr(torch, name)(x.double())
    torch.testing.assert_close(both(x)[0][0], exact.float(), rtol=4 * 2**-23, atol=1e-38, equal_nan=True)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=lambda function: function.__name__)
def test_an_activation_and_its_gradient(activation):
    assert_agrees(with_gradients(activation), lambda: [10 ** torch.linspace(-2, 2, 37) * torch.randn(3, 37)])


def lstm(x, hidden, cell, *weights):
    outputs, hidden, cell = torch.lstm(x, (hidden, cell), weights, len(weights) > 2, 1, 0.0, True, False, False)
    return torch.cat([outputs, hidden, cell])


def convolution(**options):
    return lambda *tensors: {3: F.conv1d, 4: F.conv2d}[tensors[0].ndim](*tensors, **options).relu()


def channels_last(x, weight):
    return F.conv2d(x.contiguous(memory_format=torch.channels_last), weight, stride=2)


LAYERS = {
    "linear": (F.linear, [(13, 40), (70, 40), (70,)]),
    "thin": (F.linear, [(64, 33), (1, 33), (1,)]),
    "one row": (F.linear, [(1, 50), (19, 50), (19,)]),
    "few rows": (F.linear, [(16, 300), (150, 300)]),
    "long sum": (torch.mm, [(9, 2500), (2500, 20)]),
    "outer": (torch.outer, [(9,), (20,)]),
    "scaled": (lambda a, b, c: torch.baddbmm(a, b, c.mT, beta=0.5, alpha=3), [(3, 9, 18), (3, 9, 7), (3, 18, 7)]),
    "vectors": (lambda a, b: (a @ b) * (b @ b), [(20, 9), (9,)]),
    "layer norm": (lambda x, *affine: F.layer_norm(x, [37], *affine), [(4, 3, 37), (37,), (37,)]),
    "bare layer norm": (lambda x: F.layer_norm(x, [3, 5]), [(6, 3, 5)]),
    "softmax": (lambda x: x.softmax(1) + x.log_softmax(-1) + x.logsumexp(0), [(9, 3, 20)]),
    "moments": (lambda x: x.std(0) + x.var(0, correction=0) + x.norm(dim=0) + x.amax(0) + x.max(0)[0], [(9, 20)]),
    "losses": (lambda x, y: F.mse_loss(x, y) + F.huber_loss(x, y, delta=0.5, reduction="none"), [(9, 2), (9, 2)]),
    "more losses": (lambda x, y: F.smooth_l1_loss(x, y, beta=2) + F.l1_loss(x, y, reduction="sum"), [(9,), (9,)]),
    "logistic": (lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid()), [(30,), (30,)]),
    "parts": (lambda x: torch.cat([x[1::2, :3], x[:4, -2:]], 1) * x[-1, 0] + torch.stack([x[:4, 0]] * 5, 1), [(9, 7)]),
    "padding": (lambda x: F.pad(x, (2, -1, 0, 3), value=4.0).repeat(2, 1, 3), [(3, 5)]),
    "convolution": (convolution(stride=2), [(3, 4, 13, 11), (18, 4, 4, 3), (18,)]),
    "padded": (convolution(stride=(1, 2), padding=(2, 1), dilation=(2, 1)), [(2, 17, 6, 7), (5, 17, 3, 3)]),
    "along a line": (convolution(padding=1), [(4, 3, 30), (8, 3, 5), (8,)]),
    "channels last": (channels_last, [(30, 16, 21, 21), (32, 16, 3, 3)]),
    "lstm": (lstm, [(5, 6, 7), (1, 6, 20), (1, 6, 20), (80, 7), (80, 20)]),
    "lstm with biases": (lstm, [(3, 1, 2), (1, 1, 3), (1, 1, 3), (12, 2), (12, 3), (12,), (12,)]),
}


def random_tensors(shapes, dtype=torch.float32):
    return lambda: [torch.randn(shape, dtype=dtype) / 2 for shape in shapes]


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_gradients(name):
    assert_agrees(with_gradients(LAYERS[name][0]), random_tensors(LAYERS[name][1]))


@pytest.mark.parametrize("machine", X86_LEVELS[:2])
@pytest.mark.parametrize("name", ["linear", "few rows", "layer norm", "softmax", "padded", "lstm"])
def test_a_layer_on_narrower_vectors(name, machine):
    assert_agrees(with_gradients(LAYERS[name][0]), random_tensors(LAYERS[name][1]), machine)


@pytest.mark.parametrize("name", ["linear", "layer norm", "softmax", "moments", "convolution"])
def test_float64_keeps_its_precision(name):
    assert_agrees(with_gradients(LAYERS[name][0]), random_tensors(LAYERS[name][1], torch.float64))


def test_int64_is_exact_beyond_the_reach_of_floats():
    def whole(a, b):
        return (
            a + b,
            a * 3 - b,
            (a % 509).abs(),
            a.sum(0),
            a.max(),
            a > b,
            a.clamp(min=b),
            (a > 0).sum(),
            a.to(torch.uint8),
        )

    assert_agrees(whole, lambda: [torch.randint(-(2**59), 2**59, (5, 11)) for _ in range(2)])


def test_types_are_promoted_as_in_torch():
    def mixed(x, n, flag, byte):
        compared = n > 0.5, x < x.double().mean(), byte >= n, flag == n
        return (
            *compared,
            flag.sign(),
            x * n,
            n / 2,
            byte / 255,
            flag + flag,
            flag * x,
            ~flag | (n > 1),
            (x * 9).long(),
            byte + 200,
        )

    def make():
        return torch.randn(19), torch.randint(-3, 3, (19,)), torch.rand(19) > 0.5, torch.randint(256, (19,)).byte()

    assert_agrees(mixed, make)


INDEXING = {
    "gather": lambda x, i: x.gather(1, i),
    "gather rows": lambda x, i: x.T.gather(0, i.T),
    "index_select": lambda x, i: x.index_select(1, i[:, 0]),
    "subscript": lambda x, i: x[i],
    "from the end": lambda x, i: x[:, i - 6],
    "two subscripts": lambda x, i: x[i[:, :1], i[0]],
    "scatter_add": lambda x, i: x.scatter_add(1, i, x[:, :3].exp()),
    "scatter": lambda x, i: x.scatter(1, i, 2.0),
    "index_add": lambda x, i: x.index_add(0, i[0], x[:3].exp()),
}


@pytest.mark.parametrize("name", INDEXING)
def test_indexing_and_its_gradient(name):
    assert_agrees(with_gradients(INDEXING[name]), lambda: [torch.randn(7, 6), torch.randint(6, (7, 3))])


@pytest.mark.parametrize("wrong", [13, -8, 2**40, -(2**63)])
@pytest.mark.parametrize("name", INDEXING)
def test_an_index_out_of_range_is_an_error(name, wrong):
    x, index = torch.randn(7, 6), torch.randint(6, (7, 3))
    runner, _ = compiled(INDEXING[name], [x, index])
    index[0, 0] = wrong
    with pytest.raises(IndexError, match="out of range"):
        runner.run({0: x, 1: index})
    with pytest.raises((IndexError, RuntimeError)):
        INDEXING[name](x, index)


def test_a_wrong_index_is_an_error_even_where_its_result_is_not_used():
    x, index = torch.randn(7, 6), torch.zeros(7, 1, dtype=torch.long)
    runner, _ = compiled(lambda x, i: x.gather(1, i)[:2] * 2, [x, index])
    with pytest.raises(IndexError):
        runner.run({0: x, 1: index.index_fill(0, torch.tensor(5), 9)})


def test_a_wrong_index_writes_nothing():
    state = torch.zeros(4)
    runner, _ = compiled(lambda i, value: state.index_put_((i,), value) * 1, [torch.tensor([1]), torch.ones(1)])
    with pytest.raises(IndexError):
        runner.run({0: torch.tensor([9]), 1: torch.tensor([7.0])})
    assert state.tolist() == [0, 1, 0, 0]


def test_equal_values_have_no_deviation_and_huge_ones_a_finite_one():
    def spread(x):
        return *torch.var_mean(x, 0), F.layer_norm(x.T, [len(x)]), (x.cumsum(1) * 1e17).std(1)

    assert_agrees(spread, lambda: [torch.full((2048, 17), 1000.1)], tolerance=1e-6, in_torch=None)


UNKNOWN = {
    "aten.sort.default": lambda x: (2 * x).sort().values + 1,
    "aten.div.Tensor_mode": lambda x: x.div(0.3, rounding_mode="floor"),
    "aten.gelu.default": lambda x: F.gelu(x, approximate="tanh"),
    "aten._to_copy.default": lambda x: x.bfloat16().float() * 2,
    "aten.erf.default": lambda x: x.double().erf(),
    "aten.add.out": lambda x: torch.add(x, 1, out=x * 0),
    "aten.linalg_vector_norm.default": lambda x: x.norm(p=3),
    "aten.convolution.default": lambda x: F.conv1d(x[None], x[:, None, :2] * 1, groups=4),
    "aten.copy_.default": lambda x: (y := x * 1, y[:, :2].copy_(y[:, 2:4]))[0],
    "aten.sum.dim_IntList": lambda x: x[:0].sum(0) + x,
}


@pytest.mark.parametrize("op", UNKNOWN)
def test_an_unknown_op_argument_or_dtype_runs_in_torch(op):
    assert_agrees(UNKNOWN[op], random_tensors([(4, 6)]), in_torch=[op])
