"""Judging a run by something other than its return."""

import dataclasses
import itertools
import json
import logging
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.core.spec import EnvSpec
from ding.entry import Trainer, serial_pipeline
from ding.pipeline.ranking import Ranking
from ding.utils import InputError, RunError
from ding.worker import distance
from ding.worker.distance import ExpertDistance, Trajectory
from ding.worker.endings import Ends
from tests.helpers import at_random, pair, play, result, toward
from tests.reward_model.helpers import columns, record_expert, section

LINE = EnvSpec("Line", gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(3), 12)
OFTEN = {"policy.eval.evaluator.eval_freq": 3, "policy.learn.learning_rate": 0.01}


def trajectories(demos):
    episodes = [demos.episode == number for number in range(demos.episode[-1] + 1)]
    return [Trajectory(demos.next_obs[rows], rows.sum(), demos.terminated[rows][-1]) for rows in episodes]


def test_the_matching_is_the_cheapest_of_all():
    points, others = torch.randn(2, 6, 3, generator=torch.Generator().manual_seed(0))
    costs = [
        (points - others[list(order)]).square().mean(1).sqrt().tanh().mean()
        for order in itertools.permutations(range(6))
    ]
    assert distance._matching_cost(points, others) == pytest.approx(min(costs).item(), abs=1e-5)


@pytest.mark.parametrize(("episodes", "every"), [(30, 1), (2, 1), (30, 4)])
def test_fresh_episodes_of_the_expert_are_near_0_and_random_ones_near_1(episodes, every):
    expert = toward(1, noise=0.03)
    shown, random = play("Line-v0", expert, episodes).subsample(every), play("Line-v0", at_random, 60)
    measure = ExpertDistance(shown, columns(random), LINE, 10)
    assert measure(trajectories(play("Line-v0", expert, 40))[30:]) == pytest.approx(0, abs=0.15)
    assert measure(trajectories(play("Line-v0", at_random, 80))[60:]) == pytest.approx(1, abs=0.2)
    assert 0.15 < measure(trajectories(play("Line-v0", toward(1, noise=0.6), 20))) < 0.8
    assert measure(trajectories(play("Line-v0", toward(-1), 10))) > 1


def test_an_episode_that_ends_early_stays_in_its_last_state():
    shown = play("Line-v0", toward(1, noise=0), 1)
    measure = ExpertDistance(shown, columns(play("Line-v0", at_random, 20)), LINE, 1)
    start = shown.next_obs[:2]
    padded = np.concatenate([start, start[[-1] * 10]])
    assert measure([Trajectory(start, 2, True)]) == measure([Trajectory(padded, 12, False)]) > 0.5


def test_ends_without_flags_are_compared_as_the_envs_own_are():
    shown = play("Line-v0", toward(1, noise=0.03), 12)
    flagless = dataclasses.replace(shown, unknown_end=shown.truncated)
    measure = ExpertDistance(flagless, columns(play("Line-v0", at_random, 20)), LINE, 12)
    played = trajectories(shown)
    ends = [
        Ends(start, each.states, shown.action[-1], False) for start, each in zip(shown.obs[::12], played, strict=True)
    ]
    assert measure.with_evidence(played, ends)[1]["endings"]["played"] == 1


def imitation(settings=None, reward_scale=0):
    record_expert()
    return pair(
        "dqn", "Line-v0", {"reward_model": section("pwil"), **OFTEN, **(settings or {})}, reward_scale=reward_scale
    )


def evaluations():
    return json.loads(Path("run/history.json").read_text())["evaluations"]


def test_a_run_whose_env_pays_nothing_is_judged_by_the_distance_and_says_so(caplog):
    with caplog.at_level(logging.INFO, "ding"):
        serial_pipeline(imitation({"env.stop_value": 195, "loggers": ["csv"]}), max_train_iter=45)
    nearest = min(row["expert_distance"] for row in evaluations())
    assert nearest < evaluations()[0]["expert_distance"]
    assert torch.load("run/ckpt/ckpt_best.pth.tar")["evaluation"]["expert_distance"] == nearest
    assert (result()["eval_metric"], result()["best"]["expert_distance"]) == ("expert_distance", nearest)
    assert (result()["train_iter"], result()["expert_distance"]) == (45, evaluations()[-1]["expert_distance"])
    assert caplog.text.count("The env pays no reward") == 1
    assert "| expert_distance" in caplog.text
    assert "return 0" not in caplog.text
    assert "evaluator/expert_distance" in Path("run/log/csv/scalars.csv").read_text()


@pytest.mark.parametrize(
    ("metric", "reward_scale", "points"),
    [(None, 0, 500), ("expert_distance", 1, 500), ("success_rate", 1, 500), (None, 1, 200), ("return", 0, 200)],
)
def test_fewer_states_are_matched_only_where_the_return_judges_the_run(monkeypatch, metric, reward_scale, points):
    sizes = set()
    monkeypatch.setattr(distance, "_matching_cost", lambda sample, others: sizes.add(len(sample)) or 1.0)
    config = imitation({"env.eval_metric": metric}, reward_scale)
    config[0]["reward_model"]["expert_data_path"] = "many.npz"
    play("Line-v0", toward(1), 60).save("many.npz")
    serial_pipeline(config, max_train_iter=1)
    assert sizes == {points}


def test_the_best_by_distance_is_kept_across_a_resume_and_against_the_return():
    """The env pays for the side that the expert did not choose."""
    config = imitation({"env.eval_metric": "expert_distance", "policy.learn.resume_training": True}, reward_scale=-1)
    serial_pipeline(config, max_train_iter=45)
    best = result()["best"]
    assert best["return"] < -8

    with Trainer(config) as trainer:
        for weight in trainer.policy.model.parameters():
            weight.data.zero_()
        trainer.evaluate()
    assert result()["expert_distance"] > best["expert_distance"]
    assert result()["best"] == best


