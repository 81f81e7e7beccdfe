import math

import pytest
import torch

from ding.rl_utils import PpoLossConfig, ppo_clipped_policy, ppo_clipped_policy_backward, ppo_loss


def test_the_loss_matches_a_hand_worked_case():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([2.0, -2.0, 2.0, -2.0])
    value, target, entropy = torch.tensor([1.0, 2, 3, 4]), torch.tensor([1.0, 2, 3, 0]), torch.full((4,), 0.5)
    loss = ppo_loss(ratio.log(), torch.zeros(4), advantage, value, target, entropy, PpoLossConfig())
    # The surrogates are 2.4, -3, 1 and -1.6.
    assert [part.item() for part in loss] == pytest.approx([0.3, 4, 0.5, 0.3 + 2 - 0.005])


def test_loss_and_closed_form_gradient_equal_the_papers_formula():
    torch.manual_seed(0)
    new, old, advantage = torch.randn(3, 50, 4) * 0.4
    new[0], advantage[1] = old[0], 0
    new.requires_grad_()
    ratio = (new - old).exp()
    reference = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
    loss = ppo_clipped_policy(new, old, advantage, 0.2)
    torch.testing.assert_close(loss, reference)
    for scalar in (loss, reference):
        torch.testing.assert_close(
            ppo_clipped_policy_backward(new, old, advantage, 0.2), *torch.autograd.grad(scalar, new)
        )


def test_a_huge_clipped_ratio_has_a_zero_gradient():
    new = torch.tensor([200.0], requires_grad=True)
    ppo_clipped_policy(new, torch.zeros(1), torch.ones(1), 0.2).backward()
    assert new.grad == 0


def test_no_gradient_reaches_the_fixed_inputs():
    inputs = [torch.rand(5).mul(0.1).requires_grad_() for _ in range(6)]
    ppo_loss(*inputs, PpoLossConfig()).total_loss.backward()
    assert [tensor.grad is not None for tensor in inputs] == [True, False, False, True, False, True]


@pytest.mark.parametrize("position", range(6))
@pytest.mark.parametrize("bad", [torch.ones(3, 1), torch.ones(3).double(), torch.ones(0), torch.ones(3, device="meta")])
def test_inputs_must_be_alike(position, bad):
    inputs = [bad if index == position else torch.ones(3) for index in range(6)]
    with pytest.raises(ValueError, match="must"):
        ppo_loss(*inputs, PpoLossConfig())


@pytest.mark.parametrize(
    ("name", "value"),
    [("clip_epsilon", value) for value in (0, 1, math.nan)]
    + [(name, value) for name in ("value_coefficient", "entropy_coefficient") for value in (-1, math.inf, math.nan)],
)
def test_settings_out_of_range_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        ppo_loss(*torch.ones(6, 3), PpoLossConfig(**{name: value}))
