"""The imports and habits of DI-engine's own scripts."""

import copy
import importlib
import pickle
from pathlib import Path

import pytest

import ding.entry
from ding.builder.experiment import bind_experiment
from ding.core.aliases import ENTRY_MODULES
from ding.data import load_demos
from ding.entry import collect_demo_data, eval, serial_pipeline
from ding.envs import DingEnvWrapper
from ding.reward_model import BaseRewardModel, get_reward_model_cls
from ding.utils import InputError
from tests.helpers import pair


def test_a_config_package_gives_dicts_and_still_answers_as_the_module():
    from dizoo.classic_control.cartpole.config import cartpole_dqn_config, cartpole_dqn_create_config
    from dizoo.classic_control.cartpole.config.cartpole_dqn_config import main_config

    assert cartpole_dqn_config == cartpole_dqn_config.main_config == copy.deepcopy(cartpole_dqn_config) == main_config
    assert bind_experiment((cartpole_dqn_config, cartpole_dqn_create_config)).policy.nstep == 3


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("atari.config.serial.pong", "pong_dqn"),
        ("box2d.bipedalwalker.config", "bipedalwalker_sac"),
        ("box2d.lunarlander.config", "lunarlander_dqn"),
        *[
            (f"mujoco.config.{name}_config", name)
            for name in ("ant_sac", "halfcheetah_sac", "hopper_sac", "walker2d_sac", "walker2d_ddpg")
        ],
    ],
)
def test_the_experts_that_its_gail_scripts_import(module, name):
    found = importlib.import_module(f"dizoo.{module}")
    assert getattr(found, f"{name}_config").exp_name == f"{name}_seed0"
    assert getattr(found, f"{name}_create_config").policy.type == name.rpartition("_")[2]


def test_its_modules_for_entries():
    from ding.entry.application_entry import eval as theirs

    assert theirs is eval
    assert all(
        importlib.import_module(f"ding.entry.{name}").serial_pipeline is serial_pipeline for name in ENTRY_MODULES
    )
    assert ding.entry.serial_entry.serial_pipeline is serial_pipeline


def test_its_classes_of_reward_models():
    from ding.reward_model.trex_reward_model import TrexRewardModel

    from ding.reward_model import RndRewardModel

    assert get_reward_model_cls({"type": "rnd"}) is RndRewardModel
    model = RndRewardModel(dict(hidden_size_list=[8]), "cpu", None)
    steps = [dict(obs=[float(i)], next_obs=[i + 1.0], action=0, reward=0.0, done=False) for i in range(4)]
    assert isinstance(model, BaseRewardModel)
    assert all(step["reward"] > 0 for step in model.estimate(steps))
    with pytest.raises(InputError, match="'trex' runs only in a pipeline"):
        TrexRewardModel({}, "cpu", None)


def test_evaluation_needs_no_list_of_envs_to_collect_with():
    state = serial_pipeline(pair(), max_train_iter=1).eval_mode.state_dict()
    setting = [lambda cfg: DingEnvWrapper(cfg=cfg), None, [dict(env_id="Counter-v0")] * 2]
    assert eval(pair(), env_setting=setting, state_dict=state) == 3


@pytest.mark.parametrize(("path", "data_type"), [("expert.data", "naive"), ("expert.pkl", "hdf5")])
def test_a_recording_is_where_and_what_its_scripts_expect(path, data_type):
    config = pair(settings={"policy.collect.data_type": data_type})
    collect_demo_data(config, 0, 6, path, state_dict=serial_pipeline(config, max_train_iter=1).eval_mode.state_dict())
    assert len(pickle.loads(Path(path).read_bytes())) == len(load_demos(path)) == 6
    assert data_type == "naive" or len(load_demos("expert_demos.hdf5")) == 6


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("bc", "policy.learn.learning_rate_q", 1e-3),
        ("bc", "policy.model.critic_head_hidden_size", 64),
        ("dqn", "policy.learn.learner.cfg_type", "BaseLearnerDict"),
    ],
)
def test_a_key_that_is_left_over_is_reported_and_is_no_error(name, key, value, caplog):
    caplog.set_level("INFO")
    bind_experiment(pair(name, settings={key: value}))
    assert key in caplog.text
