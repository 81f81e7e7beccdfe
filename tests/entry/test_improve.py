"""`imitate(improve=True)`: what it trains on, what it makes of the file, and what it returns."""

import json
import logging
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from ding.cli.main import main
from ding.config import read_config
from ding.data import Demos
from ding.entry import imitate, load_policy, record_demos
from ding.imitation import cloning
from ding.imitation.design import Design, Score
from ding.imitation.verdict import verdict_on_returns
from ding.pipeline.ranking import may_be_luck
from ding.utils import InputError
from dizoo.toy.bit_flip import BitFlip
from tests.helpers import mainly, mean_return, result, toward, weights

SMALL = {"policy.model.hidden_size": 16, "policy.model.block_num": 1, "policy.model.head_hidden_size": 32}
SMALL |= {"policy.warm_start.updates": 200, "env.n_evaluator_episode": 20, "policy.learn.batch_size": 32}


@pytest.fixture
def no_trials(monkeypatch):
    """The cloner's design is tested elsewhere."""

    def tried(self, *_, **__):
        with self.experiment(design := Design(dict(history=1, chunk=1, head="regression")), "return").env.make(
            "train"
        ) as env:
            env.reset()
            return design, Score(1, 0, 0.0 if "is_success" in env.step(env.action_space.sample())[-1] else None)

    monkeypatch.setattr(cloning.Cloning, "tried", tried)


def clumsy(env):
    """Two episodes in three go the wrong way."""
    with env() as made:
        return Demos.concatenate(
            record_demos(made, lambda obs, act=toward(side): act(obs, made), count)  # noqa: B008
            for side, count in ((-1, 8), (1, 4))
        )


def improved(env, demos, steps, seed=0, **settings):
    return imitate(env, demos, seed=seed, max_env_step=steps, exp_name="run", improve=True, settings=SMALL | settings)


@pytest.mark.parametrize(
    ("continuous", "seed"), mainly([(box, seed) for box in (False, True) for seed in range(3)], (False, 0), (True, 0))
)
def test_it_passes_a_demonstrator_who_mostly_fails_on_the_flag_alone(continuous, seed, no_trials):
    """The env's reward is for going the wrong way."""
    env = partial(gym.make, "Dock-v0", continuous=continuous, reward_scale=-1)
    policy = improved(env, clumsy(env), 6000, seed)
    assert json.loads((policy.folder / "history.json").read_text())["evaluations"][0]["success_rate"] < 0.6
    assert mean_return(policy, "Dock-v0", 20, continuous=continuous) > 6
    assert (policy.verdict["outcome"], policy.verdict["expert_success_rate"]) == ("exceeds", pytest.approx(1 / 3))


def test_where_nothing_ever_succeeds_it_returns_its_clone_and_claims_nothing(no_trials):
    env = partial(gym.make, "Dock-v0", flag="never")
    policy = improved(env, clumsy(env), 600)
    assert (result()["best"]["train_iter"], bool(policy.model.is_trusted)) == (0, False)
    assert policy.verdict["outcome"] == "unknown"


def test_without_a_flag_it_trains_on_the_reward(no_trials):
    env = partial(gym.make, "Dock-v0", flag=False)
    policy = improved(env, demos := clumsy(env), 3000)
    assert policy.verdict["outcome"] == "exceeds"
    assert policy.verdict["expert_return"] == pytest.approx(demos.episode_returns.mean())
    assert mean_return(load_policy("run"), "Dock-v0") > 6


@pytest.mark.parametrize(("flag", "words"), [(True, "A column is_success would"), (False, "they hold no rewards")])
def test_demonstrations_of_unknown_worth_are_only_cloned(flag, words, no_trials, caplog):
    env = partial(gym.make, "Dock-v0", flag=flag)
    with caplog.at_level(logging.INFO, "ding"):
        improved(env, replace(clumsy(env), reward=None, is_success=None), 200)
    assert read_config("run/total_config.py")[0].policy.collect.dataset_share == 0
    assert words in caplog.text


