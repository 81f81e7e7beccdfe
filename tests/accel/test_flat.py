import copy

import pytest
import torch
from torch import nn

from ding.accel.flat import FlatAdam, FlatMuon, FlatSGD, Target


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


def test_muon_follows_torchs_which_rounds_to_bfloat16():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours.state_dict())
    flat = FlatMuon(ours.parameters(), [ours[0].weight, ours[2].weight], 0.01, matrix_decay=0.5)
    references = (
        torch.optim.Muon([theirs[0].weight, theirs[2].weight], 0.01, 0.5, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([theirs[0].bias, theirs[2].bias, *theirs[4].parameters()], 0.01),
    )
    for batch in torch.randn(5, 32, 8):
        flat.step((ours(batch) - batch).square().mean())
        theirs.zero_grad()
        (theirs(batch) - batch).square().mean().backward()
        for reference in references:
            reference.step()
    for name, before in start.items():
        moved = theirs.state_dict()[name] - before
        assert (ours.state_dict()[name] - before - moved).norm() < 0.05 * moved.norm()


def test_muon_steps_each_band_of_a_wide_matrix_as_a_matrix_of_its_own():
    torch.manual_seed(0)
    whole, bias, gradient = nn.Parameter(torch.zeros(128, 128)), nn.Parameter(torch.zeros(1)), torch.randn(128, 128)
    FlatMuon([whole, bias], [whole], 0.01).step((whole * gradient).sum() + bias.sum())
    bands = [nn.Parameter(torch.zeros(64, 128)) for _ in range(2)]
    for band, part in zip(bands, gradient.chunk(2), strict=True):
        band.grad = part
    torch.optim.Muon(bands, 0.01, 0, adjust_lr_fn="match_rms_adamw").step()
    assert (whole - torch.cat(bands)).norm() < 0.05 * whole.norm()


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


def test_two_optimizers_both_train_a_shared_encoder_and_a_target_follows_both():
    torch.manual_seed(0)
    ours = nn.ModuleList([nn.Linear(3, 4), nn.Linear(4, 1), nn.Linear(4, 1)])
    theirs = copy.deepcopy(ours)
    first = FlatAdam(ours[:2].parameters(), 0.01)
    target = Target(ours[:2], first)
    flat = first, FlatAdam(ours[::2].parameters(), 0.02)
    references = torch.optim.Adam(theirs[:2].parameters(), 0.01), torch.optim.Adam(theirs[::2].parameters(), 0.02)
    for batch in torch.randn(10, 5, 3):
        for head, optimizer, reference in zip((1, 2), flat, references, strict=True):
            optimizer.step(ours[head](ours[0](batch)).square().mean())
            reference.zero_grad()
            theirs[head](theirs[0](batch)).square().mean().backward()
            reference.step()
    target.follow(1.0)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(target.state_dict(), theirs[:2].state_dict())


def test_a_layer_that_is_frozen_during_training_stops_at_once():
    network = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    optimizer = FlatAdam(network.parameters(), 0.1)
    optimizer.step(network(torch.ones(1)).sum())
    network[0].requires_grad_(False)
    before = optimizer.flat.clone()
    optimizer.step(network(torch.ones(1)).sum())
    assert (optimizer.flat != before).tolist() == [False, False, True, True]


def test_a_target_copies_a_buffer_that_was_bound_to_a_new_tensor():
    network = nn.BatchNorm1d(1)
    target = Target(network, FlatAdam(network.parameters(), 0.1))
    network.running_mean = torch.tensor([3.0])
    target.follow(0.1)
    assert target.network.running_mean.item() == 3
