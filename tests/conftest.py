import os
import signal
from pathlib import Path

import pytest
import torch

import ding  # noqa: F401  (it turns telemetry off, before any test imports a library that has some)
import tests.toy_envs  # noqa: F401  (registers them)

torch.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it


VARIANTS = {
    "sql",
    "mdqn",
    "c51",
    "rainbow",
    "qrdqn",
    "iqn",
    "fqf",
    "dqfd",
    "r2d3",
    "ngu",
    "d4pg",
    "a2c",
    "pg",
    "impala",
}
VARIANTS |= {"iql", "td3_bc", "cql", "discrete_cql"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A variant shares most code with its parent. So of the tests over all policies, `make test` gives it a few."""
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        is_variant = VARIANTS & {str(given.get("name")), str(given.get("policy"))} and {"continuous", "env_id"} & {
            *given
        }
        if is_variant and not item.get_closest_marker("variants_too"):
            item.add_marker(pytest.mark.exhaustive)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Runs write to the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def less_waiting(monkeypatch, request):
    """A short run spends a fifth of its time waiting for the disk, and playing the random policy."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    if not request.node.get_closest_marker("all_random_steps"):
        monkeypatch.setattr("ding.reward_model.diagnostics.ROWS", 480)


@pytest.fixture
def public_demos():
    folder = Path(os.environ.get("DING_DEMOS") or Path(__file__).parents[2] / "shared" / "demos")
    if not folder.is_dir():
        pytest.skip("the public demonstrations are not here: set DING_DEMOS to their folder")
    return folder