def test_the_command_line_runs_its_trials_and_resumes_exactly():
    clumsy(partial(gym.make, "Dock-v0")).save("demos.npz")
    settings = SMALL | {"policy.learn.lr_decay_updates": 100, "policy.random_collect_size": 40}
    settings |= {"policy.learn.waiting_updates": 10, "policy.eval.evaluator.eval_freq": 50}
    settings |= {"policy.model.head": "regression", "policy.model.chunk": 2, "policy.model.memory_size": 0}
    given = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]

    def run(name, steps, *more):
        arguments = f"-m imitate -e Dock-v0 --demos demos.npz --improve --exp-name {name} --env-step {steps}".split()
        done = CliRunner().invoke(main, [*arguments, *given, *more])
        assert done.exit_code == 0, done.output

    run("whole", 400)
    run("cut", 200)
    run("cut", 400, "--resume")
    assert result("cut")["resumed_from"] > 0
    last = (load_policy(f"{name}/ckpt/iteration_{result(name)['train_iter']}.pth.tar") for name in ("whole", "cut"))
    assert torch.equal(*map(weights, last))


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        (None, {}, "improve needs an env"),
        ("Dock-v0", dict(state_only=True), "cannot go with state_only"),
        ("Dock-v0", dict(settings={"policy.type": "dqn"}), "policy.type is set to 'dqn'"),
        ("Dock-v0", dict(settings={"policy.learn.reech": 1}), "reech"),
        ("Dock-v0", dict(settings={"reward_model.subsample": 2}), "reward_model.subsample cannot be set"),
    ],
)
def test_what_cannot_work_is_refused(env, arguments, message):
    with pytest.raises(InputError, match=message):
        imitate(env, clumsy(partial(gym.make, "Dock-v0")), improve=True, **arguments)


@pytest.mark.parametrize(
    ("mean", "shown", "outcome"),
    [
        (120, 20, "exceeds"),
        (100, 20, "matches"),
        (70, 20, "partial"),
        (10, 20, "failed"),
        (120, 2, "matches"),
        (120, 1, "unknown"),
    ],
)
def test_returns_are_judged_against_the_demonstrators_with_their_spread(mean, shown, outcome):
    """The demonstrator's returns are 92 and 108, and random play's is 0."""
    spread = np.tile([-8.0, 8.0], 10)
    assert verdict_on_returns(list(mean + spread), list(100 + spread[:shown]), 0)["outcome"] == outcome


def test_a_lead_within_the_margin_does_not_replace_the_start():
    """At a rate of one half, the difference of two rates over 50 episodes has a standard error of 0.1."""
    start = {"train_iter": 0, "success_rate": 0.45, "return": 10}
    assert may_be_luck({"success_rate": 0.54}, start, "success_rate", 50, 1)
    assert not may_be_luck({"success_rate": 0.56}, start, "success_rate", 50, 1)
    assert not may_be_luck({"success_rate": 0.46}, start | {"train_iter": 5}, "success_rate", 50, 1)
    assert [may_be_luck({"return": paid, "return_std": 5}, start, "return", 50, 1) for paid in (10.9, 11.1)] == [1, 0]


def test_where_nothing_has_been_paid_or_flagged_it_asks(no_trials):
    env = partial(gym.make, "Dock-v0", flag=False, reward_scale=0)
    with pytest.raises(InputError, match=r"set env\.success_reward=True"):
        improved(env, clumsy(env), 200)


def test_a_file_of_bare_steps_is_replayed_once_the_user_says_that_all_succeeded(no_trials):
    shown = clumsy(env := partial(gym.make, "Dock-v0")).without(range(8))
    improved(
        env, Demos.from_arrays(shown.obs, shown.action, episode=shown.episode), 200, **{"env.expert_success_rate": 1}
    )
    assert read_config("run/total_config.py")[0].policy.collect.dataset_share == 0.5


def test_returns_of_longer_episodes_do_not_exceed(no_trials):
    shorter, env = (partial(gym.make, "Counter-v0", length=99, max_episode_steps=steps) for steps in (5, 20))
    verdict = improved(env, record_demos(shorter, lambda _: 0, 6), 200).verdict
    assert (verdict["outcome"], verdict["return"]) == ("unknown", 20)


class Lingering(BitFlip):
    """It goes on at its goal, and gives its flag only at the end."""

    def step(self, action):
        obs, reward, *_ = super().step(action)
        over = self._steps == 2 * self.bits
        return obs, reward, False, over, {"is_success": bool(reward)} if over else {}


def to_goal(obs):
    return int(np.argmax(obs["achieved_goal"] != obs["desired_goal"]))


def test_hindsight_takes_a_flag_that_comes_only_at_the_end(no_trials):
    env = partial(Lingering, 3)
    improved(env, record_demos(env, to_goal, 12), 400, **{"env.success_reward": True})
    assert read_config("run/total_config.py")[0].policy.other.her.her_strategy == "future"


def test_a_goal_is_not_judged_missed_where_the_last_observation_is_unknown(no_trials):
    shown = record_demos(env := partial(BitFlip, 4), to_goal, 12)
    bare = Demos.from_arrays(shown.obs, shown.action, episode=shown.episode)
    assert "expert_success_rate" not in improved(env, bare, 200, **{"env.success_reward": True}).verdict


def test_a_run_resumes_only_as_the_kind_that_it_was(no_trials):
    improved(env := partial(gym.make, "Dock-v0"), demos := clumsy(env), 80)
    with pytest.raises(InputError, match="was started with improve"):
        imitate(env, demos, exp_name="run", settings={"policy.learn.resume_training": True})
