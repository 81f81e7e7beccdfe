"""A2C, REINFORCE and IMPALA."""

import pytest
import torch

from ding.rl_utils.returns import gae, masks, vtrace
from tests.helpers import built, weights


def column(*values):
    return torch.tensor(values)[:, None]


def test_vtrace_by_hand():
    """The TD errors are 1, 2 and 2. The second step is cut by a time limit, so the third does not reach it."""
    mask = masks(column(False, False, True), column(False, True, False), column(False, False, True), gamma=0.5)
    reward, value, next_value = column(1.0, 1.0, 5.0), column(1.0, 2.0, 3.0), column(2.0, 6.0, 99.0)
    advantage, target = vtrace(reward, value, next_value, mask, column(4.0, 0.5, 1.0), 0.5, 0.8, limits=(2, 1, 3))
    assert target.flatten().tolist() == pytest.approx([1 + 2 * 1 + 0.5 * 0.8 * 1 * (0.5 * 2), 2 + 0.5 * 2, 3 + 2])
    assert advantage.flatten().tolist() == pytest.approx([3 * (1 + 0.5 * 3 - 1), 0.5 * 2, 2])


def test_on_its_own_steps_vtrace_has_the_targets_of_gae():
    (reward, value, next_value), flags = torch.randn(3, 9, 4), torch.rand(3, 9, 4) < 0.2
    flags[2, -1] = True
    mask = masks(*flags, gamma=0.9)
    _, target = vtrace(reward, value, next_value, mask, torch.ones(9, 4), 0.9, 0.7, limits=(1, 1, 1))
    torch.testing.assert_close(target, value + gae(reward, value, next_value, mask, 0.9, 0.7))


def rollout(policy, rewards, terminated):
    obs = torch.arange(2.0 * len(rewards)).view(-1, 1, 2)
    window = dict(obs=obs, next_obs=obs + 1, reward=column(*rewards), terminated=column(*terminated))
    window |= dict(truncated=torch.zeros(len(obs), 1, dtype=bool), edge=torch.arange(len(obs))[:, None] == len(obs) - 1)
    decision = policy.decide({"obs": obs[:, 0], "noise": torch.zeros(len(obs), 2)})
    return window | {name: values[:, None] for name, values in decision.items()}


def test_the_first_update_of_a2c_is_that_of_ppo():
    shared = {"policy.collect.discount_factor": 0.9, "policy.learn.learning_rate": 1e-3}
    shared |= {"policy.learn.entropy_weight": 0.01, "policy.learn.adv_norm": False}
    policies = [built(name, settings=shared)[0] for name in ("a2c", "ppo")]
    before = weights(policies[0])
    for policy in policies:
        policy.learn(rollout(policy, [1.0, -2.0, 3.0], [False, True, False]))
    torch.testing.assert_close(*map(weights, policies))
    assert not torch.equal(before, weights(policies[0]))


def test_reinforce_weighs_a_step_by_its_return_above_the_mean():
    policy, _ = built("pg", settings={"policy.collect.discount_factor": 0.5})
    policy.scale.level.fill_(4)
    advantages = policy.advantages(rollout(policy, [1.0, 2.0, 8.0], [False, True, False]))
    assert advantages.flatten().tolist() == [1 + 0.5 * 2 - 4, 2 - 4, 8 + 0.5 * 4 - 4]


def test_impala_discounts_a_step_that_has_become_unlikely():
    policy, _ = built("impala", settings={"policy.learn.value_norm": False})
    window = rollout(policy, [5.0], [True])
    fresh, stale = (policy.prepare(window | {"log_prob": window["log_prob"] + shift})["advantage"] for shift in (0, 1))
    torch.testing.assert_close(stale, fresh / torch.e)
