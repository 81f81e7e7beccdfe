"""Files that earlier versions wrote. They must open, whole, in this one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ding import entry
from ding.config import read_config
from ding.data import load_demos
from ding.report import write_report
from tests.formats.make_fixtures import RUNS, actions, rewards
from tests.helpers import result


@pytest.fixture(params=["v1", "v2"], autouse=True)
def expected(request, scratch_folder):
    shutil.copytree(Path(__file__).with_name(request.param), ".", dirs_exist_ok=True)
    return dict(np.load("expected.npz"))


@pytest.mark.parametrize("name", ["demos.npz", "demos.pkl", "demos.hdf5"])
def test_demonstrations(name, expected):
    demos = load_demos(name)
    for found, key in ((demos.obs, "obs"), (demos.action, "action"), (demos.episode_returns, "returns")):
        assert np.array_equal(found, expected[key])


@pytest.mark.parametrize("name", [*RUNS, "llm"])
def test_checkpoints_evaluate_act_and_resume(name, expected, caplog):
    (checkpoint,), before = Path(name, "ckpt").glob("iteration_*"), result(name)
    assert entry.eval(read_config(checkpoint, trust=True)) == pytest.approx(before["eval_value"], abs=1e-3)
    config = read_config(checkpoint, trust=True)
    config[0].policy.learn.resume_training = True
    train = entry.serial_pipeline_llm if name == "llm" else entry.serial_pipeline
    if name != "llm":
        np.testing.assert_allclose(actions(train(config)), expected[name], atol=1e-5)
    config[0].update(max_env_step=10**6, max_train_iter=before["train_iter"] + 1)
    train(config)
    assert result(name)["train_iter"] > result(name)["resumed_from"] == before["train_iter"]
    assert "not repeatable" not in caplog.text


def test_a_learned_reward(expected):
    np.testing.assert_allclose(rewards("dqn"), expected["rewards"], atol=1e-4)


def test_results():
    write_report(["dqn"], None)
    assert str(result("dqn")["eval_value"]) in Path("dqn/report_summary.csv").read_text()
