"""A run finds its folder and its data again, or says why not."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from ding.cli.main import main
from ding.config.files import as_source
from ding.entry import serial_pipeline
from ding.report.runs import find_groups
from ding.utils import InputError, RunError
from tests.helpers import pair, play, result, toward, weights
from tests.reward_model.helpers import section

RESUME = {"policy.learn.resume_training": True}


def ding(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def learning_from(kind, path, settings=None):
    own = {"policy.collect.data_path": path} if kind == "bc" else {"reward_model": section(kind, expert_data_path=path)}
    return pair("bc" if kind == "bc" else "dqn", "Line-v0", own | RESUME | (settings or {}))


@pytest.mark.parametrize("kind", ["red", "bc"])
def test_a_resume_takes_the_same_demonstrations_from_anywhere_and_refuses_others(kind):
    right = play("Line-v0", toward(1), 5)
    right.save("expert.npz")
    serial_pipeline(learning_from(kind, "expert.npz"), max_train_iter=3)
    play("Line-v0", toward(-1), 5).save("expert.npz")
    with pytest.raises(InputError, match=r"cannot be resumed: the content of .*data_path is not what the run was"):
        serial_pipeline(learning_from(kind, "expert.npz"), max_train_iter=6)
    right.save("saved again.hdf5")
    serial_pipeline(learning_from(kind, "saved again.hdf5"), max_train_iter=6)
    assert result()["resumed_from"] == 3


def test_neither_a_grid_nor_a_report_pools_seeds_of_two_files_with_one_name():
    play("Line-v0", toward(1), 5).save("expert.npz")
    Path("job.py").write_text(as_source(*learning_from("pwil", "expert.npz", {"max_train_iter": 3})))
    serial_pipeline(learning_from("pwil", "expert.npz", {"max_train_iter": 3, "exp_name": "run/seed0"}), 0)
    play("Line-v0", toward(-1), 5).save("expert.npz")
    done = ding("-c", "job.py", "-s", 0, "-s", 1)
    assert done.exit_code == 1
    assert "seed0 holds a run with another content of reward_model.expert_data_path" in done.stderr
    groups, _ = find_groups(["run"])
    assert [len(group.runs) for group in groups] == [1, 1]
    assert groups[0].label != groups[1].label


def test_a_report_pools_a_run_from_before_a_key_existed_with_a_newer_one():
    for seed in (0, 1):
        serial_pipeline(pair(settings={"exp_name": f"run/{seed}"}), seed, max_train_iter=3)
    older = json.loads(Path("run/0/history.json").read_text())
    del older["inputs"], older["main_config"]["policy"]["obs_norm"]
    Path("run/0/history.json").write_text(json.dumps(older))
    assert [len(group.runs) for group in find_groups(["run"])[0]] == [2]


@pytest.mark.parametrize("stray", ["out.txt", "log/slurm-1.out", "notes/.plan.1.tmp"])
def test_a_stray_file_displaces_no_run_and_is_left_alone(stray):
    (path := Path("run", stray)).parent.mkdir(parents=True)
    path.write_text("mine")
    serial_pipeline(pair(), max_train_iter=3)
    assert (result()["train_iter"], path.read_text(), list(Path().glob("run_*"))) == (3, "mine", [])


def test_a_resume_finds_a_run_that_was_displaced():
    Path("run").mkdir()
    Path("run/total_config.py").touch()
    serial_pipeline(pair(), max_train_iter=3)
    (displaced,) = Path().glob("run_*")
    serial_pipeline(pair(settings=RESUME), max_train_iter=3)
    assert result(displaced)["resumed_from"] == 3


@pytest.mark.parametrize("config", ["total_config.py", "ckpt/iteration_3.pth.tar"])
def test_a_moved_folder_goes_on_where_it_now_is_with_the_files_inside_it(config):
    play("Line-v0", toward(1), 5).save("run/expert.npz")
    settings = {"reward_model": section("pwil", expert_data_path="run/expert.npz")}
    unbroken = serial_pipeline(pair("dqn", "Line-v0", settings | {"exp_name": "unbroken"}), max_train_iter=6)
    serial_pipeline(pair("dqn", "Line-v0", settings), max_train_iter=3)
    shutil.move("run", "moved here")
    assert ding("-c", f"moved here/{config}", "--resume", "--set", "max_train_iter=6").exit_code == 0
    assert (result("moved here")["resumed_from"], Path("run").exists()) == (3, False)
    saved = torch.load("moved here/ckpt/iteration_6.pth.tar")["model"]
    assert torch.equal(torch.cat([tensor.flatten() for tensor in saved.values()]), weights(unbroken))


def test_a_name_that_the_user_chooses_wins_over_the_configs_own_folder():
    serial_pipeline(pair(), max_train_iter=3)
    ding("-c", "run/total_config.py", "--resume", "--set", "exp_name=other")
    assert result("other")["resumed_from"] == 0


@pytest.mark.parametrize(("call", "code"), [("mkdir", errno.ENOSPC), ("fsync", errno.ENOSPC), ("open", errno.EMFILE)])
def test_a_system_that_fails_at_the_start_gives_one_line_and_leaves_the_name_free(call, code, monkeypatch):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch, pytest.raises(RunError, match=rf"^The run in run [^\n]*{os.strerror(code)}"):
        patch.setattr(os, call, fail)
        serial_pipeline(pair(), max_train_iter=3)
    serial_pipeline(pair(), max_train_iter=3)
    assert result()["train_iter"] == 3
