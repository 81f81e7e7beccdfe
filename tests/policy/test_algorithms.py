"""Each algorithm's own maths."""

import math

import numpy as np
import pytest
import torch

from ding.entry import serial_pipeline, serial_pipeline_onpolicy
from ding.policy.value.dqn import DQNConfig, DQNPolicy
from tests.helpers import built, pair, result
from tests.policy.helpers import make_constant, transition


def test_dqn_picks_with_the_online_network_and_values_with_the_target():
    policy, _ = built(settings={"policy.model.dueling": False})
    make_constant(policy.q.advantage[-1], [1.0, 2.0])
    make_constant(policy.target.network.advantage[-1], [100.0, 10.0])
    metrics = policy.update(transition(action=torch.tensor([0])))
    assert (metrics["target_q_value"], metrics["total_loss"]) == (1 + 0.5 * 10, (6 - 1) ** 2)


def test_the_dueling_head_centres_its_advantages():
    policy, _ = built()
    make_constant(policy.q.advantage[-1], [1.0, 3.0])
    make_constant(policy.q.value[-1], [10.0])
    assert policy.q(torch.zeros(1, 2)).tolist() == [[9, 11]]


@pytest.mark.parametrize(("updates", "copied"), [(3, False), (6, True), (9, False)])
def test_dqn_copies_its_target_on_schedule(updates, copied):
    policy = serial_pipeline(pair(settings={"policy.learn.target_update_freq": 6}), max_train_iter=updates)
    assert torch.equal(policy.target.network.encoder[0].weight, policy.q.encoder[0].weight) == copied


def test_epsilon_follows_its_schedule_and_sets_the_share_of_random_actions():
    schedule = dict(eps_start=0.9, eps_end=0.1, eps_decay=100, random_collect_size=10)
    assert [DQNConfig(eps_type="linear", **schedule).epsilon(t) for t in (9, 50, 999)] == pytest.approx([1, 0.5, 0.1])
    assert DQNConfig(**schedule).epsilon(100) == pytest.approx(0.1 + 0.8 / math.e)
    policy, _ = built(settings={"policy.other.eps.start": 0.4})
    obs = np.zeros((10_000, 2), np.float32)
    changed = policy.act(obs, explore=True)["action"] != policy.act(obs, explore=False)["action"]
    assert changed.mean() == pytest.approx(0.2, abs=0.015)  # half of the random actions are the greedy one


@pytest.mark.parametrize(("target_entropy", "alpha_rises"), [(-1, False), (5, True)])
def test_sac_matches_a_hand_worked_update(target_entropy, alpha_rises):
    policy, _ = built("sac", settings={"policy.learn.target_entropy": target_entropy}, continuous=True)
    make_constant(policy.actor.mean, [0.0])
    make_constant(policy.actor.log_std, [0.0])
    for critic, value in zip(
        [*policy.critics.heads, *policy.target.network.heads], [3.0, 5.0, 20.0, 10.0], strict=True
    ):
        make_constant(critic[-1], [value])
    zero = torch.zeros(1, 1)
    metrics = policy.update(transition(action=zero, noise=zero, next_noise=zero))

    log_prob = -0.5 * math.log(2 * math.pi)
    target = 1 + 0.5 * (10 - 0.2 * log_prob)
    assert metrics["critic_loss"].item() == pytest.approx(((3 - target) ** 2 + (5 - target) ** 2) / 2)
    assert metrics["policy_loss"].item() == pytest.approx(0.2 * log_prob - 3)
    assert (policy.temperature["log_alpha"].exp() > 0.2) == alpha_rises
    assert policy.target.network.heads[0][-1].bias.item() == pytest.approx(0.995 * 20 + 0.005 * 3, abs=1e-4)


def test_discrete_sac_takes_exact_expectations():
    """The policy is (1/4, 3/4), and each action's value is the lower critic's."""
    policy, _ = built("discrete_sac")
    make_constant(policy.actor.head[-1], [0.0, math.log(3)])
    values = [[3.0, 9.0], [5.0, 7.0], [20.0, 4.0], [8.0, 12.0]]
    for critic, value in zip([*policy.critics.heads, *policy.target.network.heads], values, strict=True):
        make_constant(critic[-1], value)
    metrics = policy.update(transition(action=torch.tensor([0])))

    entropy = -0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    target = 1 + 0.5 * (0.25 * 8 + 0.75 * 4 + 0.2 * entropy)
    assert metrics["critic_loss"].item() == pytest.approx(((3 - target) ** 2 + (5 - target) ** 2) / 2)
    assert metrics["policy_loss"].item() == pytest.approx(-(0.25 * 3 + 0.75 * 7 + 0.2 * entropy))


