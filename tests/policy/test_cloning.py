import numpy as np
import pytest
import torch

from ding.data import Demos
from ding.entry import serial_pipeline, serial_pipeline_bc
from ding.policy.offline.bc import BCConfig
from ding.utils import InputError
from tests.helpers import mainly, mean_return, pair, play, policy_cases, result, toward, weights
from tests.policy.helpers import EAGER


@pytest.mark.parametrize("side", mainly([-1, 1], -1))
@pytest.mark.parametrize(("continuous", "settings"), [(False, {}), (True, {}), (True, {"policy.loss_type": "l1_loss"})])
def test_bc_goes_where_the_demonstrations_went_without_an_env_step(side, continuous, settings):
    play("Line-v0", toward(side), 10, continuous=continuous).save("expert.npz")
    config = pair(
        "bc", "Line-v0", {"policy.learn.train_epoch": 20, "env.stop_value": 8} | settings | EAGER, continuous=continuous
    )
    policy, stop = serial_pipeline_bc(config, 0, "expert.npz")
    assert side * mean_return(policy, "Line-v0", continuous=continuous) > 8
    assert (stop, result()["env_step"], result()["train_iter"]) == (side == 1, 0, 20 * (120 // 16))


@pytest.mark.parametrize("settings", [{}, {"policy.learn.held_out_share": 0.1}])
def test_bc_trains_on_the_last_tenth_unless_asked_to_hold_it_out(settings):
    found = []
    for last in (0, 2):
        Demos.from_arrays(np.zeros((40, 1)), [1] * 36 + [last] * 4).save("expert.npz")
        found.append(weights(serial_pipeline_bc(pair("bc", "Line-v0", settings), 0, "expert.npz", max_iter=10)[0]))
    assert torch.equal(*found) == bool(settings)


def test_bcs_rate_warms_up_and_then_falls():
    config = BCConfig(lr_decay=True, learning_rate=1, warmup_epoch=2, warmup_lr=0.3, decay_epoch=3, decay_rate=0.5)
    assert [config.rate(epoch, 1) for epoch in (1, 2, 4, 5, 8)] == [0.3, 1, 1, 0.5, 0.25]
    assert [config.rate(epoch, 2) for epoch in (1, 2, 5)] == [0.6, 2, 1]


@pytest.mark.parametrize(("name", "continuous"), policy_cases(reinforcing=True))
@pytest.mark.parametrize("side", mainly([-1, 1], -1))
def test_any_policy_can_start_as_a_clone(name, continuous, side):
    play("Line-v0", toward(side), 10, continuous=continuous).save("expert.npz")
    config = pair(
        name, "Line-v0", {"policy.warm_start": dict(updates=150, data_path="expert.npz")}, continuous=continuous
    )
    policy = serial_pipeline(config, max_env_step=0)
    assert side * mean_return(policy, "Line-v0", continuous=continuous) > 8
    assert not policy.actor_optimizer.total.any()


def test_a_warm_starts_weight_decay_shrinks_the_clone_and_ends_with_it():
    play("Line-v0", toward(1), 3).save("expert.npz")
    sizes = []
    for decay in (0, 1):
        warm_start = dict(updates=50, data_path="expert.npz", weight_decay=decay)
        policy = serial_pipeline(pair("dqn", "Line-v0", {"policy.warm_start": warm_start} | EAGER), max_env_step=0)
        sizes.append(weights(policy).norm())
        assert policy.actor_optimizer.weight_decay == 0
    assert sizes[1] < 0.95 * sizes[0]


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (pair("bc"), "policy.collect.data_path"),
        (pair(settings={"policy.warm_start.updates": 5}), "policy.warm_start.data_path"),
    ],
)
def test_cloning_without_demonstrations_names_the_key(config, key):
    with pytest.raises(InputError, match=f"{key} is missing"):
        serial_pipeline(config)
