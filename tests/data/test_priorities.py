"""Prioritised draws, and pixels that are stored once."""

import numpy as np
import pytest
import torch

from ding.core.types import Prioritization, RingPlan
from ding.data.replay.ring import make_replay
from ding.data.replay.sum_tree import SumTree
from ding.entry import serial_pipeline
from tests.helpers import built, pair, policy_cases, weights

RING_POLICIES = [case for case in policy_cases() if case[0] not in ("ppo", "bc", "sequence_bc", "a2c", "pg")]
PRIORITIES = {"policy.priority": True, "policy.priority_IS_weight": True}


def prioritized(capacity=8, windows=40_000, alpha=1.0, beta=1.0, rounds=0):
    priority = Prioritization(alpha=alpha, beta=beta, anneal_rounds=rounds)
    plan = RingPlan(capacity=capacity, warm_up=1, length=1, windows=windows, priority=priority)
    return make_replay(plan, np.random.default_rng(0), torch.from_numpy)


def add(replay, *values):
    replay.add({"obs": np.array(values)[:, None], "first": np.zeros((len(values), 1), bool)})


def set_priorities(replay, priorities):
    ids, values = zip(*priorities.items(), strict=True)
    replay.update_priorities({"id": torch.tensor([ids])}, {"priority": torch.tensor(values).float()})


def shares(replay):
    (window,) = replay.draws()
    return (window["obs"].flatten().bincount() / window["obs"].numel()).tolist()


@pytest.mark.parametrize("size", [1, 16, 17, 5000])
def test_the_tree_finds_what_a_running_sum_does(size):
    rng, tree = np.random.default_rng(size), SumTree(size)
    for _ in range(3):
        tree.set(rng.integers(size, size=size), rng.random(size) * rng.integers(2, size=size))
    tree.set(np.array([size // 2]), 0.5)
    at = np.append(rng.random(2000), [0, 1 - 1e-16])
    sums = tree.weights.cumsum(dtype=np.float64)
    np.testing.assert_array_equal(tree.find(at)[:-1], np.searchsorted(sums, at[:-1] * sums[-1], side="right"))
    assert tree.weights[tree.find(at)].all()


def test_priorities_1_3_4_are_drawn_in_eighths_and_weighted_back():
    replay = prioritized()
    add(replay, 0, 1, 2)
    set_priorities(replay, {0: 1, 1: 3, 2: 4})
    assert shares(replay) == pytest.approx([1 / 8, 3 / 8, 4 / 8], abs=0.01)
    (window,) = replay.draws()
    torch.testing.assert_close(window["weight"], torch.tensor([1, 1 / 3, 1 / 4])[window["obs"]])


def test_a_new_step_has_the_highest_priority_so_far():
    replay = prioritized(alpha=0.5)
    add(replay, 0, 1)
    set_priorities(replay, {0: 1, 1: 25})
    add(replay, 2)
    assert shares(replay) == pytest.approx([1 / 11, 5 / 11, 5 / 11], abs=0.01)


def test_beta_rises_to_1_and_stops():
    replay, betas = prioritized(windows=1, beta=0.4, rounds=3), []
    add(replay, 0)
    for _ in range(6):
        betas.append(replay.priorities.beta)
        list(replay.draws())
    assert betas == pytest.approx([0.4, 0.6, 0.8, 1, 1, 1])


def test_a_late_priority_does_not_land_on_the_step_that_took_its_slot():
    replay = prioritized(capacity=2)
    add(replay, 0, 1)
    add(replay, 2)
    (window,) = replay.draws()
    assert torch.equal(window["id"], window["obs"])
    set_priorities(replay, {0: 0.01, 1: 0.25})
    assert shares(replay) == pytest.approx([0, 0.2, 0.8], abs=0.01)


@pytest.mark.parametrize(("name", "continuous"), RING_POLICIES)
def test_a_row_of_weight_0_does_not_reach_the_gradient(name, continuous):
    def learned(second_reward, second_weight):
        settings = {**PRIORITIES, "policy.learn.batch_size": 2, "policy.learn.update_per_collect": 1}
        settings |= {"policy.learn.value_norm": False} if name.startswith(("ppo", "impala")) else {}
        policy, _ = built(name, "Line-v0", settings, continuous=continuous)
        length, rng = policy.replay_plan(1, False).length, np.random.default_rng(0)
        obs, flags = rng.uniform(-1, 1, (length + 1, 2, 1)).astype(np.float32), np.zeros((length, 2), bool)
        decisions = [policy.act(row, explore=True) for row in obs[:-1]]
        window = {key: np.array([decision[key] for decision in decisions]) for key in decisions[0]}
        window |= dict(
            obs=obs[:-1], next_obs=obs[1:], terminated=flags, truncated=flags, first=flags, edge=flags.copy()
        )
        window["edge"][-1] = True
        for key, row in dict(reward=[1, second_reward], weight=[1, second_weight], env_reward=[0, 0]).items():
            window[key] = np.tile(np.float32(row), (length, 1))
        for _ in range(3):
            metrics = policy.learn(policy.runtime.batch(window))
        assert metrics["priority"].numel() == 2
        return weights(policy)

    assert torch.equal(learned(1, 0), learned(-50, 0))
    assert not torch.equal(learned(1, 1), learned(-50, 1))


@pytest.mark.parametrize(("name", "continuous"), RING_POLICIES)
def test_priorities_change_what_a_run_learns(name, continuous):
    configs = (
        pair(name, "Line-v0", {**PRIORITIES, "policy.other.replay_buffer.alpha": alpha}, continuous=continuous)
        for alpha in (0, 1)
    )
    assert not torch.equal(*(weights(serial_pipeline(config, max_train_iter=12)) for config in configs))


@pytest.mark.parametrize("shape", [(4, 9, 9), (9, 9, 4), (4, 9, 9, 3), (9, 9)])
def test_stacked_frames_are_kept_once_and_drawn_unchanged(shape):
    rng, axis = np.random.default_rng(0), -1 if shape == (9, 9, 4) else 0
    frames = rng.integers(256, size=(40, 2, *[size for size in shape if size != 4]), dtype=np.uint8)
    stacks = [np.stack(frames[t : t + 4], -1 if axis else 1) if 4 in shape else frames[t] for t in range(31)]
    obs = np.array(stacks)
    plain, shared = (
        make_replay(
            RingPlan(capacity=14, warm_up=1, length=2, windows=50), np.random.default_rng(1), torch.from_numpy, p
        )
        for p in (False, True)
    )
    for t in range(0, 30, 3):
        for replay in (plain, shared):
            replay.add({"obs": obs[t : t + 3], "next_obs": obs[t + 1 : t + 4], "first": np.zeros((3, 2), bool)})
        torch.testing.assert_close(list(shared.draws()), list(plain.draws()), atol=0, rtol=0)
    kept = {id(frame) for name in ("obs", "next_obs") for frame in shared.columns[name].flat}
    assert len(kept) == 2 * (7 + (4 if 4 in shape else 1))
