import enum
import json
import math
from functools import partial
from http import HTTPStatus
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.builder.experiment import bind_experiment
from ding.config import read_config
from ding.config.files import as_source, changed_keys
from ding.config.objects import plain
from ding.entry import eval as evaluate
from ding.entry import serial_pipeline
from ding.envs import DingEnvWrapper
from ding.utils import ENV_REGISTRY, InputError
from tests.helpers import pair, result
from tests.toy_envs import Counter


class Pay(enum.Enum):
    HIGH = 5.0


class Keeper(gym.Wrapper):
    def __init__(self, env=None, kept=None):
        super().__init__(env or Counter(reward=5.0 if kept is Pay.HIGH else 1.0))
        Keeper.kept = kept


class OwnKeeper(DingEnvWrapper):
    def __init__(self, cfg):
        super().__init__(Keeper(kept=cfg.kept))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(
        gym.registry, "Keeper-v0", gym.envs.registration.EnvSpec("Keeper-v0", lambda kept: Keeper(None, kept))
    )
    monkeypatch.setitem(ENV_REGISTRY, "keeper", OwnKeeper)


def config_with(value, place="env_kwargs"):
    if place == "env_kwargs":
        return pair("dqn", "Keeper-v0", kept=value)
    if place == "wrapper":
        return pair(settings={"env.wrappers": [dict(type=Keeper, kept=value)]})
    main, create = pair(settings={"env.kept": value})
    return main, create | {"env": dict(type="keeper")}


def saved_forms(config):
    """A checkpoint and a total_config.py, which hold what a run would write."""
    main, create = bind_experiment(config).as_pair()
    json.dumps(main)
    torch.save(dict(model={}, main_config=main, create_config=create), "c.pth")
    Path("total.py").write_text(as_source(main, create))
    return "c.pth", "total.py"


@pytest.mark.parametrize("place", ["env_kwargs", "wrapper", "own key"])
def test_a_saved_config_gives_the_env_the_same_objects(place):
    value = [
        *(Pay.HIGH, HTTPStatus.OK, (1, (2, [3])), Path("maps"), {"a", "b"}, {(0, 1): Pay.HIGH}, np.float32),
        *(np.float32([[1, np.inf]]), np.zeros((0, 3), np.int8), np.float32(0.1), {"size": (4, 4)}),
    ]
    for file in saved_forms(config_with(value, place)):
        (experiment := bind_experiment(file)).env.probe()
        assert [type(item) for item in Keeper.kept[:-1] if not isinstance(item, dict)] == [
            type(item) for item in value[:-1] if not isinstance(item, dict)
        ]
        assert Keeper.kept.pop(4) == {"a", "b"}
        assert repr(Keeper.kept) == repr(value[:4] + value[5:])
        assert experiment.as_pair()[0]["env"] == read_config(file)[0]["env"]


@pytest.mark.parametrize("place", ["env_kwargs", "wrapper", "own key"])
@pytest.mark.parametrize("value", [lambda: 0, object(), gym.spaces.Discrete(2), enum.Enum("Local", "A").A])
def test_an_object_that_cannot_be_saved_asks_for_the_runs_own_config(value, place):
    for file in saved_forms(config_with(value, place)):
        with pytest.raises(InputError, match=r"kept was .* with -c"):
            bind_experiment(file).env.probe()


@pytest.mark.parametrize("wrapper", [lambda env: env, partial(lambda env: env), dict(type=lambda env: env)])
def test_so_does_such_a_wrapper(wrapper):
    for file in saved_forms(pair(settings={"env.wrappers": [wrapper]})):
        with pytest.raises(InputError, match=r"env.wrappers.0\S* was .* with -c"):
            bind_experiment(file)


def test_a_checkpoint_hands_the_env_a_function_only_with_trust():
    checkpoint, _ = saved_forms(config_with(math.sqrt))
    with pytest.raises(InputError, match=r"env.env_kwargs.kept names 'math:sqrt'.*--trust"):
        read_config(checkpoint)
    bind_experiment(read_config(checkpoint, trust=True)).env.probe()
    assert Keeper.kept is math.sqrt


def test_a_partial_is_rebuilt_and_its_function_needs_the_same_trust():
    for file in saved_forms(pair(settings={"env.wrappers": [partial(Keeper, kept=Pay.HIGH)]})):
        Keeper.kept = None
        bind_experiment(file).env.probe()
        assert Keeper.kept is Pay.HIGH
    checkpoint, _ = saved_forms(config_with(partial(math.pow, 2)))
    with pytest.raises(InputError, match=r"names 'math:pow'.*--trust"):
        read_config(checkpoint)
    bind_experiment(read_config(checkpoint, trust=True)).env.probe()
    assert Keeper.kept(3) == 8


def test_a_checkpoint_scores_as_its_run_did():
    serial_pipeline(config_with(Pay.HIGH), max_env_step=32)
    assert evaluate("run/ckpt/ckpt_best.pth.tar") == result()["eval_value"] == 15


def test_a_config_that_saved_objects_as_text_is_the_same_run_and_is_not_played():
    main, create = bind_experiment(config_with([Pay.HIGH, (1, 2), np.ones(2)])).as_pair()
    older = plain(main)
    assert older["env"]["env_kwargs"] == {"kept": ["<Pay.HIGH: 5.0>", [1, 2], [1.0, 1.0]]}
    assert not changed_keys(older, main)
    with pytest.raises(InputError, match=r"env\.env_kwargs\.kept\.0 is the text '<Pay\.HIGH: 5\.0>'"):
        bind_experiment((older, create)).env.require_same_env()
