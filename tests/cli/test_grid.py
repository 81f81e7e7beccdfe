import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from ding.cli.sweeps import choices, folder_name
from ding.config.files import as_source
from ding.entry import serial_pipeline
from tests.helpers import ROOT, pair, result


def ding(arguments, **env_kwargs):
    """In a process of its own, since a grid forks."""
    Path("c.py").write_text(as_source(*pair("dqn", "tests.toy_envs:Line-v0", {"max_env_step": 64}, **env_kwargs)))
    command = [sys.executable, "-m", "ding.entry", "-c", "c.py", *arguments.split()]
    return subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True)


def model(folder, updates=6):
    return torch.load(Path(folder, "ckpt", f"iteration_{updates}.pth.tar"))["model"]


def test_a_grid_skips_what_is_finished_resumes_the_rest_and_trains_as_single_runs_do():
    grid = "-s 0 -s 1 --sweep policy.nstep=1,3 --jobs 2"
    assert ding(grid).returncode == 0
    alone = serial_pipeline(pair("dqn", "Line-v0", {"policy.nstep": 3, "exp_name": "alone"}), 1, max_env_step=64)
    torch.testing.assert_close(model("run/policy.nstep=3/seed1"), alone.model.state_dict(), atol=0, rtol=0)

    finished, cut, lost = (Path(f"run/policy.nstep={n}/seed{seed}") for n, seed in [(1, 0), (3, 1), (3, 0)])
    stamp = (finished / "result.json").stat().st_mtime_ns
    for name in ("result.json", "ckpt/iteration_6.pth.tar"):
        (cut / name).unlink()
    shutil.rmtree(lost)
    again = ding(grid)
    assert (again.returncode, again.stderr.count("skipped.")) == (0, 2)
    assert (finished / "result.json").stat().st_mtime_ns == stamp
    assert (lost / "result.json").exists()
    torch.testing.assert_close(model(cut), alone.model.state_dict(), atol=0, rtol=0)

    assert ding(f"{grid} --set max_env_step=96").returncode == 0
    assert (result(finished)["resumed_from"], result(finished)["train_iter"]) == (6, 9)
    other = ding(f"{grid} --set policy.learn.learning_rate=0.1")
    assert (other.returncode, other.stderr.count("holds a run with another policy.learn.learning_rate")) == (1, 4)


def test_a_grid_prints_the_address_of_each_page_and_refuses_pages_on_a_cluster():
    pytest.importorskip("flask")
    page = "-s 0 -s 1 --set reward_model.type=preference --set reward_model.teacher=page --set policy.executor=eager"
    printed = re.findall(r"(seed\d): To give labels, open (http://127\.0\.0\.1:\d+/\?token=\S+)", ding(page).stderr)
    assert sorted(dict(printed)) == ["seed0", "seed1"]
    assert len({address for _, address in printed}) == 2
    assert "Leave out --ray" in ding(f"{page} --ray").stderr


def test_one_failure_does_not_stop_the_rest():
    done = ding("--set env.env_id=tests.toy_envs:Counter-v0 --sweep env.env_kwargs.fault=raise,exit,None --jobs 1")
    assert done.returncode == 1
    assert all(part in done.stderr for part in ("2 of 3 runs failed", "the gearbox broke", "ended with code 7"))
    assert result("run/env.env_kwargs.fault=None/seed0")["train_iter"] == 6


def test_every_config_is_checked_before_any_run_starts():
    done = ding("--sweep policy.nstep=1,0,-1")
    assert (done.returncode, done.stderr.count("policy.nstep must be")) == (2, 2)
    assert not Path("run").exists()


def test_values_may_be_lists_and_folder_names_stay_inside_the_run():
    assert choices("a.b=[1,2], [3],x") == ["a.b=[1,2]", "a.b=[3]", "a.b=x"]
    names = [folder_name(choice) for choice in ("path=../../x", "path=.._.._x", "path=..:..:x")]
    assert len(set(names)) == 3
    assert all(Path(name).name == name for name in names)


@pytest.mark.parametrize("sweep", ["key", "key=", "=1,2", "key=1,,2"])
def test_a_malformed_sweep_is_refused(sweep):
    with pytest.raises(ValueError, match="KEY=A,B,C"):
        choices(sweep)
