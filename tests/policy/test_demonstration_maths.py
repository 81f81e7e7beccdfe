"""Soft Q-learning, DQfD, R2D3 and NGU's agent, against hand-worked values."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

from ding.model.actions import action_head
from ding.policy.value.dqfd import margin_error
from tests.helpers import built
from tests.policy.helpers import make_constant, transition

PLAIN = {"policy.model.dueling": False, "policy.discount_factor": 0.5}
SEQUENCES = PLAIN | {
    "policy.learn.value_rescale": False,
    "policy.nstep": 2,
    "policy.other.replay_buffer.zero_init_states": True,
}


def paying_one(policy, **columns):
    """A draw from the middle of long episodes, in which action 0 is taken, and each step pays 1."""
    plan = policy.replay_plan(1, on_policy=False)
    shape = plan.length, plan.windows
    window = dict.fromkeys(("obs", "next_obs"), torch.zeros(*shape, 2)) | {"action": torch.zeros(shape, dtype=int)}
    window |= {name: torch.zeros(shape, dtype=bool) for name in ("terminated", "truncated", "edge")}
    window["edge"][-1] = True
    window |= {name: torch.full(shape, value) for name, value in dict(reward=1.0, env_reward=1.0, **columns).items()}
    return {name: column[0] for name, column in policy.prepare(window).items()}


def test_soft_q_learning_bootstraps_from_the_soft_maximum():
    policy, _ = built("sql", settings=PLAIN | {"policy.learn.alpha": 2})
    make_constant(policy.target.network.advantage[-1], [2.0, 4.0])
    target = policy.update(transition(action=torch.tensor([0])))["target_q_value"]
    assert target.item() == pytest.approx(1 + 0.5 * 2 * math.log(math.e + math.e**2))


def test_soft_q_learning_explores_by_the_softmax():
    policy, _ = built("sql", settings=PLAIN | {"policy.learn.alpha": 2, "policy.other.eps": dict(start=0, end=0)})
    make_constant(policy.q.advantage[-1], [2.0, 4.0])
    actions = policy.act(np.zeros((10_000, 2), np.float32), explore=True)["action"]
    assert actions.mean() == pytest.approx(1 / (1 + math.exp(-1)), abs=0.015)


def test_the_margin_error_ends_once_the_expert_leads_by_the_margin():
    values = torch.tensor([[1.0, 3.0, 0.0], [1.0, 0.5, 0.0], [1.0, 0.0, 0.2]])
    assert margin_error(action_head(Discrete(3)), values, torch.eye(3)[[0, 0, 0]], 0.8, None).tolist() == pytest.approx(
        [2.8, 0.3, 0]
    )


@pytest.mark.parametrize("name", ["dqfd", "r2d3"])
@pytest.mark.parametrize("is_expert", [False, True])
def test_the_three_losses_of_dqfd(name, is_expert):
    weights = {"policy.learn.lambda1": 2, "policy.learn.lambda_one_step_td": 3, "policy.learn.lambda2": 5}
    policy, _ = built(name, settings=(SEQUENCES if name == "r2d3" else PLAIN) | weights)
    for network, values in ((policy.q, [1.0, 2.0]), (policy.target.network, [100.0, 10.0])):
        make_constant(getattr(network, "head", network).advantage[-1], values)
    metrics = policy.update(paying_one(policy, expert=is_expert))
    n_step, one_step, margin = (1.5 + 0.25 * 10 - 1) ** 2, (1 + 0.5 * 10 - 1) ** 2, 1.8 * is_expert
    found = [metrics[f"{part}_loss"].item() for part in ("n_step", "one_step", "margin", "total")]
    assert found == pytest.approx([n_step, one_step, margin, 2 * n_step + 3 * one_step + 5 * margin])


def test_each_head_of_ngu_has_its_own_share_of_the_bonus():
    policy, _ = built("ngu", settings=SEQUENCES | {"policy.model.policies": 3})
    for head in (*policy.q.head, *policy.target.network.head):
        make_constant(head.advantage[-1], [0.0, 0.0])
    loss = policy.update(paying_one(policy, intrinsic_reward=4.0))["total_loss"]
    assert loss.item() == pytest.approx(np.mean([(1.5 * (1 + 4 * share)) ** 2 for share in (0, 0.5, 1)]))


def test_ngu_explores_with_every_head_and_is_evaluated_with_the_first():
    policy, _ = built("ngu", settings=SEQUENCES | {"policy.other.eps": dict(start=0, end=0)})
    make_constant(policy.q.head[0].advantage[-1], [1.0, 0.0])
    make_constant(policy.q.head[1].advantage[-1], [0.0, 1.0])
    obs, memory = np.zeros((4, 2), np.float32), policy.recurrence.blank(4)
    assert policy.act(obs, explore=True, **memory)["action"].tolist() == [1, 0, 1, 0]
    assert policy.act(obs, explore=False, **memory)["action"].tolist() == [0, 0, 0, 0]
