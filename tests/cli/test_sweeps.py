from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from ding.cli.main import main
from ding.config.files import as_source
from tests.helpers import pair


def ding(arguments):
    Path("c.py").write_text(as_source(*pair(settings={"max_train_iter": 0})))
    return CliRunner().invoke(main, ["-c", "c.py", *arguments.split()], catch_exceptions=False)


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr("ding.cli.commands.run_grid", lambda cells, *_: [cell.train() for cell in cells])


@pytest.mark.parametrize(
    ("arguments", "seeds"),
    [
        ("--sweep seed=1,2", {"run/seed1": 1, "run/seed2": 2}),
        ("--set seed=4", {"run": 4}),
        ("--sweep seed=3 --sweep policy.nstep=1,2", {"run/policy.nstep=1/seed3": 3, "run/policy.nstep=2/seed3": 3}),
    ],
)
def test_the_seed_can_be_set_and_swept(arguments, seeds, in_this_process):
    assert ding(arguments).exit_code == 0
    found = Path("run").rglob("iteration_0.pth.tar")
    assert {path.parents[1].as_posix(): torch.load(path)["seed"] for path in found} == seeds


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--sweep seed=1,2 -s 5", "one way only"),
        ("--sweep seed=1,-2", "whole number from 0 up"),
        ("--set seed=1,2", "--set takes only one"),
        ("--sweep policy.nstep=1,2 --sweep comment=a,b", "--sweep comment would repeat one run"),
        ("--sweep env.manager.reset_inplace=True,False -s 1 -s 2", "would repeat one run"),
        ("--sweep exp_name=a,b", "would repeat one run"),
        ("--sweep max_env_step=100,200 --env-step 50", "would repeat one run"),
    ],
)
def test_a_sweep_that_cannot_do_what_it_says_is_refused(arguments, message):
    done = ding(arguments)
    assert (done.exit_code, message in done.stderr) == (2, True)
    assert not Path("run").exists()
