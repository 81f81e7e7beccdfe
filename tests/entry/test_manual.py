"""The tutorials and the examples run as they are written, and do what they say."""

import csv
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ding.cli.main import main
from tests.helpers import ROOT, result
from tests.report.browser import chromium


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
def test_the_tutorial_on_a_robot():
    found = run_blocks("robot.md")
    assert (found["successes"] >= 17, found["better"].verdict["outcome"]) == (True, "exceeds")


def test_the_first_block_on_simulators():
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/simulators.md").read_text(), re.S)[1], {})
    assert result("runs/rovers")["eval_value"] > 85


def test_the_page_on_teams():
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/teams.md").read_text(), re.S)), found := {})
    assert (len(found["actions"]), len(found["demos"])) == (3, 75)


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


@pytest.mark.exhaustive
def test_the_manual_searches_from_the_disk_and_fetches_nothing():
    pytest.importorskip("mkdocs")
    site = Path("site").absolute()
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", site], cwd=ROOT, check=True)
    with chromium() as browser:
        page, fetched = browser.new_page(offline=True), []
        page.on("request", lambda request: fetched.append(request.url))
        for start in ("index.html", "tutorials/compare.html"):
            page.goto((site / start).as_uri())
            page.get_by_placeholder("Search").press_sequentially("dagger")
            page.locator(".md-search-result__link[href*='teaching.html']").first.click()
            page.wait_for_url("**/teaching.html*")
    assert {address.partition(":")[0] for address in fetched} <= {"file", "data"}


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
