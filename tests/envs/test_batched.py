from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from ding.entry import serial_pipeline
from ding.envs.manager import EnvManager
from ding.envs.presets import AtariConfig, CartPoleConfig, GymnasiumConfig
from ding.utils import InputError
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluation_seeds
from tests.helpers import pair


def played(kind, config=None, length=260):
    """One env balances until its time limit, and the others fall."""

    def actor(obs):
        return {"action": np.array([obs[0].ravel()[2:4].sum() > 0, 0, 1], int)}

    with EnvManager.start(config or CartPoleConfig(), kind, 3, evaluation_seeds(0, 3), "train") as envs:
        return Collector(envs, actor).collect(length)


def with_manager(kind, *args, **kwargs):
    main, create = pair("dqn", *args, **kwargs)
    return main, create | {"env_manager": dict(type=kind)}


def test_envpools_transitions_are_true():
    steps = played("env_pool")
    ended = steps["terminated"] | steps["truncated"]
    assert np.array_equal(ended[:-1], steps["first"][1:])
    assert np.array_equal(steps["next_obs"][:-1][~ended[:-1]], steps["obs"][1:][~ended[:-1]])
    assert abs(steps["obs"][steps["first"]]).max() <= 0.05 < 0.2 < abs(steps["next_obs"][:, 1][ended[:, 1], 2]).min()
    assert steps["env_reward"].all()
    assert steps["truncated"][199, 0]
    assert played("env_pool", AtariConfig(env_id="PongNoFrameskip-v4"), 2)["obs"].shape == (2, 3, 4, 84, 84)


@pytest.mark.parametrize(
    ("kind", "env_id", "settings", "message"),
    [
        ("native", "CartPole-v1", {"env.hide_obs": [1]}, "cannot apply env.hide_obs"),
        ("native", "Acrobot-v1", {}, "Acrobot-v1 has no vector entry point"),
        ("env_pool", "Line-v0", {}, "EnvPool has no Line-v0"),
    ],
)
def test_what_they_cannot_run_is_refused(kind, env_id, settings, message):
    with pytest.raises(InputError, match=message):
        serial_pipeline(with_manager(kind, env_id, settings))


def pool_settings(config):
    with EnvManager.start(config, "env_pool", 1, evaluation_seeds(0, 1), "train") as envs:
        envs.reset()
        return envs._envs._pool.config


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (AtariConfig(env_id="ALE/Pong-v5"), dict(repeat_action_probability=0.25, max_episode_steps=27_000)),
        (AtariConfig(env_id="SpaceInvadersNoFrameskip-v4"), dict(repeat_action_probability=0, task="space_invaders")),
        (GymnasiumConfig(env_id="Ant-v3"), dict(use_contact_force=True)),
        (GymnasiumConfig(env_id="FrozenLake8x8-v1"), dict(size=8, max_episode_steps=200)),
    ],
)
def test_envpool_is_given_the_ids_own_settings(config, expected):
    assert pool_settings(config).items() >= expected.items()


def test_an_id_that_the_user_changed_is_followed_or_refused(monkeypatch):
    kind, stock = "env_pool", gym.spec("CartPole-v0")
    monkeypatch.setitem(gym.registry, stock.id, replace(stock, max_episode_steps=4))
    assert played(kind, length=4)["truncated"].all(1).tolist() == [False, False, False, True]
    monkeypatch.setitem(gym.registry, stock.id, replace(stock, kwargs={"sutton_barto_reward": True}))
    with pytest.raises(InputError, match="cannot apply sutton_barto_reward"):
        played(kind)
    monkeypatch.setitem(gym.registry, stock.id, replace(stock, entry_point=lambda: gym.make("CartPole-v1")))
    with pytest.raises(InputError, match="cannot run the class"):
        played(kind)
    monkeypatch.setitem(gym.registry, stock.id, replace(stock, entry_point=lambda: gym.make("CartPole-v1").unwrapped))
    with pytest.raises(InputError, match="'native' cannot run the class"):
        serial_pipeline(with_manager("native", stock.id))
