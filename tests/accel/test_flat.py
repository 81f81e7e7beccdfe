import copy

import pytest
import torch
from torch import nn

from ding.accel.flat import FlatAdam, FlatSGD, Target


@pytest.mark.parametrize("clip", [{}, {"max_norm": 0.05}, {"max_value": 0.01}])
@pytest.mark.parametrize(
    ("ours_class", "theirs_class", "options"),
    [(FlatAdam, torch.optim.Adam, {}), (FlatSGD, torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1})],
)
def test_flat_optimizers_follow_torchs(clip, ours_class, theirs_class, options):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
    theirs = copy.deepcopy(ours)
    flat = ours_class(ours.parameters(), 0.01, **clip, **options)
    reference = theirs_class(theirs.parameters(), 0.01, **options)
    for batch in torch.randn(30, 5, 3):
        flat.step(ours(batch).square().mean())
        reference.zero_grad()
        theirs(batch).square().mean().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), clip.get("max_norm", 1e9))
        nn.utils.clip_grad_value_(theirs.parameters(), clip.get("max_value", 1e9))
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_target_moves_by_the_given_share():
    network = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(network.weight)
    target = Target(network, FlatAdam(network.parameters(), 0.1))
    network.load_state_dict({"weight": torch.tensor([[8.0]])})
    seen = []
    for rate in (0.0, 0.25, 1.0):
        target.follow(rate)
        seen.append(target.network.weight.item())
    assert seen == [0, 2, 8]
