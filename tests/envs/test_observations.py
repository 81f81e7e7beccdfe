"""Every kind of observation, through policies, demonstrations and reward models."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.core.observations import Packer, image_shape, plain_arrays
from ding.data import Demos, load_demos
from ding.entry import collect_demo_data, serial_pipeline
from ding.model.spaces import flat_features
from ding.reward_model import load_reward
from ding.utils import InputError
from tests.helpers import at_random, built, fast, mainly, mean_return, pair, play, policy_cases, result
from tests.reward_model.helpers import BONUSES, IMITATORS, section
from tests.toy_envs import VIEWS

NARROW = {"policy.model.encoder_hidden_size_list": [16, 16, 16, 32]}


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((84, 84, 4), (4, 84, 84)),
        ((4, 84, 84), (4, 84, 84)),
        ((210, 160, 3), (3, 210, 160)),
        ((3, 210, 160), (3, 210, 160)),
        ((10, 10, 12), (12, 10, 10)),
        ((4, 96, 96, 3), (12, 96, 96)),
        ((64, 48), (1, 64, 48)),
        ((7, 7, 3), None),
        ((128,), None),
    ],
)
def test_the_channel_order_is_told_from_the_shape(shape, expected):
    assert image_shape(gym.spaces.Box(0, 255, shape, np.uint8)) == expected


@pytest.mark.parametrize("view", VIEWS)
def test_features_are_gymnasiums_flat_form_with_images_scaled_and_channels_first(view):
    space = VIEWS[view][0]
    space.seed(0)
    obs = space.sample()
    found = flat_features(torch.from_numpy(Packer(space).pack_one(obs)), space)[0].numpy()
    if view in ("channels last", "stacked colour"):
        expected = np.moveaxis(obs, -1, -3).ravel() / 255
    elif view == "dict with an image":
        joints = gym.spaces.flatten(space["joints"], obs["joints"])
        expected = np.append(obs["camera"].transpose(2, 0, 1).ravel() / 255, joints)
    else:
        expected = gym.spaces.flatten(space, obs) / (255 if space.dtype == np.uint8 else 1)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("view", "suffix"),
    mainly(
        [(view, suffix) for view in VIEWS for suffix in (".npz", ".pkl")],
        *[("channels last", ".npz"), ("multi discrete", ".pkl"), ("tuple", ".pkl"), ("dict with an image", ".npz")],
    ),
)
def test_an_expert_learns_is_recorded_and_is_cloned(view, suffix):
    settings = {**NARROW, "policy.learn.learning_rate": 0.003}
    config = pair("dqn", "Views-v0", settings, view=view)
    expert = serial_pipeline(config, max_train_iter=90)
    assert mean_return(expert, "Views-v0", 20, view=view) == 1

    collect_demo_data(config, 0, 60, f"expert{suffix}", state_dict=expert.collect_mode.state_dict())
    settings |= {"policy.collect.data_path": f"expert{suffix}", "policy.learn.train_epoch": 30}
    assert mean_return(serial_pipeline(pair("bc", "Views-v0", settings, view=view)), "Views-v0", 20, view=view) == 1


# Those of sequence_rl are its clone's, which it keeps as they are.
@pytest.mark.parametrize(("name", "continuous"), [case for case in policy_cases(True) if case[0] != "sequence_rl"])
@pytest.mark.parametrize("view", ["channels last", "dict with an image"])
def test_every_policy_trains_its_convolutions(name, continuous, view):
    settings = fast(name)
    config = pair(name, "Views-v0", settings, view=view, continuous=continuous)
    before = dict(built(name, "Views-v0", settings, view=view, continuous=continuous)[0].model.named_parameters())
    policy = serial_pipeline(config, max_train_iter=4)
    kernels = {key: weight for key, weight in policy.model.named_parameters() if weight.ndim == 4}
    assert kernels
    assert not any(torch.equal(weight, before[key]) for key, weight in kernels.items())
    assert np.isfinite(mean_return(policy, "Views-v0", 2, view=view, continuous=continuous))


@pytest.mark.parametrize("kind", IMITATORS + BONUSES)
@pytest.mark.parametrize("view", ["channels last", "dict", "tuple", "multi discrete", "dict with an image"])
def test_reward_models_take_them_or_say_why_not(kind, view, monkeypatch):
    monkeypatch.setattr("ding.reward_model.diagnostics.ROWS", 24)
    demos = play("Views-v0", at_random, 30, view=view)
    demos.save("expert.npz")
    config = pair("discrete_sac", "Views-v0", {"reward_model": section(kind)}, view=view)
    if kind in ("pwil", "pdeil") and view in ("channels last", "dict with an image"):
        with pytest.raises(InputError, match=f"reward_model.type '{kind}' measures distances"):
            serial_pipeline(config)
        return
    serial_pipeline(config, max_train_iter=4)
    assert result()["train_iter"] == 4
    if kind != "sqil":
        reward, env = load_reward("run"), gym.make("Views-v0", view=view)
        env = reward.wrap(env)
        env.reset(seed=10_000)
        first = [column[:1] for column in (demos.obs, demos.action, demos.next_obs, demos.terminated, demos.reward)]
        assert env.step(demos.action[0])[1] == pytest.approx(reward(*first)[0])


def test_dict_observations_are_records_that_a_file_keeps():
    columns = {"x": np.arange(6).reshape(3, 2), "inner": {"y": [0.5, 1.5, 2.5]}}
    rows = [{"x": [2 * i, 2 * i + 1], "inner": {"y": i + 0.5}} for i in range(3)]
    Demos.from_arrays(columns, [0, 1, 0]).save("a.npz")
    for demos in (load_demos("a.npz"), Demos.from_arrays(rows, [0, 1, 0])):
        assert [part.tolist() for part in plain_arrays(demos.next_obs)] == [[[2, 3], [4, 5], [4, 5]], [1.5, 2.5, 2.5]]


def test_demonstrations_that_lack_a_part_are_refused_by_its_name():
    Demos.from_arrays({"a": [0, 1]}, [0, 0]).save("expert.npz")
    with pytest.raises(InputError, match=r"expert\.npz does not fit the env Views-v0: the part b is missing"):
        built("dqn", "Views-v0", {"reward_model": section("gail")}, view="dict")


def test_dict_observations_cross_from_worker_processes():
    main, create = pair("dqn", "Views-v0", view="dict with an image")
    policies = [
        serial_pipeline((main, {**create, "env_manager": {"type": kind}}), max_train_iter=3)
        for kind in ("base", "subprocess")
    ]
    torch.testing.assert_close(*(policy.collect_mode.state_dict() for policy in policies), atol=0, rtol=0)


def test_an_unsupported_space_is_refused_by_its_key():
    space = gym.spaces.Dict({"mission": gym.spaces.Text(5)})
    wrapper = dict(type="TransformObservation", func=str, observation_space=space)
    with pytest.raises(InputError, match=r"Text.* as observation_space\.mission"):
        built(settings={"env.wrappers": [wrapper]})


def test_hidden_indices_are_zero_in_the_env_and_ignored_by_the_policy():
    policy, _ = built("sac", "Pendulum-v1", {"env.hide_obs": [2]})
    slow, quick, elsewhere = (policy.compute_single_action(obs)[0] for obs in ([1, 0, 0], [1, 0, 7], [0, 1, 0]))
    assert slow == quick != elsewhere
    collect_demo_data(
        pair("sac", "Pendulum-v1", {"env.hide_obs": [2]}), 0, 9, "a.npz", state_dict=policy.collect_mode.state_dict()
    )
    assert (load_demos("a.npz").obs != 0).any(0).tolist() == [True, True, False]
    with pytest.raises(InputError, match=r"env\.hide_obs is \[3\]"):
        built("sac", "Pendulum-v1", {"env.hide_obs": [3]})
