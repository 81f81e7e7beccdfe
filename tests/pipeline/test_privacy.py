"""Nothing leaves the machine, or lands in a run's files, that the user did not mean to."""

import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest

from ding import entry
from ding.config.objects import saved
from ding.core.secrets import is_secret
from ding.utils import InputError
from tests.helpers import ROOT, pair, result
from tests.toy_envs import Line

SECRET = "sk-0123456789abcdef"


@dataclass
class Account:
    password: str


def rented(api_key, **_):
    assert api_key == SECRET
    return gym.wrappers.TimeLimit(Line(), 12)


gym.register("Rented-v0", rented)


def leaks():
    """The files below the current folder that hold the secret."""
    return [path for path in Path().rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(("given", "found"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_is_off_unless_the_user_has_chosen(given, found):
    names = ["ORT_DISABLE_TELEMETRY", "MLFLOW_DISABLE_TELEMETRY", "WANDB_ERROR_REPORTING", "HF_HUB_DISABLE_TELEMETRY"]
    variables = {name: value for name, value in os.environ.items() if name not in names} | given
    script = f"import os, ding; print(*(os.environ[name] for name in {names}))"
    done = subprocess.run([sys.executable, "-c", script], env=variables, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == [found, "true", "false", "1"]


@pytest.mark.parametrize(
    "name", ["api_key", "apiKey", "OPENAI_API_KEY", "token", "hf_token", "db_password", "Authorization", "wandb_key"]
)
def test_these_names_mark_a_secret(name):
    assert is_secret(name, SECRET)


@pytest.mark.parametrize(
    ("name", "value"),
    [("max_tokens", 5), ("pad_token", "<p>"), ("goal_key", "goal"), ("secret", 7), ("use_auth", True), ("author", "A")],
)
def test_these_do_not(name, value):
    assert not is_secret(name, value)


@pytest.mark.parametrize(
    "value",
    [
        {"headers": [{"Authorization": f"Bearer {SECRET}"}]},
        partial(rented, api_key=SECRET),
        Account(SECRET),
        f"postgresql://me:{SECRET}@localhost/db",
        f"http://localhost/sim?size=3&access_token={SECRET}",
        f"https://{SECRET}@localhost/repository",
        f"Server=db;Uid=me;Password={SECRET};",
        f'{{"api_key": "{SECRET}"}}',
        f"Authorization: Bearer {SECRET}",
        f"sim --token={SECRET}",
        ["sim", "--api-key", SECRET],
        [("Authorization", f"Bearer {SECRET}")],
        {"db_pass": SECRET},
        {"password_prod": SECRET},
        {"tokens": [SECRET]},
    ],
)
def test_a_secret_is_found_wherever_it_stands(value):
    assert SECRET not in repr(once := saved({"option": value}))
    assert saved(once) == once


@pytest.mark.parametrize(
    "value",
    ["ssh://git@localhost/a", "pad_token=x use_auth=False", ["token", "position"], {"token_file": "/home/user1/token"}],
)
def test_what_only_resembles_a_secret_is_kept(value):
    assert saved({"option": value}) == {"option": value}


@pytest.mark.parametrize(
    "loggers", [["tensorboard", "csv"], pytest.param(["wandb", "mlflow"], marks=pytest.mark.exhaustive)]
)
def test_no_file_of_a_run_holds_a_secret_and_its_own_config_reopens_it(loggers, monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setattr(sys, "argv", ["ding", "--set", f"env.env_kwargs.api_key={SECRET}"])
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb"))
    settings = {"loggers": loggers, "policy.learn.resume_training": True}
    config = pair("dqn", "Rented-v0", settings, api_key=SECRET)
    entry.serial_pipeline(config, max_train_iter=1)
    best = "run/ckpt/ckpt_best.pth.tar"
    assert b"api_key" in Path(best).read_bytes()  # so a secret would show there too
    assert not leaks()

    for reopen in (partial(entry.eval, load_path=best), partial(entry.serial_pipeline, "run/total_config.py")):
        with pytest.raises(InputError, match=r"env\.env_kwargs\.api_key holds a secret.*own config"):
            reopen()
    assert entry.load_policy("run").compute_single_action([0.0])[0] in range(3)
    entry.serial_pipeline(config, max_train_iter=4)
    assert result()["resumed_from"] == 3
    assert not leaks()


def test_an_error_does_not_repeat_a_secret():
    with pytest.raises(InputError, match="cannot be made") as refusal:
        entry.serial_pipeline(pair("dqn", "Line-v0", api_key=SECRET))
    assert SECRET not in str(refusal.value)


def test_of_uncommitted_changes_only_the_names_are_kept():
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@localhost", *arguments], check=True)

    (file := Path("settings.txt")).write_text("nothing yet")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(*command)
    file.write_text(SECRET)
    entry.serial_pipeline(pair(), max_train_iter=0)
    assert leaks() == [file]
    assert "settings.txt" in Path("run/git_diff.txt").read_text()
    assert "Start" in Path("run/git_log.txt").read_text()
