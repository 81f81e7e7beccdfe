"""The offline policies' updates, against hand-worked values."""

import math

import pytest
import torch

from ding.policy.offline.iql import expectile_loss
from tests.helpers import built
from tests.policy.helpers import make_constant, transition


def with_critics(name, own, lagging, **learn):
    policy, _ = built(name, settings={f"policy.learn.{key}": value for key, value in learn.items()}, continuous=True)
    for head, value in zip([*policy.critics.heads, *policy.target.network.heads], [*own, *lagging], strict=True):
        make_constant(head[-1], [value])
    return policy


def test_the_expectile_loss_is_least_at_the_expectile():
    """Of 0 and 10 at even odds, the 0.7 expectile is 7."""
    guesses = torch.linspace(0, 10, 101)
    losses = expectile_loss(torch.tensor([[0.0], [10.0]]) - guesses, 0.7).mean(0)
    assert guesses[losses.argmin()] == 7


@pytest.mark.parametrize(
    ("state_value", "adv_norm", "value_loss", "preference"),
    [
        (8, False, 0.7 * 4, math.exp(1)),
        (12, False, 0.3 * 4, math.exp(-1)),
        (-10, False, 280, 100),
        (8, True, 2.8, 1.6487),
    ],
)
def test_iql(state_value, adv_norm, value_loss, preference):
    policy = with_critics("iql", [3.0, 5.0], [20.0, 10.0], beta=0.5, adv_norm=adv_norm)
    make_constant(policy.value[-1][-1], [float(state_value)])
    batch = transition(action=torch.ones(1, 1))
    log_prob = policy.log_prob(batch["obs"], batch["action"]).item()
    metrics, target = policy.update(batch), 1 + 0.5 * state_value
    assert metrics["value_loss"].item() == pytest.approx(value_loss)
    assert metrics["critic_loss"].item() == pytest.approx(((3 - target) ** 2 + (5 - target) ** 2) / 2)
    assert metrics["policy_loss"].item() == pytest.approx(-preference * log_prob, rel=1e-4)


def test_td3_bc_scales_the_value_by_a_constant():
    policy, _ = built("td3_bc", continuous=True)
    value, action = torch.tensor([-2.0, 6.0], requires_grad=True), torch.tensor([[0.5], [0.0]])
    loss = policy.actor_loss(action, value, {"action": torch.tensor([[2.0], [0.0]])})  # the env's 2 is the actor's 1
    loss.backward()
    assert loss.item() == pytest.approx(0.25 / 2 - 2.5 / 4 * 2)
    assert value.grad.tolist() == [-2.5 / 4 / 2] * 2


@pytest.mark.parametrize(("threshold", "factor_rises"), [(0.1, True), (10, False)])
def test_cql(threshold, factor_rises):
    """With constant critics, the gap is the log of the sum of the samples' inverse densities."""
    settings = dict(num_actions=1, min_q_weight=3, with_lagrange=True, lagrange_thresh=threshold)
    policy = with_critics("cql", [3.0, 5.0], [20.0, 10.0], **settings)
    make_constant(policy.actor.mean, [0.0])
    make_constant(policy.actor.log_std, [0.0])
    zero = torch.zeros(1, 1)
    draws = dict.fromkeys(("noise_here", "noise_later", "uniform"), zero[None])
    metrics = policy.update(transition(action=zero, noise=zero, next_noise=zero, **draws))
    assert metrics["critic_loss"].item() == pytest.approx((3**2 + 1**2) / 2)  # the target is 6, with no entropy
    assert metrics["conservative_loss"].item() == pytest.approx(3 * math.log(2 + 2 * math.sqrt(2 * math.pi)))
    assert (policy.lagrange["log_factor"] > 0) == factor_rises


def test_discrete_cql():
    policy, _ = built("discrete_cql", settings={"policy.model.dueling": False, "policy.learn.min_q_weight": 3})
    make_constant(policy.q.advantage[-1], [1.0, 2.0])
    make_constant(policy.target.network.advantage[-1], [100.0, 10.0])
    loss = policy.update(transition(action=torch.tensor([0])))["total_loss"]
    assert loss.item() == pytest.approx((6 - 1) ** 2 + 3 * (math.log(math.e + math.e**2) - 1))
