"""The cloning term, and the expert's share of a batch."""

import pytest
import torch

from ding.entry import Trainer, serial_pipeline
from ding.utils import InputError
from tests.helpers import built, eager_unless, fast, mainly, mean_return, pair, policy_cases, weights
from tests.reward_model.helpers import record_expert, section

CASES = [case for case in policy_cases() if case[0] in ("sac", "discrete_sac", "td3", "ddpg", "ppo", "ppo_offpolicy")]


def config(name, continuous, weight, extra=None):
    """The env pays for going right, and the expert goes left."""
    record_expert(-1, continuous)
    settings = {"policy.warm_start.data_path": "expert.npz", "policy.learn.cloning_weight": weight}
    return pair(name, "Line-v0", fast(name) | eager_unless(False) | settings | (extra or {}), continuous=continuous)


@pytest.mark.parametrize(
    ("name", "continuous"), mainly(CASES, ("sac", True), ("discrete_sac", False), ("td3", True), ("ppo", False))
)
def test_a_strong_term_outweighs_the_reward(name, continuous):
    held, free = (serial_pipeline(config(name, continuous, weight), max_train_iter=90) for weight in (30, 0))
    assert mean_return(held, "Line-v0", 3, continuous=continuous) < -7
    assert mean_return(free, "Line-v0", 3, continuous=continuous) > 0


def test_the_loss_is_the_squared_error_of_the_greedy_action():
    policy, _ = built("sac", "Line-v0", continuous=True)
    obs, action = torch.tensor([[0.1], [-0.7]]), torch.tensor([[0.5], [-1.0]])
    errors = [
        policy.compute_single_action(row.numpy())[0].item() - goal.item() for row, goal in zip(obs, action, strict=True)
    ]
    loss = policy.cloning_loss({"expert_obs": obs, "expert_action": action})
    assert loss.item() == pytest.approx((errors[0] ** 2 + errors[1] ** 2) / 2)


def test_a_resume_is_exact():
    whole = serial_pipeline(config("sac", True, 2, {"exp_name": "whole"}), max_train_iter=24)
    resumable = config("sac", True, 2, {"policy.learn.resume_training": True})
    serial_pipeline(resumable, max_train_iter=12)
    assert torch.equal(weights(serial_pipeline(resumable, max_train_iter=24)), weights(whole))


@pytest.mark.parametrize("kind", ["gail", "red", "sqil"])
def test_any_imitation_model_can_put_expert_steps_in_each_batch(kind):
    record_expert()
    with Trainer(pair("dqn", "Line-v0", {"reward_model": section(kind, expert_share=0.25)})) as trainer:
        trainer.step()
        window = trainer._supervisor.meter.window
    assert window["expert"].float().mean() == 0.25
    assert window["reward"][window["expert"]].mean() > window["reward"][~window["expert"]].mean()


@pytest.mark.parametrize(
    ("policy", "model", "message"),
    [
        ("ppo", section("gail", expert_share=0.5), "trains on the expert's steps"),
        ("dqn", section("gail", expert_share=0.5, state_only=True), "cannot go with state_only"),
    ],
)
def test_a_share_that_cannot_work_is_refused(policy, model, message):
    record_expert()
    with pytest.raises(InputError, match=message):
        built(policy, "Line-v0", {"reward_model": model})
