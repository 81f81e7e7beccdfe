"""SimBa's backbone, as `policy.model.residual_expansion` gives it."""

import pytest
import torch
from torch import nn
from torch.nn.functional import layer_norm

from ding.entry import serial_pipeline
from ding.model.layers import Blocks, Layers
from tests.helpers import fast, mainly, mean_return, pair


@pytest.mark.parametrize("has_norm", [False, True])
def test_it_is_a_projection_then_blocks_then_a_norm(has_norm):
    network, rows = Layers(nn.ReLU(), has_norm, expansion=2).mlp([3, 4, 4, 4, 1]), torch.randn(5, 3)
    first, *inner, last = (layer for layer in network.modules() if isinstance(layer, nn.Linear))
    assert [layer.out_features for layer in inner] == [8, 4, 8, 4]
    hidden = first(rows)
    for up, down in zip(inner[::2], inner[1::2], strict=True):
        hidden = hidden + down(up(layer_norm(hidden, [4])).relu())
    torch.testing.assert_close(network(rows), last(layer_norm(hidden, [4])))


CASES = [("sac", True), ("td3", True), ("discrete_sac", False), ("ppo", False), ("rnn_sac", True), ("iql", True)]


@pytest.mark.parametrize(("name", "continuous"), mainly(CASES, ("sac", True), ("ppo", False)))
def test_an_actor_critic_learns_with_it(name, continuous):
    settings = fast(name) | {"policy.model.residual_expansion": 2}
    settings |= {"policy.model.encoder_hidden_size_list": [32, 32]} if name == "ppo" else {}
    settings |= {"policy.learn.learning_rate": 1e-3} if name == "rnn_sac" else {}
    policy = serial_pipeline(pair(name, "Match-v0", settings, continuous=continuous), max_train_iter=250)
    assert any(isinstance(module, Blocks) for module in policy.model.modules())
    assert mean_return(policy, "Match-v0", 40, continuous=continuous) > 0.85
