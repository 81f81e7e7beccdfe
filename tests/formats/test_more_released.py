"""The runs in `v1_more` open, and go on as the release that wrote them would, whatever defaults have changed."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from ding import entry
from ding.config import read_config
from ding.report import write_report
from tests.formats.make_more_fixtures import RUNS, actions, resumed, weights
from tests.helpers import result

NAMES = [*RUNS, "imitate"]


@pytest.fixture(autouse=True)
def expected(scratch_folder):
    shutil.copytree(Path(__file__).with_name("v1_more"), ".", dirs_exist_ok=True)
    return dict(np.load("expected.npz"))


@pytest.mark.parametrize("name", NAMES)
def test_a_run_acts_evaluates_and_reports_as_it_did(name, expected):
    np.testing.assert_allclose(actions(entry.load_policy(name)), expected[f"{name}_best"], atol=1e-5)
    (last,) = Path(name, "ckpt").glob("iteration_*")
    assert entry.eval(load_path=last) == pytest.approx(result(name)["eval_value"], abs=1e-3)
    write_report([name], None)
    assert Path(name, "report_summary.csv").stat().st_size


@pytest.mark.all_random_steps
@pytest.mark.parametrize("name", NAMES)
def test_a_run_goes_on_as_it_would_have(name, expected, caplog):
    found = weights(resumed(name, result(name)["train_iter"]))
    np.testing.assert_allclose(found, expected[f"{name}_resumed"], atol=2e-5)
    assert "not repeatable" not in caplog.text


def test_a_csv_log_keeps_its_rows_when_its_run_goes_on():
    def rows():
        with Path("gail/log/csv/scalars.csv").open(newline="") as file:
            return [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]

    before = rows()
    resumed("gail", result("gail")["train_iter"])
    assert rows()[: len(before)] == before
    assert len(rows()) > len(before) > 1


def test_a_run_that_asked_for_onnx_opens_and_goes_on_natively():
    """The fixtures were trained eagerly, so this writes the former name into copies of their files."""
    for file in Path("c51/ckpt").glob("*.pth.tar"):
        content = torch.load(file)
        content["main_config"]["policy"]["executor"] = "onnx"
        torch.save(content, file)
    config = Path("c51/total_config.py")
    config.write_text(config.read_text().replace("'eager'", "'onnx'"))
    assert "'onnx'" in config.read_text()

    assert entry.load_policy("c51").config.executor == "native"
    before, (main, create) = result("c51")["train_iter"], read_config(config)
    main.update(max_env_step=10**6, max_train_iter=before + 2)
    main.policy.learn.resume_training = True
    entry.serial_pipeline((main, create))
    assert (result("c51")["resumed_from"], result("c51")["executor"]) == (before, "native")
