"""Demonstrations in the batches of any off-policy policy, and the rewards that a success flag gives them."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.builder.outcomes import paid_for_success
from ding.data import Demos, load_demos
from ding.entry import Trainer, record_demos, serial_pipeline
from ding.envs.presets import CartPoleConfig
from ding.utils import InputError
from dizoo.toy.bit_flip import BitFlip
from tests.helpers import AGENTS, at_random, fast, mainly, mean_return, pair, play, policy_cases, weights

OFF_POLICY = [case for case in policy_cases() if AGENTS[case[0]].learns_off_policy]
EAGER = {"policy.executor": "eager"}


def drawn(config, monkeypatch):
    """The windows of the first round."""
    with Trainer(config) as trainer:
        seen, learn = [], trainer.policy.learn
        monkeypatch.setattr(trainer.policy, "learn", lambda window: seen.append(window) or learn(window))
        while not seen:
            trainer.step()
        return seen[0]


@pytest.mark.parametrize(("name", "continuous"), OFF_POLICY)
def test_every_off_policy_policy_draws_its_share_with_the_files_rewards(name, continuous, monkeypatch):
    demos = play("Counter-v0", at_random, 5, length=9, continuous=continuous, reward=7.0)
    settings = EAGER | {"policy.collect.data_path": demos, "policy.collect.dataset_share": 0.25}
    window = drawn(
        pair(name, settings=settings | {"policy.priority": True}, continuous=continuous, length=9), monkeypatch
    )
    is_recorded = window["expert"][-1]
    assert is_recorded.float().mean().item() == 0.25
    assert torch.equal(window["env_reward"].amax(0), torch.where(is_recorded, 7.0, 1.0))


def test_a_reward_model_scores_them_too(monkeypatch):
    demos = play("Counter-v0", at_random, 5, continuous=True, reward=7.0)
    settings = EAGER | {"policy.collect.data_path": demos, "reward_model": dict(type="rnd")}
    window = drawn(pair("sac", settings=settings, continuous=True), monkeypatch)
    bonus = (window["reward"] - window["env_reward"])[window["expert"]]
    assert 0 < bonus.abs().max() < 6


class Lock(gym.Env):
    """Only eight right pushes in a row pay. Any other ends the episode."""

    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        is_right = action == self.place % 4
        self.place += is_right
        return int(self.place), float(self.place == 8), bool(self.place == 8 or not is_right), False, {}


gym.register("Lock-v0", Lock)


@pytest.mark.parametrize("seed", mainly([0, 1, 2], 0))
def test_one_demonstration_opens_a_lock_that_exploring_does_not(seed):
    def score(settings):
        settings |= {"policy.learn.update_per_collect": 10, "policy.learn.target_update_freq": 20}
        config = pair("dqn", "Lock-v0", settings | fast("dqn") | {"policy.discount_factor": 0.9})
        return mean_return(serial_pipeline(config, seed, max_train_iter=1500), "Lock-v0", 1)

    assert (score({"policy.collect.data_path": play("Lock-v0", lambda obs, _: obs % 4, 1)}), score({})) == (1, 0)


@pytest.mark.parametrize("name", ["ppo", "ppo_offpolicy", "impala"])
def test_a_policy_that_needs_its_own_steps_refuses_them(name):
    with pytest.raises(InputError, match=r"data_path"):
        serial_pipeline(pair(name, settings={"policy.collect.data_path": "any.npz"}), max_train_iter=1)


def flips(episodes):
    """Without flags or rewards. Every other episode flips one bit back and forth."""
    good = lambda obs: int(np.argmax(obs["achieved_goal"] != obs["desired_goal"]))  # noqa: E731
    parts = [record_demos(lambda: BitFlip(6), act, episodes, seed=50) for act in (good, lambda _: 0)]
    whole = Demos.concatenate(parts)
    return replace(whole, reward=None, is_success=None), whole


def test_a_goal_env_says_which_recorded_steps_succeeded_and_hindsight_relabels_them(monkeypatch):
    demos, whole = flips(6)
    settings = EAGER | {"policy.collect.data_path": demos, "env.success_reward": True}
    for strategy in (None, "future"):
        config = pair("dqn", "dizoo.toy:BitFlip-v0", settings | {"policy.other.her.her_strategy": strategy}, bits=6)
        config[0]["policy"]["learn"]["update_per_collect"] = 100
        window = drawn(config, monkeypatch)
        rewards = window["reward"][window["expert"]]
        assert set(rewards.tolist()) == {0, 1}
        assert (rewards.mean() > whole.terminated.mean() + 0.1) == bool(strategy)
        assert torch.equal(window["reward"] == 1, window["terminated"])


def test_a_flag_pays_at_its_steps_and_one_for_a_whole_episode_at_its_end():
    flags = [0, 1, 1, 0, 1, 1, 1, 0, 0]
    demos = Demos.from_arrays(np.zeros((9, 1)), [0] * 9, episode=[0] * 4 + [1] * 3 + [2] * 2, is_success=flags)
    paid = paid_for_success(demos, CartPoleConfig(success_reward=True), None, "it")
    assert paid.reward.tolist() == [0, 1, 1, 0, 0, 0, 1, 0, 0]
    assert paid.terminated.nonzero()[0].tolist() == [6]  # the file has no next_obs to bootstrap from


def test_only_a_one_is_a_success():
    def read(values):
        np.savez("demos.npz", obs=np.eye(2), action=[0, 1], terminated=[1, 1], success=values)
        return load_demos("demos.npz").success

    assert (read([1, -1]).tolist(), read([1, 0.2])) == ([True, False], None)


def test_episodes_of_unknown_outcome_are_not_taken_for_successes(monkeypatch):
    settings = EAGER | {"policy.collect.data_path": play("Dock-v0", at_random, 3), "env.success_reward": True}
    with pytest.raises(InputError, match="does not say which of its episodes succeeded"):
        serial_pipeline(pair("dqn", "Dock-v0", settings), max_train_iter=1)
    window = drawn(pair("dqn", "Dock-v0", settings | {"env.expert_success_rate": 1}), monkeypatch)
    assert torch.equal(window["reward"][window["expert"]] == 1, window["truncated"][window["expert"]])


def test_training_on_the_flag_reads_no_reward_and_evaluation_still_reports_it():
    def run(scale):
        config = pair("dqn", "Dock-v0", EAGER | {"env.success_reward": True}, reward_scale=scale)
        with Trainer(config) as trainer:
            return weights(trainer.run(max_train_iter=8)), trainer.result["eval_value"]

    (first, paid), (second, opposite) = run(1), run(-1)
    assert torch.equal(first, second)
    assert paid == -opposite != 0
