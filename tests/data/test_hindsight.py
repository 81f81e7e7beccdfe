"""Hindsight replay: which goals a draw gets, and what follows from them."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.entry import Trainer, serial_pipeline
from ding.utils import POLICY_REGISTRY, InputError, RunError
from dizoo.toy.bit_flip import BitFlip
from tests.helpers import mainly, mean_return, pair, policy_cases, result, weights

FUTURE = {"policy.other.her.her_strategy": "future", "policy.executor": "eager"}
OFF_POLICY = [case for case in policy_cases() if POLICY_REGISTRY[case[0]].learns_off_policy]


class Escalator(gym.Env):
    """It achieves (a number of the episode's own, the step), for five steps. The real goal is never reached."""

    def __init__(self, continuous=False, bribe=0.0):
        goal = gym.spaces.Box(-1, np.inf, (2,))
        self.observation_space = gym.spaces.Dict({"achieved_goal": goal, "desired_goal": goal})
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(2)
        self.bribe = bribe

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.float32([self.np_random.random(), 0])
        return {"achieved_goal": self.place, "desired_goal": np.float32([-1, -1])}, {}

    def step(self, action):
        self.place = self.place + np.float32([0, 1])
        obs = {"achieved_goal": self.place, "desired_goal": np.float32([-1, -1])}
        return obs, self.bribe - 1, False, bool(self.place[1] == 5), {}

    def compute_reward(self, achieved, desired, info):
        """Given a batch, it would return one number for all of it."""
        return float(np.array_equal(achieved, desired)) - 1

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)


gym.register("Escalator-v0", Escalator)


def watched(monkeypatch):
    seen, policy_class = [], POLICY_REGISTRY["dqn"]
    prepare = policy_class.prepare
    monkeypatch.setattr(policy_class, "prepare", lambda self, window: seen.append(window) or prepare(self, window))
    return seen


def last_draw(monkeypatch, strategy):
    """After the ring has wrapped round, and with episodes under way."""
    seen = watched(monkeypatch)
    settings = FUTURE | {
        "policy.other.her.her_strategy": strategy,
        "policy.nstep": 2,
        "policy.learn.update_per_collect": 130,
    }
    settings["policy.other.replay_buffer.replay_buffer_size"] = 46
    policy = serial_pipeline(pair("dqn", "Escalator-v0", settings), max_env_step=96)
    return seen[-1] | {name: policy.encoder(seen[-1][name]).unflatten(-1, (2, 2)) for name in ("obs", "next_obs")}


@pytest.mark.parametrize(
    ("strategy", "goal_steps"), [("future", {2, 3, 4, 5}), ("final", {3, 5}), ("episode", {1, 2, 3, 4, 5})]
)
def test_four_in_five_get_a_goal_of_their_own_episode(strategy, goal_steps, monkeypatch):
    window = last_draw(monkeypatch, strategy)
    achieved, goal = window["next_obs"].unbind(-2)
    is_new = goal[0, :, 0] >= 0
    assert is_new.float().mean() == pytest.approx(0.8, abs=0.03)
    assert torch.equal(goal[0, is_new, 0], achieved[0, is_new, 0])
    assert set(goal[0, is_new & (achieved[0, :, 1] == 2), 1].tolist()) == goal_steps  # the newest has had 3 steps
    assert torch.equal(goal[0], goal[1])
    assert torch.equal(goal, window["obs"][..., 1, :])
    assert torch.equal(window["terminated"], (achieved == goal).all(-1))
    assert torch.equal(window["reward"], window["terminated"].float() - 1)


@pytest.mark.parametrize(("name", "continuous"), mainly(OFF_POLICY, ("sac", True), ("r2d2", False)))
def test_it_reaches_every_off_policy_learner_and_resumes_exactly(name, continuous):
    def trained(folder, steps, settings):
        settings = settings | {"exp_name": folder, "policy.learn.resume_training": True, "policy.priority": True}
        return weights(serial_pipeline(pair(name, "Escalator-v0", settings, continuous=continuous), max_env_step=steps))

    trained("cut", 60, FUTURE)
    assert torch.equal(whole := trained("whole", 120, FUTURE), trained("cut", 120, FUTURE))
    assert not torch.equal(whole, trained("real", 120, FUTURE | {"policy.other.her.her_replay_k": 1e-9}))


