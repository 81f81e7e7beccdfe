import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, Text

from ding.model.actions import action_head
from ding.policy.exploration import epsilon_noise
from ding.utils import InputError

LEGAL = torch.tensor([[1, 0, 1]], dtype=torch.int8)


def test_discrete_actions_count_from_the_spaces_start():
    head, action = action_head(Discrete(3, start=-1)), torch.tensor([-1, 1])
    assert head.encode(action).tolist() == [[1, 0, 0], [0, 0, 1]]
    assert head.from_env(action).tolist() == [0, 2]
    assert head.to_env(head.greedy(torch.tensor([[0.0, 5, 1]]))).tolist() == [0]


def test_box_actions_are_scaled_only_where_they_have_bounds():
    head = action_head(Box(np.float32([10, -np.inf, 3]), np.float32([20, np.inf, 3])))
    assert head.to_env(torch.tensor([[0.5, 7, 0], [4, -7, 1]])).tolist() == [[17.5, 7, 3], [20, -7, 3]]
    assert head.encode(torch.tensor([17.5, 7, 3]))[:2].tolist() == [0.5, 7]
    assert not head.bounded


def test_the_cloning_error_is_the_cross_entropy_or_the_mean_squared_error():
    discrete, box = action_head(Discrete(2)), action_head(Box(-1, 1, (2,)))
    output, encoded = torch.tensor([[0.0, math.log(3)]]), torch.tensor([[1.0, 0]])
    assert discrete.cloning_error(output, encoded).item() == pytest.approx(math.log(4))
    assert box.cloning_error(torch.tensor([[0.0, 3]]), encoded).item() == (1 + 9) / 2
    assert box.l1_cloning_loss(torch.tensor([[0.0, 3]]), encoded).item() == (1 + 3) / 2


def test_a_mask_shares_all_probability_among_legal_actions():
    """The illegal action has the highest logit. The others stand as 1 to 3."""
    head, logit = action_head(Discrete(3)), torch.tensor([[0.0, 9, math.log(3)]], requires_grad=True)
    distribution = head.distribution(head.mask(logit, LEGAL))
    assert distribution.log_prob(torch.arange(3)).exp().tolist() == pytest.approx([0.25, 0, 0.75])
    assert distribution.entropy().item() == pytest.approx(0.25 * math.log(4) + 0.75 * math.log(4 / 3))
    (gradient,) = torch.autograd.grad(1000 * distribution.entropy().sum(), logit)
    slope = 1000 * 0.25 * 0.75 * math.log(3)
    assert gradient[0].tolist() == pytest.approx([slope, 0, -slope], rel=1e-5)


def test_neither_greed_nor_any_noise_picks_an_illegal_action():
    head, rng = action_head(Discrete(3)), np.random.default_rng(0)
    values = head.mask(torch.tensor([[-5.0, 9, -4]]), LEGAL)
    assert head.greedy(values).tolist() == [2]
    for noise in (head.noise(rng, 500), epsilon_noise(rng, 500, 3, epsilon=1)):
        assert head.sample(values, torch.from_numpy(noise).float()).unique().tolist() == [0, 2]


@pytest.mark.parametrize(
    ("space", "message"), [(Discrete(2), r"has shape \[1, 3\], but the env has Discrete"), (Box(0, 1, (3,)), "cannot")]
)
def test_a_mask_that_does_not_fit_is_refused(space, message):
    head = action_head(space)
    with pytest.raises(InputError, match=message):
        head.mask(torch.zeros(1, head.size), LEGAL)


def test_a_space_without_a_head_is_refused():
    with pytest.raises(InputError, match="must be one of: Discrete, Box"):
        action_head(Text(3))
