"""`imitate`, on tasks that it learns in a few hundred updates."""

import logging
from collections import Counter
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from ding.builder import learners
from ding.cli.main import main
from ding.config import read_config
from ding.data import Demos
from ding.data.demos import checks
from ding.entry import imitate, load_policy, serial_pipeline
from ding.imitation.choice import Imitation
from ding.reward_model import load_reward
from ding.utils import InputError
from dizoo.toy import reach
from tests.helpers import at_random, mainly, mean_return, play, result, toward, weights
from tests.reward_model.helpers import record_expert

QUICK = {
    "policy.executor": "eager",
    "policy.model.actor_head_hidden_size": 32,
    "policy.model.critic_head_hidden_size": 32,
    "policy.learn.batch_size": 32,
    "policy.learn.learning_rate": 0.005,
    "env.n_evaluator_episode": 10,
}
CLONED = QUICK | {"policy.warm_start.updates": 200}
BRIEF = QUICK | {"policy.warm_start.updates": 10, "policy.eval.evaluator.eval_freq": 100}


def line(continuous=False, reward_scale=0):
    return lambda: gym.make("Line-v0", continuous=continuous, reward_scale=reward_scale)


@pytest.mark.parametrize(("side", "continuous"), mainly([(1, False), (-1, True)], (-1, True)))
def test_it_matches_the_expert_stops_and_leaves_a_policy_and_a_reward(side, continuous, caplog):
    demos = record_expert(side, continuous)
    with caplog.at_level(logging.INFO, "ding"):
        policy = imitate(line(continuous), demos, max_env_step=2000, exp_name="run", settings=CLONED)
    assert side * mean_return(policy, "Line-v0", continuous=continuous) > 8
    assert result()["stop"]
    assert result()["env_step"] < 2000
    assert "will refine it" in caplog.text
    assert "The policy matches the expert" in Path("run/log/run.txt").read_text()
    assert torch.equal(weights(policy), weights(load_policy("run")))
    shown = load_reward("run")(demos.obs, demos.action, demos.next_obs)
    assert shown.mean() > load_reward("run")(-demos.obs, demos.action, -demos.next_obs).mean()


@pytest.mark.parametrize("side", mainly([1, -1], -1))
def test_states_alone_are_enough(side):
    shown = play("Line-v0", toward(side), 10, continuous=True)
    np.savez("states.npz", obs=shown.obs, next_obs=shown.next_obs, truncated=shown.truncated)
    policy = imitate(line(True), "states.npz", state_only=True, max_env_step=2000, settings=QUICK)
    assert side * mean_return(policy, "Line-v0", continuous=True) > 7


def test_it_reads_its_file_once_and_clones_once_and_a_resume_does_not_clone_again(monkeypatch):
    record_expert()
    calls = Counter()
    for module, name in ((checks, "load_demos"), (learners, "clone")):
        counted = partial(
            lambda call, *given, **named: calls.update([call.__name__]) or call(*given, **named), getattr(module, name)
        )
        monkeypatch.setattr(module, name, counted)
    settings = CLONED | {"policy.learn.resume_training": True, "env.stop_value": -1}
    imitate(line(), "expert.npz", max_env_step=40, exp_name="run", settings=settings)
    assert calls == {"load_demos": 1, "clone": 1}
    imitate(line(), "expert.npz", max_env_step=80, exp_name="run", settings=settings)
    assert calls == {"load_demos": 2, "clone": 1}
    assert (result()["resumed_from"], read_config("run/total_config.py")[0].policy.learn.cloning_weight) == (20, 1)


def test_no_choice_reads_the_envs_reward():
    record_expert()
    for scale in (0, -50):
        imitate(line(reward_scale=scale), "expert.npz", max_env_step=80, exp_name=str(scale), settings=BRIEF)
    assert torch.equal(weights(load_policy("0")), weights(load_policy("-50")))
    assert result("0")["expert_distance"] == result("-50")["expert_distance"]


def test_a_task_that_cannot_be_done_gets_the_other_recipe_and_a_plain_verdict(caplog):
    """The demonstrations lie where this env never goes."""
    shown = record_expert(continuous=True)

    def stuck():
        return gym.wrappers.TransformAction(line(True)(), np.zeros_like, None)

    imitate(stuck, shown, max_env_step=80, exp_name="run", settings=BRIEF)
    assert "Imitation failed" in caplog.text
    assert read_config("run/total_config.py")[0].policy.learn.cloning_weight == 0


def test_random_demonstrations_are_not_called_matched(caplog):
    imitate(line(), play("Line-v0", at_random, 20), max_env_step=80, settings=BRIEF)
    assert "cannot be judged" in caplog.text


@pytest.mark.parametrize(("stop_value", "updates"), [(0.5, 500), (-1, 3000)])
def test_a_clone_that_is_good_enough_is_judged_again_soon(stop_value, updates):
    main_config, _ = Imitation(line(), record_expert(), False, CLONED | {"env.stop_value": stop_value}).chosen_pair()
    assert main_config["policy"]["eval"]["evaluator"]["eval_freq"] == updates


def test_another_metric_does_not_stop_at_the_distances_value():
    record_expert()
    main_config, _ = Imitation("Line-v0", "expert.npz", True, {"env.eval_metric": "return"}).chosen_pair()
    assert (main_config["env"]["eval_metric"], main_config["env"]["stop_value"]) == ("return", 1e10)


def test_an_env_that_reports_success_is_judged_by_it():
    demos = play("dizoo.toy:Reach-v0", lambda obs, _: reach.expert_action(obs), 20)
    settings = QUICK | {"policy.warm_start.updates": 500}
    imitate("dizoo.toy:Reach-v0", demos, max_env_step=40, exp_name="run", settings=settings)
    assert result()["eval_metric"] == "success_rate"
    assert result()["best"]["success_rate"] >= 0.7


def test_the_command_leaves_a_config_that_repeats_the_run():
    record_expert()
    options = [part for key, value in BRIEF.items() for part in ("--set", f"{key}={value}")]
    command = ["-m", "imitate", "-e", "Line-v0", "--demos", "expert.npz", "--env-step", "80", "--exp-name", "run"]
    assert CliRunner().invoke(main, [*command, "-s", "3", *options], catch_exceptions=False).exit_code == 0
    main_config, create_config = read_config("run/total_config.py")
    serial_pipeline((main_config | {"exp_name": "again"}, create_config), seed=3)
    last = f"ckpt/iteration_{result()['train_iter']}.pth.tar"
    assert torch.equal(weights(load_policy(f"run/{last}")), weights(load_policy(f"again/{last}")))


@pytest.mark.parametrize(
    ("env", "demos", "message"),
    [
        (gym.make("Line-v0"), "expert.npz", "a function that makes an env"),
        (lambda: 3, "expert.npz", "returns 3, which is no gymnasium.Env"),
        (partial(lambda env: env, gym.make("Line-v0")), "expert.npz", "returns the same env each time"),
        ("Line-v0", "absent.npz", "absent.npz"),
        ("Line-v0", ["expert.npz", 3], "must be a path"),
        ("CartPole-v1", "expert.npz", "does not fit the env CartPole-v1"),
        ("CartPole-v1", Demos.from_arrays([[0.0]], [0]), "does not fit the env CartPole-v1"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(env, demos, message):
    record_expert()
    with pytest.raises(InputError, match=message):
        imitate(env, demos)
    assert not Path("runs").exists()
