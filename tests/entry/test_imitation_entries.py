import copy
from pathlib import Path

import pytest
import torch

from ding.data import load_demos
from ding.entry import (
    collect_demo_data,
    serial_pipeline,
    serial_pipeline_gail,
    serial_pipeline_reward_model_offpolicy,
    serial_pipeline_reward_model_onpolicy,
)
from ding.utils import InputError
from dizoo.classic_control.cartpole.config import (
    cartpole_dqn_config,
    cartpole_ppo_icm_config,
    cartpole_ppo_offpolicy_config,
    cartpole_rnd_onppo_config,
)
from tests.helpers import pair, play, result, toward


def stock(module):
    return copy.deepcopy([module.main_config, module.create_config])


@pytest.mark.parametrize(
    "section",
    [
        pytest.param(
            dict(type="pdeil", alpha=0.5, discrete_action=False, expert_data_path="expert_data.pkl"),
            marks=pytest.mark.exhaustive,
        ),
        dict(type="gail", input_size=5, hidden_size=64, batch_size=64, data_path="."),
        pytest.param(
            dict(type="pwil", s_size=4, a_size=2, sample_size=500, expert_data_path="expert_data.pkl"),
            marks=pytest.mark.exhaustive,
        ),
        pytest.param(
            dict(type="red", sample_size=5000, input_size=5, hidden_size=64, update_per_collect=200, data_path="."),
            marks=pytest.mark.exhaustive,
        ),
    ],
    ids=lambda section: section["type"],
)
def test_di_engines_flow_from_a_barely_trained_expert(section):
    expert = serial_pipeline(stock(cartpole_ppo_offpolicy_config), seed=0, max_train_iter=2)
    state = expert.collect_mode.state_dict()
    collect_demo_data(stock(cartpole_ppo_offpolicy_config), 0, 1500, "expert_data.pkl", state_dict=state)

    main, create = stock(cartpole_dqn_config)
    main.policy.collect.n_sample, main.reward_model, create.reward_model = 128, section, dict(type=section["type"])
    serial_pipeline_reward_model_offpolicy((main, create), seed=0, max_train_iter=2)
    assert result(main.exp_name)["train_iter"] >= 2


@pytest.mark.parametrize(
    ("module", "entry"),
    [
        (cartpole_rnd_onppo_config, serial_pipeline_reward_model_onpolicy),
        (cartpole_ppo_icm_config, serial_pipeline_reward_model_offpolicy),
    ],
)
def test_the_stock_exploration_configs_update_their_models(module, entry):
    entry(stock(module), max_train_iter=2)
    last = torch.load(f"{module.main_config.exp_name}/ckpt/iteration_16.pth.tar")
    assert last["reward_model"][module.create_config.reward_model.type]["optimizer"]["total"].any()


def test_the_two_dicts_must_agree_on_the_type():
    main, create = pair(settings={"reward_model.type": "rnd"})
    with pytest.raises(InputError, match="'rnd' in the main config, but 'icm' in the create config"):
        serial_pipeline((main, {**create, "reward_model": dict(type="icm")}))


def test_serial_pipeline_gail_records_its_expert_first():
    serial_pipeline(pair("ppo", "Line-v0", {"exp_name": "expert"}), max_train_iter=1)
    section = dict(type="gail", data_path="data", expert_model_path="expert/ckpt/ckpt_best.pth.tar", collect_count=50)
    serial_pipeline_gail(pair("dqn", "Line-v0", {"reward_model": section}), pair("ppo", "Line-v0"), max_train_iter=2)
    assert len(load_demos("data/expert_data.pkl")) == 50
    assert result()["train_iter"] == 32

    before = Path("data/expert_data.pkl").read_bytes()
    with pytest.raises(InputError, match="input_size"):
        config = pair("dqn", "Line-v0", {"reward_model": {**section, "collect_count": 9, "input_size": 77}})
        serial_pipeline_gail(config, pair("ppo", "Line-v0"))
    assert Path("data/expert_data.pkl").read_bytes() == before


def test_without_collect_data_the_file_is_used_as_it_is_and_no_expert_is_loaded():
    play("Line-v0", toward(1), 3).save("expert_data.pkl")
    before = Path("expert_data.pkl").read_bytes()
    section = dict(type="gail", data_path=".", expert_model_path="absent.pth.tar")
    serial_pipeline_gail(
        pair("dqn", "Line-v0", {"reward_model": section}), "absent.py", max_train_iter=2, collect_data=False
    )
    assert Path("expert_data.pkl").read_bytes() == before
    assert result()["train_iter"] == 32
