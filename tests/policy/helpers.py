"""What the tests of policies share."""

import pytest
import torch

EAGER = {"policy.executor": "eager"}
"""For a run of a few hundred updates, which is over sooner than an export."""

SEEDS = [0, pytest.param(1, marks=pytest.mark.exhaustive)]


def make_constant(layer, values):
    layer.weight.data.zero_()
    layer.bias.data.copy_(torch.tensor(values))


def transition(**columns):
    obs = torch.zeros(1, 2)
    return dict(obs=obs, next_obs=obs, reward=torch.ones(1), discount=torch.tensor([0.5]), **columns)


def exhaustive_where(cases, *covered):
    """The cases, of which those that start with one of `covered` are left to `make test-all`."""
    return [
        pytest.param(*case, marks=[pytest.mark.exhaustive for start in covered if case[: len(start)] == start])
        for case in cases
    ]
