import csv
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from ding.cli.main import main
from ding.entry import serial_pipeline
from ding.report import plots
from ding.report.runs import find_groups
from ding.report.statistics import curve, estimate, interquartile_mean
from tests.helpers import pair, result
from tests.report.browser import DESKTOP, PHONE, chromium
from tests.reward_model.helpers import record_expert, section

NASTY = '=1+1 <script>alert("$x_$")</script> [bold]'


def report(*arguments):
    return CliRunner().invoke(main, ["-m", "report", *arguments], catch_exceptions=False)


def rows(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_interquartile_mean_and_its_interval():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    assert tuple(estimate(np.array([0.0, 1]))) == (0.5, 0, 1)
    rng = np.random.default_rng(0)
    intervals = [estimate(rng.normal(size=30)) for _ in range(200)]
    assert 0.88 < np.mean([low < 0 < high for _, low, high in intervals]) < 0.99


def test_a_seed_that_stopped_early_keeps_its_last_value():
    grid, found = curve([(np.array([0, 10]), np.array([0, 4])), (np.array([0, 20]), np.array([0, 20]))])
    assert (grid.tolist(), found.middle.tolist()) == ([0, 10, 20], [0, 7, 12])


def test_a_report_compares_groups_and_says_what_it_left_out():
    expert = record_expert().episode_returns.mean()
    for kind in ("gail", "pwil"):
        for seed in range(2):
            config = pair("dqn", "Line-v0", {"reward_model": section(kind), "exp_name": f"runs/{kind}/{seed}"})
            serial_pipeline(config, seed, max_env_step=64)
    for name in ("twin", "unfinished", "damaged"):
        shutil.copytree("runs/gail/0", f"runs/z/{name}")
    Path("runs/z/unfinished/result.json").unlink()
    Path("runs/z/damaged/history.json").write_text('{"format_version": 1, "evalu')

    done = report("runs")
    assert done.exit_code == 0
    summary = rows("runs/report_summary.csv")
    assert [(row["Group"], row["Seeds"]) for row in summary] == [("gail", "2"), ("pwil", "2")]
    finals = [result(f"runs/pwil/{seed}")["eval_value"] for seed in range(2)]
    found = [float(summary[1][name]) for name in ("IQM", "Low", "High", "Expert")]
    assert found == pytest.approx([np.mean(finals), min(finals), max(finals), expert])
    assert len(rows("runs/report_curves.csv")) == 8
    assert "pwil" in done.stdout

    page = Page("runs/report.html")
    assert len(page.sources) == len(list(Path("runs").glob("report_*.png"))) == 4
    assert all(source.startswith("data:image/png") for source in page.sources)
    assert all(
        part in page.text for part in ("reward_model.type", "has not finished", "JSONDecodeError", "the seed of")
    )


def test_names_from_users_stay_text():
    serial_pipeline(pair(), max_env_step=32)
    shutil.copytree("run", "=other")
    history = json.loads(Path("run/history.json").read_text())
    history["main_config"]["env"]["env_id"] = NASTY
    Path("=other/history.json").write_text(json.dumps(history))
    done = report("run", "=other", "--output", "out/page.html")
    page = Page("out/page.html")
    assert "script" not in page.tags
    assert NASTY in page.text
    assert NASTY in done.stdout
    cells = [cell for name in ("summary", "curves") for row in rows(f"out/page_{name}.csv") for cell in row.values()]
    assert {f"'{NASTY}", "'=other"} <= set(cells)
    assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize(("folder", "message"), [("absent", "absent is not a folder"), (".", "no finished run")])
def test_a_folder_without_runs_is_refused(folder, message):
    done = report(folder)
    assert (done.exit_code, message in done.stderr) == (2, True)


def made_up_run(task, label, seed, final, steps=100, expert=None, **measures):
    main = {"label": label, "env": {"env_id": task}, "max_train_iter": 10**10 if steps else 50}
    first = {"env_step": 0, "train_iter": 0, "seconds": 0, "return": 0, **measures}
    last = first | {"env_step": steps, "train_iter": 50, "seconds": 1, "return": final}
    history = {"format_version": 1, "seed": seed, "main_config": main, "create_config": {"policy": {"type": "sac"}}}
    history |= {"evaluations": [first, last], "seconds": {"update": 1}, "random_return": -10, "expert_return": expert}
    (folder := Path("runs", task, f"{label}{steps}", str(seed))).mkdir(parents=True)
    (folder / "history.json").write_text(json.dumps(history))
    (folder / "result.json").write_text("{}")


def test_scores_are_normalised_and_pooled_across_tasks():
    for seed, (one, two) in enumerate([(0, 90), (10, -10)]):
        made_up_run("One", "ours", seed, one, expert=10)
        made_up_run("Two", "ours", seed, two)
        made_up_run("Two", "only here", seed, 40)
    assert report("runs", "--expert-return", "Two=190").exit_code == 0
    assert [float(row["Normalised"]) for row in rows("runs/report_summary.csv")] == [0.75, 0.25, 0.25]
    (overall,) = rows("runs/report_across_tasks.csv")  # the middle half of 0, 0.5, 0.5 and 1
    assert (overall["Group"], overall["Runs"], float(overall["IQM"])) == ("ours", "4", 0.5)
    assert Path("runs/report_across_tasks.pdf").read_bytes().startswith(b"%PDF")
    assert b"<svg" in Path("runs/report_learning.svg").read_bytes()
    assert "the tasks are: One, Two" in report("runs", "--expert-return", "Three=1").stderr


def test_cloning_is_a_level_line_and_a_method_keeps_its_colour_and_a_plain_name():
    for task in ("One", "Two"):
        made_up_run(task, None, 0, 5, steps=0)
        made_up_run(task, None, 0, 7)
    groups, _ = find_groups(["runs"], {})
    assert [group.label for group in groups] == ["max_train_iter=50", "sac"] * 2
    one, _, two, _ = plots._learning(groups).axes
    assert [line.get_color() for line in one.lines] == [line.get_color() for line in two.lines]
    assert [list(line.get_ydata()) for line in one.lines] == [[5, 5], [0, 7]]


def test_a_task_that_pays_nothing_is_shown_by_its_other_measures():
    made_up_run("One", "ours", 0, 0, expert_distance=0.25, success_rate=0.5)
    assert [axes.get_ylabel() for axes in plots._learning(find_groups(["runs"], {})[0]).axes[::2]] == [
        "Expert distance",
        "Success rate",
    ]
    report("runs")
    assert rows("runs/report_summary.csv")[0]["Expert distance"] == "0.25"


def test_a_method_whose_returns_are_all_zero_is_shown_beside_the_others():
    for task in ("One", "Two"):
        made_up_run(task, "failed", 0, 0, expert=10, expert_distance=0.9)
    made_up_run("One", "ours", 0, 5, expert=10, expert_distance=0.1)
    returns = [axes for axes in plots._final(find_groups(["runs"])[0]).axes if axes.get_xlabel().startswith("Return")]
    assert [[label.get_text() for label in axes.get_yticklabels()] for axes in returns] == [
        ["failed", "ours"],
        ["failed"],
    ]
    report("runs")
    assert [row["Group"] for row in rows("runs/report_across_tasks.csv")] == ["failed"]


def test_control_characters_are_spelled_out():
    made_up_run("One", "ours", 0, 5)
    history = Path("runs/One/ours100/0/history.json")
    history.write_text(history.read_text().replace('"ours"', r'"\u001b[31mours"').replace('"One"', r'"One\u0000"'))
    assert "\x1b" not in report("runs").stdout
    for name in ("learning", "final", "phases"):
        ElementTree.parse(f"runs/report_{name}.svg")
    assert r"\x1b[31mours" in Page("runs/report.html").text


@pytest.mark.exhaustive
def test_the_summary_is_whole_on_a_desktop_and_the_plots_can_be_read_on_a_phone():
    label = "a_method_with_a_long_name_and_several_of_its_settings_spelled_out"
    made_up_run(
        "dizoo.toy.HalfCheetahWithALongName-v5", label, 0, 12345, 10**6, 23456, expert_distance=1, success_rate=1
    )
    report("runs")
    with chromium() as browser:
        desktop, phone = (browser.new_page(viewport=size) for size in (DESKTOP, PHONE))
        for page in (desktop, phone):
            page.goto(Path("runs/report.html").absolute().as_uri())
        assert desktop.locator("table").first.evaluate("table => table.offsetWidth <= table.parentNode.offsetWidth")
        assert phone.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert phone.locator("img").first.evaluate("image => image.width") / 72 > 11  # 10 points of 720
        phone.get_by_text("Success rate").first.scroll_into_view_if_needed()
        assert phone.get_by_text("Success rate").first.bounding_box()["x"] < PHONE["width"]


def test_groups_with_one_label_are_told_apart():
    for steps in (0, 100):
        made_up_run("One", "ours", 0, 5, steps)
    assert [group.label for group in find_groups(["runs"])[0]] == ["ours, max_train_iter=50", "ours"]


def test_seeds_that_read_copies_of_one_file_are_one_group():
    for seed in (0, 1):
        record_expert()
        config = pair(env="Line-v0", settings={"exp_name": f"runs/{seed}"})
        config[0]["reward_model"] = section("gail") | {"expert_data_path": shutil.copy("expert.npz", f"{seed}.npz")}
        serial_pipeline(config, seed, max_env_step=32)
    assert [len(group.runs) for group in find_groups(["runs"])[0]] == [2]
