"""What `imitate` finds in demonstrations, when it turns to the cloner, and what it tells without an env."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from ding.cli.main import main
from ding.config import read_config
from ding.core.spec import EnvSpec
from ding.data import Demos
from ding.entry import imitate, load_policy, serial_pipeline
from ding.imitation.choice import Imitation
from ding.imitation.design import Design, Score, after_trials, from_evidence
from ding.imitation.evidence import Evidence
from ding.imitation.recipe import RECIPES
from ding.utils import InputError
from dizoo.toy import cue, obstacle, reach
from tests.helpers import play, result, toward, weights

CUE, OBSTACLE = "dizoo.toy:Cue-v0", "dizoo.toy:Obstacle-v0"
TINY = {"policy.model.hidden_size": 16, "policy.model.block_num": 1, "policy.learn.updates": 20}


def design_of(demos):
    spaces = (Box(-9, 9, column.shape[1:]) if column.ndim > 1 else Discrete(3) for column in (demos.obs, demos.action))
    return from_evidence(Evidence(demos, EnvSpec("any", *spaces))).values


def of_walks(act, episodes=30, length=60):
    """The observations are two random walks, and `act` gives the actions from those, [episode, step, 2]."""
    walks = np.random.default_rng(0).normal(0, 0.2, (episodes, length, 2)).cumsum(1).astype(np.float32)
    return Demos.from_arrays(
        walks.reshape(-1, 2), act(walks).reshape(-1, 2), episode=np.arange(episodes).repeat(length)
    )


PLAIN = {"history": 1, "memory_size": 0, "chunk": 1, "head": "regression"}


def test_an_expert_who_reacts_to_the_observation_gets_nothing_more():
    assert design_of(of_walks(np.tanh)) == PLAIN


def test_one_who_reacts_to_its_change_gets_a_history():
    assert design_of(of_walks(lambda walks: np.diff(walks, axis=1, prepend=walks[:, :1]))) == PLAIN | {"history": 2}


@pytest.mark.parametrize(("hidden", "cells"), [(False, 64), (True, 0)])
def test_a_cue_gets_a_memory_unless_it_is_hidden(hidden, cells):
    assert design_of(play(CUE, cue.demonstrator, 30, hidden=hidden)) == PLAIN | {"memory_size": cells}


@pytest.mark.parametrize(("episodes", "head"), [(40, "flow"), (10, "regression")])
def test_one_who_keeps_to_a_plan_gets_chunks_and_with_enough_steps_a_flow(episodes, head):
    design = design_of(play(OBSTACLE, obstacle.Demonstrator(), episodes))
    assert (design["history"], design["head"], design["chunk"] >= 4) == (2, head, True)


def test_a_value_that_wraps_round_is_an_angle_and_one_that_jumps_about_is_not():
    demos = of_walks(np.tanh)
    obs = np.stack([demos.obs[:, 0] % (2 * np.pi), np.random.default_rng(0).uniform(0, 6.2, len(demos))], 1)
    assert design_of(replace(demos, obs=obs))["angles"] == [0]


@pytest.mark.parametrize(
    ("success", "distance", "head"), [(0.2, 0, "regression"), (0.4, 0, "flow"), (0.4, 0.5, "regression")]
)
def test_a_trial_changes_the_design_only_by_more_than_luck_and_without_straying(success, distance, head):
    def trial(design):
        return Score(50, distance, success) if design.values["head"] == "flow" else Score(50, 0, 0.1)

    assert after_trials(Design(PLAIN), trial)[0].values == PLAIN | {"head": head}


@pytest.mark.parametrize(
    ("success", "distance", "head"), [(0.5, 0.3, "flow"), (0.5, 0.1, "regression"), (0.9, 0.3, "regression")]
)
def test_a_regression_needs_more_than_success_to_replace_a_flow(success, distance, head):
    def trial(design):
        return Score(50, 0.3, 0.1) if design.values["head"] == "flow" else Score(50, distance, success)

    assert after_trials(Design(PLAIN | {"head": "flow"}), trial)[0].values["head"] == head


@pytest.mark.parametrize(("without_noise", "kept"), [(0.55, 0.3), (0.9, 0.0)])
def test_noise_on_the_inputs_goes_where_a_trial_shows_that_it_harms(without_noise, kept):
    def trial(design):
        return Score(50, 0, 0.5 if design.values["input_noise"] else without_noise)

    assert after_trials(Design(PLAIN | {"input_noise": 0.3}), trial)[0].values["input_noise"] == kept


@pytest.mark.parametrize(("cloner", "is_kept"), [(0.8, True), (0.6, False)])
def test_a_cloner_that_succeeds_as_often_as_the_one_step_clone_is_kept(cloner, is_kept, monkeypatch):
    monkeypatch.setattr("ding.imitation.choice.score_of", lambda job: Score(85, 0.05, 0.69))
    monkeypatch.setattr("ding.imitation.cloning.Cloning.tried", lambda _, design, *__: (design, Score(50, 0, cloner)))
    monkeypatch.setattr("ding.imitation.choice.keeps_to_a_plan", lambda evidence: False)
    monkeypatch.setattr("ding.imitation.choice.needs_history", lambda evidence: False)
    monkeypatch.setitem(RECIPES["refine"]["policy"], "warm_start", {"updates": 2})
    imitation = Imitation(OBSTACLE, play(OBSTACLE, obstacle.Demonstrator(), 6), False, {})
    assert (imitation.chosen_pair()[1]["policy"]["type"] == "sequence_bc") == is_kept


def test_a_cue_that_fools_the_distance_turns_it_to_the_cloner_and_it_says_why(monkeypatch):
    """The env does not tell success, and a one-step clone goes wherever the demonstrator does."""

    class Silent(cue.Cue):
        def step(self, action):
            return *super().step(action)[:4], {}

    monkeypatch.setattr("ding.imitation.recipe.RECIPES", {"refine": {"policy": {"warm_start": {"updates": 200}}}})
    monkeypatch.setattr("ding.imitation.trials._WIDTH", 16)
    monkeypatch.setattr("ding.policy.offline.sequence_bc.SequenceBCConfig.total_updates", lambda *_: 200)
    demos, settings = (
        play(CUE, cue.demonstrator, 30, length=6),
        {"env.n_evaluator_episode": 10, "policy.executor": "eager"},
    )
    policy = imitate(lambda: gym.wrappers.TimeLimit(Silent(6), 9), demos, exp_name="run", settings=settings)
    log = Path("run/log/run.txt").read_text()
    assert "policy.model.memory_size is 64, since" in log
    assert "There is no adversarial training, since" in log
    state, actions = None, []
    for obs, has_ended in zip(demos.obs, demos.terminated, strict=True):
        action, state, _ = policy.compute_single_action(obs, state)
        state, actions = None if has_ended else state, [*actions, action]
    assert actions == demos.action.tolist()


@pytest.mark.parametrize("actions", ["dict", pytest.param("multi_discrete", marks=pytest.mark.exhaustive)])
def test_any_actions_are_cloned_and_the_config_repeats_the_run(actions):
    demos = play(OBSTACLE, obstacle.Demonstrator(), 6, actions=actions)
    settings = TINY | {"env.n_evaluator_episode": 2, "env.env_kwargs.actions": actions, "policy.model.chunk": 3}
    policy = imitate(OBSTACLE, demos, seed=3, exp_name="run", max_env_step=0, settings=settings)
    assert "policy.model.chunk is 3, since it was set so." in Path("run/log/run.txt").read_text()
    assert (result()["train_iter"], result()["verdict"]["outcome"] != "matches") == (20, True)
    main_config, create_config = read_config("run/total_config.py")
    again = serial_pipeline((main_config | {"exp_name": "again"}, create_config))
    assert torch.equal(weights(again), weights(policy))
    assert torch.equal(weights(load_policy("run")), weights(policy))


def test_states_alone_are_enough_for_any_actions():
    demos, env = play(OBSTACLE, obstacle.Demonstrator(), 3), partial(gym.make, OBSTACLE, actions="multi_discrete")
    settings = {"env.n_evaluator_episode": 2, "policy.collect.n_sample": 256, "policy.executor": "eager"}
    imitate(env, demos, state_only=True, max_env_step=256, exp_name="run", settings=settings)
    assert result()["train_iter"] > 0


@pytest.mark.parametrize(
    ("settings", "kind"), [({"policy.model.history": 3}, "sequence_bc"), ({"policy.nstep": 2}, "discrete_sac")]
)
def test_a_setting_that_only_one_way_has_chooses_that_way(settings, kind):
    assert Imitation("Line-v0", play("Line-v0", toward(1), 6), False, settings).experiment.create.policy_type == kind


def test_without_an_env_it_reports_held_out_errors_and_trains_on_everything(caplog):
    demos = of_walks(np.tanh, episodes=10)
    with caplog.at_level(logging.INFO, "ding"):
        policy = imitate(None, demos, exp_name="run", settings=TINY | {"policy.learn.updates": 300})
    radius, held = np.ptp(demos.action, axis=0) / 2, demos.episode % 5 == 4
    actions, mean = (demos.action[held] / radius).reshape(2, -1, 2), demos.action[~held].mean(0) / radius
    repeats = np.diff(actions, axis=1, prepend=np.broadcast_to(mean, (2, 1, 2)))
    errors = result()["held_out"]
    assert errors["mean_error"] == pytest.approx(np.square(actions - mean).mean(), rel=1e-3)
    assert errors["repeat_error"] == pytest.approx(np.square(repeats).mean(), rel=1e-3)
    assert errors["action_error"] < 0.1 * errors["mean_error"]
    assert policy.reader.values.count == len(demos)
    assert policy.verdict["outcome"] == result()["verdict"]["outcome"] == "unknown"
    assert Path("run/held_out.png").read_bytes().startswith(b"\x89PNG")
    assert "300 updates | loss" in caplog.text


@pytest.mark.parametrize("has_plans", [False, True])
def test_without_an_env_a_smooth_controller_gets_no_chunks(has_plans):
    if has_plans:
        demos = play(OBSTACLE, obstacle.Demonstrator(), 20)
    else:
        demos = play("dizoo.toy:Reach-v0", lambda obs, _: reach.expert_action(obs), 40)
    settings = TINY | {"policy.model.hidden_size": 32, "policy.learn.updates": 300, "policy.learn.learning_rate": 0.01}
    assert (Imitation(None, demos, False, settings).chosen_pair()[0]["policy"]["model"]["chunk"] > 1) == has_plans


def test_actions_that_nothing_predicts_do_not_beat_the_mean():
    noise = np.random.default_rng(1).normal
    imitate(None, of_walks(lambda walks: noise(size=walks.shape), episodes=10), exp_name="run", settings=TINY)
    assert result()["held_out"]["action_error"] > 0.97 * result()["held_out"]["mean_error"]


def test_the_command_needs_no_env_and_resumes_to_the_same_weights():
    play(OBSTACLE, obstacle.Demonstrator(), 4).save("one.npz")
    options = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]
    command = ["-m", "imitate", "--demos", "one.npz", "--set", "reward_model.episodes=1", "--exp-name", "run", *options]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    first, errors = load_policy("run"), result()["held_out"]
    assert first.reader.values.count == np.sum(np.load("one.npz")["episode"] == 0)
    assert CliRunner().invoke(main, [*command, "--resume"], catch_exceptions=False).exit_code == 0
    assert (result()["resumed_from"], result()["held_out"]) == (20, errors)
    assert torch.equal(weights(load_policy("run")), weights(first))


@pytest.mark.parametrize(
    ("actions", "space"),
    [
        (np.array([[0, 2], [1, 0]] * 3), MultiDiscrete([2, 3])),
        (np.float32([[0], [500]] * 3), Box(0, 500, (1,))),
        (
            {"grip": np.array([0, 1] * 3), "move": np.float32([[0.5], [1]] * 3)},
            Dict(grip=Discrete(2), move=Box(0.5, 1)),
        ),
    ],
)
def test_without_an_env_the_actions_give_their_space(actions, space):
    policy = imitate(None, Demos.from_arrays(np.arange(6.0)[:, None], actions), settings=TINY)
    assert policy.spec.action_space == space


def test_states_alone_need_an_env():
    with pytest.raises(InputError, match="state_only needs an env"):
        imitate(None, of_walks(np.tanh), state_only=True)
