"""A program that was written against a release keeps working."""

import importlib
import json
from pathlib import Path

import pytest

from tests.released import surface

RELEASED = json.loads((Path(__file__).parent / "surface.json").read_text())


def breaks(released, current):
    """Whether some call that the released arguments took would now fail, or mean something else."""
    by_position = [argument for argument in released if not argument.startswith("*")]
    kept = {argument.lstrip("*") for argument in current}
    added = kept - {argument.lstrip("*") for argument in released}
    return (
        current[: len(by_position)] != by_position
        or any(argument.lstrip("*") not in kept for argument in released)
        or any("=" not in argument for argument in added)
    )


@pytest.mark.parametrize(
    ("current", "broken"),
    [
        (["a", "b=1", "*c=2", "*d=3"], False),
        (["a", "b=1", "c=2"], False),
        (["a", "*b=1", "*c=2"], True),
        (["a", "b=2", "*c=2"], True),
        (["a", "b=1"], True),
        (["a", "b=1", "*c=2", "*d"], True),
    ],
)
def test_what_counts_as_a_break(current, broken):
    assert breaks(["a", "b=1", "*c=2"], current) == broken


def test_names_and_arguments():
    current = surface.names()
    for name in ("ding.llm.GRPOConfig", "ding.llm.DrGRPOConfig"):  # they now take a GPU if there is one
        current[name] = [argument.replace("*cuda='auto'", "*cuda=False") for argument in current[name]]
    assert [name for name, old in RELEASED["names"].items() if name not in current or breaks(old, current[name])] == []


def test_config_keys_and_their_defaults():
    current = surface.keys()
    changed = [
        (title, key)
        for title, section in RELEASED["keys"].items()
        for key, default in section.items()
        if current.get(title, {}).get(key)
        != ("'auto'" if key == "policy.cuda" else default)  # it now takes a GPU if there is one
    ]
    assert changed == []


def test_flags_and_their_choices():
    current = surface.flags()
    assert [flag for flag, old in RELEASED["flags"].items() if flag not in current or {*old} - {*current[flag]}] == []


@pytest.mark.parametrize(
    "path",
    [
        "ding.accel.flat.FlatAdam",
        "ding.config.settings.setting",
        "ding.policy.config.PolicyConfig",
        "ding.policy.config.needs_actions",
        "ding.utils.types.RolloutPlan",
    ],
)
def test_the_paths_that_released_docs_showed(path):
    module, _, name = path.rpartition(".")
    assert hasattr(importlib.import_module(module), name)
