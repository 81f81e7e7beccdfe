"""Several runs under one name: which of them the name means, and that each keeps what is its own."""

import json
import logging
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from ding import entry
from ding.cli.main import main
from ding.config import read_config
from ding.config.files import as_source
from ding.data import load_demos
from ding.reward_model import load_reward
from ding.utils import InputError
from tests.helpers import pair, play, result, toward, weights
from tests.toy_envs import Line

RESUME = {"policy.learn.resume_training": True}
HOOK = "policy.learn.learner.hook"


def trained(seed, settings=None, updates=2):
    settings = {"policy.learn.update_per_collect": 1} | (settings or {})
    return entry.serial_pipeline(pair("dqn", "Line-v0", settings), seed, max_train_iter=updates)


def same(policy, folder):
    return torch.equal(weights(entry.load_policy(policy.folder / "ckpt")), weights(entry.load_policy(folder)))


def test_a_name_means_the_newest_run_and_a_policys_folder_its_own(caplog):
    first, second, third = map(trained, range(3))
    with caplog.at_level(logging.INFO, "ding"):
        assert same(third, "run")
    assert str(third.folder) in caplog.text
    assert same(first, first.folder) and same(second, second.folder) and not same(first, "run")
    assert entry.load_policy("run").folder == third.folder


def test_a_run_that_takes_a_freed_name_is_the_newest():
    first, _ = trained(0), trained(1)
    shutil.rmtree(first.folder)
    assert same(trained(2), "run")


def test_resuming_a_name_goes_on_with_the_newest_run_and_a_runs_own_config_with_that_run():
    first, second = trained(0), trained(0, updates=4)
    assert trained(0, RESUME, updates=6).folder == second.folder
    assert (result(first.folder)["train_iter"], result(second.folder)["resumed_from"]) == (2, 4)

    command = ["-c", "run/total_config.py", "--resume", "--set", "max_train_iter=3"]
    assert CliRunner().invoke(main, command).exit_code == 0
    assert (result(first.folder)["train_iter"], result(second.folder)["train_iter"]) == (3, 6)


def test_a_name_means_the_newest_runs_reward():
    play("Line-v0", toward(1), 2).save("expert.npz")
    settings = {"reward_model": dict(type="gail", expert_data_path="expert.npz", update_per_collect=1)}
    first, second = trained(0, settings), trained(1, settings)
    paid = [load_reward(folder)([[0.5]], [1], [[0.5]]) for folder in ("run", second.folder, first.folder)]
    assert paid[0] == paid[1] != paid[2]


@pytest.mark.parametrize("place", [{}, {"data_path": "shared"}, {"data_path": "run"}])
def test_each_gail_run_keeps_the_recording_that_it_learned_from(place):
    expert = pair("dqn", "Line-v0", {"exp_name": "expert"})
    entry.serial_pipeline(expert, max_train_iter=1)
    reward = dict(
        type="gail", expert_model_path="expert/ckpt/ckpt_best.pth.tar", collect_count=24, update_per_collect=1
    )

    def run(seed, updates=1, **settings):
        config = pair(
            "dqn", "Line-v0", {"reward_model": reward | place, "policy.learn.update_per_collect": 1} | settings
        )
        return entry.serial_pipeline_gail(config, expert, seed, max_train_iter=updates).folder

    def recording(folder):
        (file,) = [*folder.glob("expert_data*.pkl"), *folder.glob("demos_*.npz")]
        return load_demos(file).obs

    before = recording(first := run(0))
    assert not np.array_equal(recording(second := run(1)), before)
    assert np.array_equal(recording(first), before)
    assert result(run(0, 2, exp_name=first, **RESUME))["resumed_from"] == 1
    assert run(1, 2, **RESUME) == second


def test_a_resume_does_not_start_anew_over_a_run_that_has_only_its_best_checkpoint():
    trained(0, updates=3)
    for file in Path("run/ckpt").glob("iteration_*"):
        file.unlink()
    with pytest.raises(InputError, match="no iteration_N checkpoint"):
        trained(0, RESUME)
    assert result()["train_iter"] == 3


def test_a_grid_accepts_an_older_run_that_lacks_a_setting_and_holds_a_secret():
    gym.register("RentedLine-v0", lambda api_key: Line(), max_episode_steps=12)
    Path("c.py").write_text(as_source(*pair("dqn", "RentedLine-v0", {"max_env_step": 32}, api_key="abc")))
    assert CliRunner().invoke(main, command := ["-c", "c.py", "-s", "0", "-s", "1"]).exit_code == 0
    history = json.loads((file := Path("run/seed0/history.json")).read_text())
    del history["main_config"]["policy"]["other"]["eps"]
    history["main_config"]["env"]["env_kwargs"]["api_key"] = "abc"
    file.write_text(json.dumps(history))
    assert CliRunner().invoke(main, command).exit_code == 0


def test_checkpoints_that_were_asked_for_keep_their_weights():
    trained(0, {f"{HOOK}.save_ckpt_after_iter": 1}, updates=6)
    assert len({weights(entry.load_policy(f"run/ckpt/iteration_{n}.pth.tar")).sum().item() for n in range(7)}) == 7
    assert len(list(Path("run/ckpt").glob("replay_*"))) == 3


def test_a_seed_in_the_config_takes_effect_unless_another_is_given():
    config = pair("dqn", "Line-v0", {"seed": 5, "max_train_iter": 1, "policy.learn.update_per_collect": 1})
    assert torch.equal(weights(entry.serial_pipeline(config)), weights(trained(5, updates=1)))
    assert torch.equal(weights(entry.serial_pipeline(config, 0)), weights(trained(0, updates=1)))
    Path("config.py").write_text(as_source(*config))
    for flags, seed in (([], 5), (["-s", "0"], 0)):
        assert CliRunner().invoke(main, ["-c", "config.py", "--exp-name", f"with{seed}", *flags]).exit_code == 0
        assert read_config(f"with{seed}/total_config.py")[0].seed == seed


def test_a_resume_that_reads_other_columns_of_the_same_file_is_refused():
    shown = play("Line-v0", toward(1), 2)
    np.savez("steps.npz", obs=shown.obs, mirrored=-shown.obs, action=shown.action, truncated=shown.truncated)

    def run(columns):
        reward = dict(type="gail", expert_data_path="steps.npz", update_per_collect=1, columns=columns)
        trained(0, RESUME | {"reward_model": reward})

    run(None)
    run({"obs": "obs"})
    with pytest.raises(InputError, match=r"the content of reward_model\.expert_data_path is not"):
        run({"obs": "mirrored"})


def test_a_resume_from_the_first_checkpoint_keeps_the_first_row_of_the_csv_log():
    for updates in (0, 2):
        trained(0, RESUME | {"loggers": ["csv"]}, updates)
    assert Path("run/log/csv/scalars.csv").read_text().splitlines()[1].startswith("0,0,")
