import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from ding.cli.main import main
from ding.config.files import as_source
from ding.data import load_demos
from tests.helpers import mainly, pair, result


@pytest.fixture(autouse=True)
def config_file(scratch_folder):
    Path("c.py").write_text(as_source(*pair("dqn", "CartPole-v1")))


def ding(arguments):
    return CliRunner().invoke(main, ["-c", "c.py", *arguments.split()], catch_exceptions=False)


def test_train_record_imitate_and_evaluate():
    best = "--load-path run/ckpt/ckpt_best.pth.tar"
    assert ding("--env-step 1e2 --set policy.learn.update_per_collect=2").exit_code == 0
    assert (result()["env_step"], result()["train_iter"]) == (128, 8)
    assert ding(f"-m collect {best} --episodes 3 --output expert.npz").exit_code == 0
    assert len(load_demos("expert.npz").episode_returns) == 3
    ding("--train-iter 6 --exp-name gail --set reward_model.type=gail --set reward_model.expert_data_path=expert.npz")
    assert torch.load("gail/ckpt/iteration_32.pth.tar")["reward_model"]
    assert float(ding("-m eval --load-path run/ckpt/iteration_8.pth.tar").stdout) == result()["eval_value"]


def test_several_seeds_get_a_folder_each_and_may_start_from_a_checkpoint():
    ding("--train-iter 3")
    arguments = "-c c.py --train-iter 0 -s 1 -s 2 --exp-name grid --load-path run/ckpt/iteration_3.pth.tar"
    subprocess.run([sys.executable, "-m", "ding.entry", *arguments.split()], check=True)
    for seed in (1, 2):
        started = torch.load(f"grid/seed{seed}/ckpt/iteration_0.pth.tar")
        torch.testing.assert_close(started["model"], torch.load("run/ckpt/iteration_3.pth.tar")["model"])
        assert started["seed"] == seed


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--set policy.nstepp=3", 2, "c.py: policy.nstepp is not a setting of 'dqn'. Did you mean policy.nstep?"),
        ("--set nonsense", 2, "KEY=VALUE"),
        ("--set exp_name.x=1", 2, "exp_name.x cannot be set"),
        ("--exp-name c.py/run", 2, "not a writable folder"),
        ("--env-step many", 2, "not a whole number"),
        ("--count 5", 2, "--count does not go with -m serial. It is for -m collect."),
        ("-m eval --sweep policy.nstep=1,2", 2, "--sweep does not go with -m eval"),
        ("-m report", 2, "--config does not go with -m report"),
        ("runs", 2, "A PATH does not go with -m serial. It is for -m report, inspect."),
        ("--episodes 0", 2, "--episodes does not go with -m serial"),
        ("-m export", 2, "needs --output"),
        ("-m eval", 2, "no policy to use"),
        ("-m collect", 2, "--count or --episodes"),
        ("-m serial_reward_model", 2, "reward_model is missing"),
        ("--set env.env_id=Counter-v0 --set env.env_kwargs.fault=reward", 1, "Counter-v0 (index 0)"),
        ("--set env.env_id=Counter-v0 --set env.env_kwargs.fault=interrupt", 130, "Interrupted"),
    ],
)
def test_failures_have_a_message_and_their_own_status(arguments, status, message):
    done = ding(arguments)
    assert done.exit_code == status
    assert message in done.stderr


@pytest.mark.parametrize("terminal", mainly([False, True], True))
def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(terminal):
    reader, writer = pty.openpty() if terminal else os.pipe()
    command = [sys.executable, "-m", "ding.entry", "-c", "c.py", "--env-step", "64", "--exp-name", "[bold]run"]
    with subprocess.Popen(command, stderr=writer, env={**os.environ, "TERM": "xterm", "COLUMNS": "120"}) as process:
        os.close(writer)
        output = b""
        with contextlib.suppress(OSError):  # a terminal ends with an error, not with an empty read
            while chunk := os.read(reader, 4096):
                output += chunk
    assert process.returncode == 0
    assert all(part in output for part in (b"64 steps", b"steps/s", b"return", b"0:00 left", b"[bold]run"))
    assert (b"\x1b[" in output) == terminal