def test_the_distance_stops_a_run_from_above_and_not_by_default():
    serial_pipeline(imitation({"env.eval_metric": "expert_distance", "env.stop_value": 0.2}), max_train_iter=300)
    assert result()["stop"]
    assert [row["expert_distance"] <= 0.2 for row in evaluations()[1:]][::-1].index(True) == 0
    assert result()["train_iter"] < 300
    assert not Ranking("expert_distance", 1e10).reaches_stop_value({"train_iter": 1, "expert_distance": 0.0})


def test_a_start_that_was_near_enough_ends_the_run_once_it_has_trained():
    start = {"train_iter": 0, "expert_distance": 0.0, "return": 9}
    later = {"train_iter": 5, "expert_distance": 0.4, "return": 1}
    by_distance = Ranking("expert_distance", 0.05)
    assert [by_distance.reaches_stop_value(row, [start]) for row in (start, later)] == [False, True]
    assert not Ranking(None, 5).reaches_stop_value(later, [start])


def test_the_return_takes_over_once_the_env_pays():
    rows = [{"return": 0.0, "expert_distance": 1.0}, {"return": 2.0, "expert_distance": 0.5}]
    assert [Ranking(None, 1e10).in_use(rows[:n]) for n in (1, 2)] == ["expert_distance", "return"]


class Reporting(gym.Wrapper):
    """An episode's seed decides its length and its info."""

    def __init__(self, env, height=None):
        super().__init__(env)
        self.height = height

    def reset(self, *, seed=None, options=None):
        self.number, self.time = seed, 0
        return super().reset(seed=seed)

    def step(self, action):
        self.time += 1
        done = self.time > self.number % 3
        info = {"is_success": np.bool_(done and self.number % 5 == 0), "height": self.height or self.number * done}
        return *self.env.step(action)[:2], done, False, info


@pytest.mark.parametrize("manager", ["base", "subprocess"])
def test_success_and_any_info_key_are_those_of_the_counted_episodes(manager):
    settings = {"env.wrappers": [Reporting], "env.n_evaluator_episode": 7, "env.eval_metric": "height"}
    main, create = pair("dqn", "Line-v0", settings | {"env.stop_value": 3, "env.seeding": "consecutive"} | OFTEN)
    serial_pipeline((main, create | {"env_manager": {"type": manager}}), max_train_iter=100)
    assert (result()["height"], result()["success_rate"]) == (3, 2 / 7)
    assert (result()["stop"], result()["train_iter"]) == (True, 3)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"env.eval_metric": "expert_distance"}, InputError, "has no demonstrations"),
        ({"env.eval_metric": "hight", "env.wrappers": [Reporting]}, InputError, "is 'hight', but no episode"),
        ({"env.eval_metric": "height", "env.wrappers": [dict(type=Reporting, height="tall")]}, RunError, "one finite"),
        ({"env.eval_metric": "success_rate", "env.evaluator_env_num": 0}, InputError, "this run has none"),
    ],
)
def test_a_metric_that_cannot_be_measured_is_named(settings, error, message):
    with pytest.raises(error, match=message):
        Trainer(pair("dqn", "Line-v0", settings))


def test_each_evaluation_is_filmed_and_the_run_is_the_same():
    pytest.importorskip("imageio")
    settings = {"env.env_kwargs": {"max_episode_steps": 3}, "policy.eval.evaluator.eval_freq": 3}
    policies = [
        serial_pipeline(pair("dqn", "CartPole-v1", settings | extra), max_train_iter=3)
        for extra in ({"env.video_episodes": 1}, {"exp_name": "plain"})
    ]
    assert [path.parent.name for path in sorted(Path("run/videos").glob("*/episode_*"))] == [
        "iteration_0",
        "iteration_3",
    ]
    torch.testing.assert_close(*(policy.eval_mode.state_dict() for policy in policies), atol=0, rtol=0)


class Odd(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:4], {"is_success": {"left": True}}


def test_an_is_success_of_another_kind_stops_no_run_and_a_missing_one_is_a_failure(caplog):
    serial_pipeline(pair("dqn", "Line-v0", {"env.wrappers": [Odd]}), max_train_iter=0)
    assert "success_rate" not in result()
    serial_pipeline(pair("dqn", "Line-v0", {"env.eval_metric": "success_rate", "exp_name": "b"}), max_train_iter=0)
    assert result("b")["success_rate"] == 0
    assert "so none succeeded" in caplog.text


def test_a_warm_started_run_resumes_without_its_demonstrations():
    record_expert()
    settings = {"policy.warm_start": dict(updates=1, data_path="expert.npz"), "policy.learn.resume_training": True}
    serial_pipeline(pair("dqn", "Line-v0", settings), max_train_iter=3)
    Path("expert.npz").unlink()
    serial_pipeline(pair("dqn", "Line-v0", settings), max_train_iter=6)
    assert result()["resumed_from"] == 3


@pytest.mark.parametrize(("best_from", "expected"), [(0, 0), (6, 6)])
def test_a_policy_from_before_best_from_is_not_kept(best_from, expected):
    """Each evaluation of this env is worse than the one before."""

    class Fading(gym.RewardWrapper):
        steps = 0

        def reward(self, reward):
            self.steps += 1
            return -self.steps

    settings = {"env.wrappers": [Fading], "policy.eval.evaluator.eval_freq": 3, "best_from": best_from}
    serial_pipeline(pair(settings=settings), max_train_iter=12)
    assert torch.load("run/ckpt/ckpt_best.pth.tar", weights_only=True)["last_iter"] == expected
