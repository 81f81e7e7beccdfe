import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.core.spec import EnvSpec
from ding.entry import load_policy, serial_pipeline, serial_pipeline_llm
from ding.utils import InputError
from tests.helpers import CLONERS, family_cases, mean_return, pair, play, toward, weights
from tests.llm.tiny import config as language_config
from tests.pipeline.test_trainer import Dropping
from tests.reward_model.helpers import section
from tests.toy_envs import VIEWS


@pytest.mark.parametrize(("name", "continuous"), family_cases())
def test_a_checkpoint_alone_gives_the_policy_without_its_env_or_its_demonstrations(name, continuous, monkeypatch):
    play("Line-v0", toward(1), 5, continuous=continuous).save("expert.npz")
    settings = {"policy.collect.data_path": "expert.npz"} if name in CLONERS else {"reward_model": section("pwil")}
    config = pair(name, "Line-v0", settings | {"policy.obs_norm": True}, continuous=continuous)
    trained = serial_pipeline(config, max_train_iter=3)
    shutil.move(f"run/ckpt/iteration_{trained.runtime.clock.train_iter}.pth.tar", "alone.pth.tar")
    shutil.rmtree("run")
    Path("expert.npz").unlink()
    with monkeypatch.context() as patch:
        patch.delitem(gym.registry, "Line-v0")
        loaded = load_policy("alone.pth.tar")
    assert torch.equal(weights(loaded), weights(trained))
    assert mean_return(loaded, "Line-v0", 2, continuous=continuous) == mean_return(
        trained, "Line-v0", 2, continuous=continuous
    )
    assert [path.name for path in Path().iterdir()] == ["alone.pth.tar"]


def test_a_folder_gives_its_best_policy_and_leaves_the_global_generators_alone():
    config = pair("dqn", "CartPole-v1", {"policy.eval.evaluator.eval_freq": 9, "policy.learn.learning_rate": 0.03})
    serial_pipeline(config, max_train_iter=45)
    before = torch.get_rng_state()
    found = load_policy("run").eval_mode.state_dict()["model"]
    assert torch.equal(torch.get_rng_state(), before)
    torch.testing.assert_close(found, torch.load("run/ckpt/ckpt_best.pth.tar")["model"], atol=0, rtol=0)
    with pytest.raises(InputError, match=r"is not the folder of a run.*inside it: run"):
        load_policy(".")


def test_a_users_model_is_asked_for_and_filled():
    trained = serial_pipeline(pair(), model=Dropping(), max_train_iter=3)
    with pytest.raises(InputError, match="Pass a new one of that class as model="):
        load_policy("run")
    assert torch.equal(weights(load_policy("run", model=Dropping())), weights(trained))


def test_a_language_model_loads():
    trained = serial_pipeline_llm(language_config(), max_train_iter=2)
    assert torch.equal(weights(load_policy("run/ckpt/iteration_2.pth.tar")), weights(trained))


@pytest.mark.parametrize("space", [*(space for space, _ in VIEWS.values()), gym.spaces.MultiDiscrete([2], np.int32)])
def test_a_spec_comes_back_from_a_file_as_it_was(space):
    spec = EnvSpec(
        "any", space, gym.spaces.Box(np.float64([-1, 0]), np.float64([np.inf, 2]), dtype=np.float64), 7, (1,)
    )
    torch.save(spec.as_content(), "spec.pt")
    assert EnvSpec.from_content(torch.load("spec.pt", weights_only=True)) == spec
