"""The tutorials and the examples run as they are written, and do what they say."""

import csv
import re
import runpy
import shlex
from pathlib import Path

import pytest

from ding.cli.main import main
from tests.helpers import ROOT


def blocks(tutorial, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/tutorials" / tutorial).read_text(), re.S)


def run_blocks(tutorial):
    Path("tutorial.py").write_text("\n".join(blocks(tutorial, "python")))
    return runpy.run_path("tutorial.py", run_name="__main__")


def run_example(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_tutorial_on_imitation():
    assert run_blocks("imitate.md")["successes"] >= 18


@pytest.mark.exhaustive
def test_the_tutorial_on_preferences():
    assert run_blocks("preferences.md")["velocity"] < -4


@pytest.mark.exhaustive
def test_the_tutorial_on_comparing():
    recording, config = blocks("compare.md", "python")
    exec(recording, {})
    Path("compare.py").write_text(config)
    for command in blocks("compare.md", "sh"):
        main(shlex.split(command)[1:], standalone_mode=False)
    rows = list(csv.DictReader(Path("runs/compare/report_summary.csv").read_text().splitlines()))
    assert len(rows) == 2
    assert Path("runs/compare/report_learning.pdf").stat().st_size


def test_the_example_of_a_log():
    found = run_example("learn_from_a_log.py")
    assert found["played"].episode_returns.mean() > 15 > 3 * found["log"].episode_returns.mean()


def test_the_example_of_a_reused_reward():
    returns = run_example("reuse_a_reward.py")["returns"]
    assert returns["left"] > 2 * returns["right"]


@pytest.mark.exhaustive
def test_the_demo(capsys):
    run_example("demo.py")
    expert, imitator = map(float, re.findall(r"mean return (\S+)", capsys.readouterr().out))
    assert min(expert, imitator) > -250