@pytest.mark.parametrize("seed", mainly([0, 1, 2], 0))
def test_it_learns_to_flip_bits_where_dqn_alone_does_not(seed):
    settings = {"policy.obs_norm": True, "policy.discount_factor": 0.7, "policy.executor": "eager"}
    settings |= {"policy.model": dict(encoder_hidden_size_list=[64], head_layer_num=0, dueling=False)}
    settings |= {"policy.learn": dict(batch_size=128, learning_rate=5e-3, update_per_collect=8, target_update_freq=24)}
    scores = []
    for her in (FUTURE, {}):
        policy = serial_pipeline(pair("dqn", "dizoo.toy:BitFlip-v0", settings | her, bits=7), seed, max_env_step=3000)
        scores.append(mean_return(policy, "dizoo.toy:BitFlip-v0", 50, bits=7))
    assert scores[0] > 0.7 > 0.3 > scores[1]
    assert "success_rate" in str(result())


class Crashing(Escalator):
    """Each third step costs 100, whatever the goal. It knows only the goals that it has shown."""

    shown: ClassVar = set()

    def reset(self, **options):
        obs, info = super().reset(**options)
        self.shown.update(tuple(goal) for goal in obs.values())
        return obs, info

    def step(self, action):
        obs, reward, *others = super().step(action)
        self.shown.add(tuple(self.place))
        return obs, reward - 100 * (self.place[1] == 3), *others

    def compute_reward(self, achieved, desired, info):
        assert np.ndim(achieved) > 1 or {tuple(achieved), tuple(desired)} <= self.shown
        return super().compute_reward(achieved, desired, info)


gym.register("Crashing-v0", Crashing)


def test_a_new_goal_keeps_a_penalty_and_no_goal_is_invented(monkeypatch):
    seen = watched(monkeypatch)
    settings = FUTURE | {"policy.learn.update_per_collect": 10}
    policy = serial_pipeline(pair("dqn", "Crashing-v0", settings), max_env_step=64)
    achieved, goal = policy.encoder(seen[-1]["next_obs"]).unflatten(-1, (2, 2)).unbind(-2)
    assert torch.equal(seen[-1]["reward"], (achieved == goal).all(-1).float() - 1 - 100 * (achieved[..., 1] == 3))
    assert set(seen[-1]["reward"].unique().tolist()) == {0, -1, -100, -101}


class Plain(gym.Env):
    """Two bits to flip, with no `compute_terminated`."""

    def __init__(self, bonus):
        self.env, self.bonus = (env := BitFlip(2)), bonus
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.reset, self.compute_reward = env.reset, env.compute_reward

    def step(self, action):
        obs, reward, *others = self.env.step(action)
        return obs, reward * (1 + self.bonus), *others


gym.register("Plain-v0", Plain, disable_env_checker=True)


def test_an_env_that_ends_at_its_goal_without_saying_so_ends_at_each_new_one_and_at_no_other(monkeypatch):
    seen = watched(monkeypatch)
    settings = FUTURE | {"policy.other.her.her_strategy": "episode"}
    serial_pipeline(pair("dqn", "Plain-v0", settings, bonus=0), max_env_step=96)
    assert torch.equal(seen[-1]["reward"], seen[-1]["terminated"].float())
    assert 0 < seen[-1]["reward"].mean() < 1
    with pytest.raises(RunError, match="paid 101 for a step"):
        serial_pipeline(pair("dqn", "Plain-v0", settings, bonus=100), max_env_step=96)


class Dense(gym.Env):
    """It pays minus the distance from a random place to the goal, and has no `compute_terminated`."""

    observation_space = gym.spaces.Dict(dict.fromkeys(("achieved_goal", "desired_goal"), gym.spaces.Box(0, 1, (1,))))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, ends_at_goal):
        self.ends_at_goal = ends_at_goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        place, luck = self.np_random.random((2, 1), np.float32)
        ended = bool((place if self.ends_at_goal else luck) < 0.07)
        return {"achieved_goal": place, "desired_goal": np.float32([0])}, -float(place[0]), ended, False, {}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)


gym.register("Dense-v0", Dense, max_episode_steps=20)


def test_a_dense_reward_needs_compute_terminated_only_if_episodes_end_near_the_goal():
    settings = FUTURE | {"policy.learn.update_per_collect": 10}
    serial_pipeline(pair("dqn", "Dense-v0", settings, ends_at_goal=False), max_env_step=192)
    with pytest.raises(RunError, match="ends an episode near its goal"):
        serial_pipeline(pair("dqn", "Dense-v0", settings, ends_at_goal=True), max_env_step=192)


@pytest.mark.parametrize(
    ("config", "error", "message"),
    [
        (pair("ppo", "Escalator-v0", FUTURE), InputError, "'ppo' does not"),
        (pair("dqn", "Line-v0", FUTURE), InputError, "needs a goal env, and Line-v0 is not one"),
        (pair("dqn", "Escalator-v0", FUTURE, bribe=3), RunError, "paid 2 for a step, but its compute_reward gives -1"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(config, error, message):
    with pytest.raises(error, match=message), Trainer(config) as trainer:
        trainer.step()
