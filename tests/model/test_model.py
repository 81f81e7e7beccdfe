import pickle

import numpy as np
import pytest
import torch

from ding.accel.cudnn import keep_weights_in_place
from ding.accel.flat import flatten
from ding.builder.experiment import bind_experiment
from ding.builder.learners import build_learners
from ding.model.layers import Layers
from ding.model.moments import RunningMoments, ValueScale
from ding.model.pixels import Image
from ding.model.recurrent import LSTM


def test_running_moments_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal([1000, 0, 5], [0.5, 20, 0], (100, 3)).astype(np.float32)
    moments = RunningMoments(3)
    for chunk in np.split(data, [1, 8, 50]):
        moments.update(torch.from_numpy(chunk))
    np.testing.assert_allclose(moments.mean, data.mean(0, dtype=float))
    np.testing.assert_allclose(moments.std, [*data.std(0, dtype=float)[:2], 1], rtol=1e-5)  # a constant is not scaled


@pytest.mark.parametrize(("boot", "level"), [([0.9, 0.9], 20), ([0.9, 0.0], 2 / 0.55)])
def test_the_value_level_settles_where_the_mean_td_error_is_zero(boot, level):
    scale, boot = ValueScale(), torch.tensor(boot)
    for _ in range(20):
        value = scale(torch.zeros(2))
        scale.recentre(2 + boot * value - value, boot)
    assert scale.level.item() == pytest.approx(level, rel=1e-4)


@pytest.mark.parametrize(
    ("policy", "env", "count"), [("dqn", "cartpole", 33_923), ("ppo", "cartpole", 33_923), ("sac", "pendulum", 13_636)]
)
def test_default_networks_have_di_engines_sizes(policy, env, count):
    built = build_learners(bind_experiment(({}, dict(env=dict(type=env), policy=dict(type=policy)))), 0).policy
    assert sum(parameter.numel() for parameter in built.model.parameters()) == count


ON_A_GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"))


@pytest.mark.parametrize("device", ["cpu", ON_A_GPU])
def test_an_lstm_at_the_start_of_a_flat_buffer_unrolls_as_it_acts(device):
    lstm, inputs = LSTM(3, 4).to(device), torch.randn(5, 2, 3, device=device)
    flatten([*lstm.parameters(), torch.nn.Parameter(torch.ones(100, device=device))])  # where cuDNN has its biases
    state = start = torch.zeros(2, 8, device=device)
    for step in inputs:
        _, state = lstm(step[None], state)
    torch.testing.assert_close(lstm(inputs, start)[1], state)
    assert torch.backends.cudnn.enabled


@pytest.mark.parametrize("device", ["cpu", ON_A_GPU])
def test_a_users_lstm_stays_in_its_optimisers_buffer(device):
    keep_weights_in_place(model := torch.nn.Sequential(torch.nn.LSTM(3, 4)))
    lstm = pickle.loads(pickle.dumps(model))[0].to(device)
    flat = flatten(list(lstm.parameters()))
    lstm.flatten_parameters()
    flat.zero_()
    assert not any(weight.any() for weight in lstm.parameters())


def test_bfloat16_stays_near_float32_and_leaves_narrow_and_last_layers_alone():
    outputs, images = [], (Image(0, (3, 8, 8)),)
    for is_half in (False, True):
        torch.manual_seed(0)
        layers = Layers(torch.nn.ReLU(), images=images, is_half=is_half)
        network = layers.trunk([192, 4, 4, 4, 256]) + layers.mlp([256, 256, 64, 256])
        outputs.append(network(torch.rand(5, 192)))
    assert [type(layer).__name__ for layer in network[1::2]] == ["HalfLinear", "Linear", "Linear"]
    assert outputs[1].dtype == torch.float32
    assert 0 < (outputs[0] - outputs[1]).abs().max() < 0.01
