import numpy as np
import pytest
import torch
from torch import distributions as reference

from ding.model.distributions import Categorical, Gaussian, SquashedGaussian


def test_densities_and_entropies_equal_torchs():
    torch.manual_seed(0)
    mean, log_std, noise = torch.randn(3, 6, 4) * 0.5
    index = torch.randint(4, (6,))
    categorical, normal = reference.Categorical(logits=mean), reference.Normal(mean, log_std.exp())
    torch.testing.assert_close(Categorical(mean).log_prob(index), categorical.log_prob(index))
    torch.testing.assert_close(Categorical(mean).entropy(), categorical.entropy())
    torch.testing.assert_close(Gaussian(mean, log_std).log_prob(noise), normal.log_prob(noise).sum(-1))
    torch.testing.assert_close(Gaussian(mean, log_std).entropy(), normal.entropy().sum(-1))
    action, entropy = SquashedGaussian(mean, log_std).value_and_entropy(lambda action: action, noise)
    assert torch.equal(action, SquashedGaussian(mean, log_std).sample(noise))
    squashed = reference.TransformedDistribution(normal, reference.TanhTransform())
    torch.testing.assert_close(-entropy, squashed.log_prob(action).sum(-1), atol=1e-4, rtol=1e-4)


def test_gumbel_noise_draws_each_action_at_its_probability():
    noise = torch.from_numpy(np.random.default_rng(0).gumbel(size=(20_000, 3)))
    draws = Categorical(torch.tensor([0.1, 0.3, 0.6]).log()).sample(noise)
    assert (draws.bincount() / 20_000).tolist() == pytest.approx([0.1, 0.3, 0.6], abs=0.01)


def test_a_saturated_action_has_a_finite_density():
    saturated = SquashedGaussian(torch.tensor([[50.0, -50.0]]), torch.zeros(2))
    action, entropy = saturated.value_and_entropy(lambda action: action, torch.zeros(1, 2))
    assert action.tolist() == [[1, -1]]
    assert entropy.isfinite().all()
