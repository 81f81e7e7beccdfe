import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.data import Demos, load_demos
from ding.entry import Callback, serial_pipeline_dagger
from ding.utils import InputError
from tests.helpers import built, mean_return, pair, result, weights


def config(env="Line-v0", more=None, **env_kwargs):
    settings = {"policy.executor": "eager", "policy.learn.train_epoch": 8, "policy.learn.learning_rate": 0.01}
    return pair("bc", env, settings | (more or {}), **env_kwargs)


@pytest.mark.parametrize("side", [-1, 1])
def test_the_policy_learns_the_experts_labels_and_those_are_saved(side):
    seen = []

    def expert(obs):
        seen.append(obs)
        return [3.0 * side]

    policy = serial_pipeline_dagger(config(continuous=True), expert, rounds=3, steps_per_round=24)
    assert side * mean_return(policy, "Line-v0", continuous=True) > 8
    labels = load_demos("run/expert_labels.npz")
    assert len(seen) == len(labels) == result()["env_step"] == 72
    assert (labels.action == side).all()


def test_the_learner_drives_more_and_more_and_the_label_is_not_what_it_did():
    frozen = config(more={"policy.learn.learning_rate": 0, "env.collector_env_num": 1}, continuous=True)
    serial_pipeline_dagger(frozen, lambda obs: -np.sign(obs), rounds=4, steps_per_round=60)
    labels = load_demos("run/expert_labels.npz")
    assert np.array_equal(labels.action, -np.sign(labels.obs))
    by_expert = np.isclose(labels.next_obs - labels.obs, 0.2 * labels.action).reshape(4, 60).mean(1)
    assert by_expert == pytest.approx([1, 0.5, 0.25, 0.125], abs=0.15)


def test_it_starts_from_the_file_of_demonstrations():
    def trained(**more):
        settings = config(more={"policy.collect.data_path": "start.npz"} | more, continuous=True)
        return serial_pipeline_dagger(settings, lambda obs: [1.0], rounds=1, steps_per_round=12)

    obs = np.random.default_rng(0).uniform(-1, -0.4, (200, 1)).astype(np.float32)  # where the expert never goes
    Demos.from_arrays(obs, -np.ones_like(obs)).save("start.npz")
    policy = trained()
    left, right = (policy.compute_single_action(np.float32([place]))[0].item() for place in (-0.8, 0.8))
    assert left < -0.5 and right > 0.5
    assert len(load_demos("run/expert_labels.npz")) == result()["env_step"] == 12
    Demos.from_arrays(obs, np.ones_like(obs)).save("start.npz")
    with pytest.raises(InputError, match=r"content of policy\.collect\.data_path"):
        trained(**{"policy.learn.resume_training": True})


def test_it_resumes_exactly():
    class Stop(Callback):
        def on_round(self, trainer, metrics):
            if trainer.env_step > 24:
                trainer.stop()

    def trained(*callbacks, **more):
        settings = config(more={"policy.learn.resume_training": True} | more)
        return serial_pipeline_dagger(
            settings, lambda obs: 2 * int(obs[0] < 0.3), rounds=3, steps_per_round=24, callbacks=callbacks
        )

    trained(Stop())
    assert torch.equal(weights(trained()), weights(trained(exp_name="whole")))


def test_after_a_failure_an_expert_keeps_its_memory_and_is_asked_nothing_again():
    class Expert:
        calls, fails_at = 0, None

        def compute_single_action(self, obs, state, prev_reward):
            if self.calls == self.fails_at:
                raise KeyError("no answer")
            self.calls += 1
            state = np.zeros(1) if state is None else state + 1 + prev_reward
            return np.sin(state), state, {}

    def trained(expert, **more):
        settings = config(more={"policy.learn.resume_training": True} | more, continuous=True)
        return weights(serial_pipeline_dagger(settings, expert, rounds=2, steps_per_round=20))

    expert = Expert()
    expert.fails_at = 30
    with pytest.raises(KeyError):
        trained(expert)
    expert.fails_at = None
    assert torch.equal(trained(expert), trained(Expert(), exp_name="whole"))
    assert expert.calls == 40


def test_a_killed_run_keeps_the_labels_of_its_finished_rounds():
    def expert(obs):
        seen.append(obs)
        if len(seen) == 25:
            shutil.copytree("run", "killed")
        return 0

    seen = []
    for more in ({}, {"exp_name": "killed", "policy.learn.resume_training": True}):
        serial_pipeline_dagger(config(more=more), expert, rounds=2, steps_per_round=20)
    assert len(seen) == 40 + 20


def test_a_recurrent_expert_is_told_the_action_that_was_taken(monkeypatch):
    expert, told = built("rnn_sac", "Line-v0", continuous=True)[0], []
    act = expert.compute_single_action

    def noting(obs, state, prev_action=None, prev_reward=None, **_):
        told.append(prev_action)
        return act(obs, state, prev_action, prev_reward)

    monkeypatch.setattr(expert, "compute_single_action", noting)
    settings = config(more={"env.collector_env_num": 1, "policy.learn.train_epoch": 1}, continuous=True)
    serial_pipeline_dagger(settings, expert, rounds=3, steps_per_round=4)
    labels = load_demos("run/expert_labels.npz")
    assert 0.2 * np.array(told[1:]) == pytest.approx((labels.next_obs - labels.obs)[:-1], abs=1e-5)


def test_an_expert_that_was_trained_under_act_scale_labels_in_the_envs_units():
    expert = built("sac", "Pendulum-v1", {"env.act_scale": True})[0]
    serial_pipeline_dagger(config("Pendulum-v1"), expert, rounds=1, steps_per_round=10)
    labels = load_demos("run/expert_labels.npz")
    own = np.array([expert.compute_single_action(obs)[0] for obs in labels.obs])
    assert labels.action == pytest.approx(2 * own, rel=1e-4)


def test_the_labels_keep_the_envs_masks():
    (taxi,) = (name for name in gym.registry if name.startswith("Taxi"))
    serial_pipeline_dagger(config(taxi), lambda _: 0, rounds=1, steps_per_round=10)
    labels = load_demos("run/expert_labels.npz")
    assert np.array_equal(labels.action_mask, [*map(gym.make(taxi).unwrapped.action_mask, labels.obs)])


def test_an_env_that_fails_and_starts_again_is_labelled_for_where_it_then_is():
    settings = config("Fragile-v0", {"env.manager.max_retry": 1}, fault="raise", fault_at=5, continuous=True)
    settings[0]["env"]["evaluator_env_num"] = 0
    serial_pipeline_dagger(settings, lambda obs: obs, rounds=1, steps_per_round=20)
    labels = load_demos("run/expert_labels.npz")
    assert np.array_equal(labels.action, labels.obs)


def test_an_expert_is_shown_the_parts_of_a_tuple():
    seen = []
    serial_pipeline_dagger(config("Blackjack-v1"), lambda obs: seen.append(obs) or 0, rounds=1, steps_per_round=20)
    assert {(type(obs), len(obs)) for obs in seen} == {(tuple, 3)}


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="needs 'bc'"):
        serial_pipeline_dagger(pair("dqn"), abs)
    with pytest.raises(InputError, match=r"act returned 7, but the env acts in Discrete\(3\)"):
        serial_pipeline_dagger(config(), lambda _: 7)