def test_td3_bootstraps_from_the_lower_target_and_clips_its_smoothing():
    policy, _ = built("td3", settings={"policy.learn.noise_sigma": 5.0}, continuous=True)
    for critic, value in zip(
        [*policy.critics.heads, *policy.target.network.heads], [3.0, 5.0, 20.0, 10.0], strict=True
    ):
        make_constant(critic[-1], [value])
    metrics = policy.update(transition(action=torch.zeros(1, 1), smoothing=torch.zeros(1, 1)))
    assert metrics["critic_loss"].item() == pytest.approx(((3 - 6) ** 2 + (5 - 6) ** 2) / 2)

    flags, numbers = torch.zeros(1, 64, dtype=torch.bool), torch.zeros(1, 64, 2)
    window = dict(obs=numbers, next_obs=numbers, action=numbers, reward=numbers[..., 0])
    smoothing = policy.prepare(window | dict(terminated=flags, truncated=flags, edge=~flags))["smoothing"]
    assert (smoothing.min(), smoothing.max()) == (-0.5, 0.5)


@pytest.mark.parametrize(("name", "actor_steps"), [("td3", 6), ("ddpg", 12)])
def test_the_actor_is_delayed_in_td3_alone(name, actor_steps):
    policy = serial_pipeline(
        pair(name, settings={"policy.learn.update_per_collect": 3}, continuous=True), max_train_iter=12
    )
    for optimizer, steps in ((policy.critic_optimizer, 12), (policy.actor_optimizer, actor_steps)):
        assert optimizer.steps == steps


@pytest.mark.parametrize("recompute", [False, True])
def test_ppo_makes_every_minibatch_of_every_epoch_and_starts_at_ratio_one(recompute, monkeypatch):
    policy_class, seen = type(built("ppo")[0]), []
    update = policy_class.update
    monkeypatch.setattr(policy_class, "update", lambda self, b: seen.append((b, update(self, b))) or seen[-1][1])
    serial_pipeline(pair("ppo", "Pendulum-v1", {"policy.recompute_adv": recompute}), max_env_step=32)
    assert result()["train_iter"] == len(seen) == 4
    assert seen[0][1]["approx_kl"].item() == pytest.approx(0, abs=1e-6)
    for epoch in (seen[:2], seen[2:]):
        assert len(torch.cat([batch["obs"] for batch, _ in epoch]).unique(dim=0)) == 32


def test_ppos_learning_rate_falls_to_its_floor():
    schedule = {"policy.learn.lr_scheduler": dict(epoch_num=4, min_lr_lambda=0.3), "policy.learn.learning_rate": 0.01}
    policies = [serial_pipeline(pair("ppo", settings=schedule), max_env_step=32 * rounds) for rounds in (1, 3, 6)]
    assert [policy.optimizer.learning_rate.item() for policy in policies] == pytest.approx([0.01, 0.005, 0.003])


@pytest.mark.parametrize(("entry", "sees_old_steps"), [(serial_pipeline, True), (serial_pipeline_onpolicy, False)])
def test_the_entry_chooses_off_policy_ppos_replay(entry, sees_old_steps, monkeypatch):
    policy_class, windows = type(built("ppo_offpolicy")[0]), []
    learn = policy_class.learn
    monkeypatch.setattr(policy_class, "learn", lambda self, window: windows.append(window) or learn(self, window))
    entry(pair("ppo_offpolicy", length=1000), max_env_step=32 * 5)
    assert (windows[-1]["obs"][..., 1].min() < 16 * 4) == sees_old_steps


@pytest.mark.parametrize(("updates", "share"), [(4, 1), (8, 0.6), (40, 0.05)])
def test_sacs_step_sizes_fall_linearly(updates, share):
    settings = {"policy.learn.lr_decay_updates": 10, "policy.learn.learning_rate_q": 0.01}
    policy = serial_pipeline(pair("sac", settings=settings, continuous=True), max_train_iter=updates)
    assert policy.critic_optimizer.learning_rate.item() == pytest.approx(0.01 * share)
    assert policy.actor_optimizer.learning_rate.item() == pytest.approx(3e-4 * share)


@pytest.mark.parametrize(("span", "share"), [(None, 1), (10, 0.6), (2, 0.05)])
def test_r2d2s_step_size_falls_linearly(span, share):
    settings = {"lr_decay_updates": span, "learning_rate": 0.01, "update_per_collect": 4}
    settings = {f"policy.learn.{key}": value for key, value in settings.items()}
    policy = serial_pipeline(pair("r2d2", settings=settings), max_train_iter=8)
    assert policy.optimizer.learning_rate.item() == pytest.approx(0.01 * share)


@pytest.mark.parametrize("updates_a_round", [1, 3, 7])
def test_dqns_target_is_the_network_of_the_last_whole_period(updates_a_round, monkeypatch):
    history, update = [], DQNPolicy.update

    def noted(self, batch):
        metrics = update(self, batch)
        history.append(self.optimizer.flat.clone())
        return metrics

    monkeypatch.setattr(DQNPolicy, "update", noted)
    settings = {"policy.learn.update_per_collect": updates_a_round, "policy.learn.target_update_freq": 2}
    policy = serial_pipeline(pair(settings=settings), max_train_iter=21)
    assert len(history) == 21
    assert torch.equal(policy.target._vector.flat, history[19])


def test_dqns_learning_rate_can_fall():
    policy = serial_pipeline(pair(settings={"policy.learn.lr_decay_updates": 12}), max_train_iter=9)
    assert policy.optimizer.learning_rate.item() == pytest.approx(1e-3 * (1 - 6 / 12))
