"""What every registered policy that learns from rewards must do."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.accel.flat import FlatOptimizer
from ding.config.settings import settings_of
from ding.entry import serial_pipeline
from ding.utils import POLICY_REGISTRY, InputError
from tests.helpers import (
    CLONERS,
    RECURRENT,
    built,
    fast,
    mean_return,
    pair,
    play,
    policy_cases,
    result,
    toward,
    weights,
)
from tests.policy.helpers import EAGER, SEEDS, exhaustive_where

every_policy = pytest.mark.parametrize(("name", "continuous"), policy_cases(reinforcing=True))


@pytest.mark.parametrize(
    ("name", "continuous"), exhaustive_where(policy_cases(reinforcing=True), ("rnn_sac", True), ("ppo_offpolicy",))
)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.variants_too
def test_it_learns_a_task_that_no_fixed_action_solves(name, continuous, seed):
    """A policy that ignores the observation gets 0.5."""
    config = pair(name, "Match-v0", fast(name) | EAGER, continuous=continuous)
    policy = serial_pipeline(config, seed, max_train_iter=250)
    assert mean_return(policy, "Match-v0", 40, continuous=continuous) > 0.85


# Each of these builds its targets by the same code as another case.
TWINS = ("ddpg",), ("discrete_sac",), ("rnn_sac",), ("r2d2",), ("ppo", True), ("ppo_offpolicy",)


@pytest.mark.parametrize(("name", "continuous"), exhaustive_where(policy_cases(reinforcing=True), *TWINS))
@pytest.mark.parametrize(("ending", "expected"), [("terminated", 1.0), ("truncated", 2.0)])
def test_values_bootstrap_through_a_time_limit_only(name, continuous, ending, expected, monkeypatch):
    """One-step episodes that pay 1, with gamma 0.5 and one observation."""
    declared = settings_of(POLICY_REGISTRY[name].Config)
    wanted = dict(discount_factor=0.5, target_update_freq=10, target_theta=0.2, alpha=1e-4, nstep=1)
    wanted |= dict(value_norm=False, value_rescale=False, penalty_weight=0, temperature=1e-4, bonus_weight=0)
    extras = {f"policy.{declared[field].key}": value for field, value in wanted.items() if field in declared}
    blind = dict(type="TransformObservation", func=np.ones_like, observation_space=None)
    settings = fast(name) | extras | EAGER | {"env.wrappers": [blind]}
    config = pair(name, settings=settings, continuous=continuous, length=1, ending=ending)
    learn, seen = POLICY_REGISTRY[name].learn, []
    monkeypatch.setattr(POLICY_REGISTRY[name], "learn", lambda *args: seen.append(learn(*args)) or seen[-1])
    policy = serial_pipeline(config, max_train_iter=300)
    value = policy.network_outputs(torch.ones(1, 2))["value"] if hasattr(policy, "scale") else seen[-1]["q_value"]
    # A memory is never trained on the step after an episode's last, so what it is worth is only roughly right.
    assert value.mean().item() == pytest.approx(expected, abs=0.6 if name in RECURRENT and expected == 2 else 0.1)


@every_policy
def test_one_seed_gives_one_result_and_another_differs(name, continuous):
    settings = {} if name in ("ppo", "a2c", "pg") else {"policy.random_collect_size": 64}
    config = pair(name, "Line-v0", settings, continuous=continuous)
    first, again, other = (weights(serial_pipeline(config, seed, max_train_iter=8)) for seed in (1, 1, 2))
    assert result()["train_iter"] >= 8
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@every_policy
def test_single_actions_fit_the_env_and_vary_only_when_exploring(name, continuous):
    policy, _ = built(name, "Match-v0", continuous=continuous)
    space = gym.make("Match-v0", continuous=continuous).action_space
    for explore in (False, True):
        actions, states, _ = zip(*(policy.compute_single_action(5, explore=explore) for _ in range(40)), strict=True)
        assert all(map(space.contains, actions))
        assert {state is None for state in states} == {name not in (*RECURRENT, "sequence_rl")}
        assert (len(np.unique(actions, axis=0)) > 1) == explore
    with pytest.raises(InputError, match="shape"):
        policy.compute_single_action([1, 2])


@every_policy
def test_a_state_dict_is_a_snapshot_that_restores_everything(name, continuous):
    trained = serial_pipeline(pair(name, continuous=continuous), max_train_iter=3)
    fresh, _ = built(name, continuous=continuous, seed=1)
    untrained = fresh.learn_mode.state_dict()
    fresh.learn_mode.load_state_dict(trained.learn_mode.state_dict())
    torch.testing.assert_close(fresh.learn_mode.state_dict(), trained.learn_mode.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(untrained, built(name, continuous=continuous, seed=1)[0].learn_mode.state_dict())
    assert set(trained.collect_mode.state_dict()) == {"model"}


SCHEDULES = {
    "bc": {"policy.learn.lr_decay": True, "policy.learn.warmup_epoch": 1, "policy.learn.decay_epoch": 1},
    "sequence_bc": {},
    "ppo": {"policy.learn.lr_scheduler.epoch_num": 10},
    **{name: {"policy.learn.lr_decay_updates": 20} for name in ("sac", "r2d2", "sequence_rl")},
}


@pytest.mark.parametrize(("name", "continuous"), dict(policy_cases()).items())
def test_a_learning_rate_that_is_set_during_a_run_holds_under_any_schedule(name, continuous, monkeypatch):
    def optimizers(policy):
        return [part for part in policy.training_state.values() if isinstance(part, FlatOptimizer)]

    def learn_and_set_rates(policy, window):
        metrics = learn(policy, window)
        for optimizer in optimizers(policy):
            if optimizer.base_rate != 0.5:
                optimizer.set_base_rate(0.5)
        return metrics

    settings, learn = dict(SCHEDULES.get(name, {})), POLICY_REGISTRY[name].learn
    if name in CLONERS:
        play("Line-v0", toward(1), 3, continuous=continuous).save("expert.npz")
        settings["policy.collect.data_path"] = "expert.npz"
    config = pair(name, "Line-v0", settings, continuous=continuous)
    untouched = optimizers(serial_pipeline(config, max_train_iter=12))
    shares = [optimizer.learning_rate.item() / optimizer.base_rate for optimizer in untouched]
    assert (max(shares) < 0.99) == (name in SCHEDULES)
    monkeypatch.setattr(POLICY_REGISTRY[name], "learn", learn_and_set_rates)
    changed = optimizers(serial_pipeline(config, max_train_iter=12))
    assert [optimizer.learning_rate.item() / 0.5 for optimizer in changed] == pytest.approx(shares)
