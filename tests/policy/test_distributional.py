"""The policies that learn a distribution of returns, Munchausen DQN, and noisy layers."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.entry import eval, load_policy, serial_pipeline
from ding.model.noisy import NoisyLinear
from ding.policy.categorical import Support, SupportSettings
from ding.rl_utils.distributional import fraction_loss, projected, quantile_loss
from tests.helpers import built, fast, mainly, pair, result, weights
from tests.policy.helpers import EAGER, make_constant, transition


class CoinToss(gym.Env):
    """One step, which pays -10 or 10 at even odds."""

    def __init__(self, continuous=False):
        self.observation_space = gym.spaces.Box(0, 1, (1,))
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), self.np_random.choice([-10.0, 10.0]), True, False, {}


class Arms(CoinToss):
    """One step, which pays 20, 30, 40 or 80 times `scale`, once the env has been stepped `silent` times."""

    def __init__(self, scale=1.0, silent=0, continuous=False):
        super().__init__()
        self.action_space = gym.spaces.Box(0, 3, (1,)) if continuous else gym.spaces.Discrete(4)
        self.scale, self.silent = scale, silent

    def step(self, action):
        self.silent -= 1
        pay = np.interp(action, range(4), [20, 30, 40, 80]).item() * self.scale * (self.silent < 0)
        return np.ones(1, np.float32), pay, True, False, {}


gym.register("CoinToss-v0", CoinToss)
gym.register("FourArms-v0", Arms)
CATEGORICAL = ["c51", "rainbow", "d4pg"]
OPEN = {"policy.model.v_min": None, "policy.model.v_max": None, "policy.model.n_atom": 51}


def on_arms(name, settings=None, updates=400, **env_kwargs):
    """With no range in the config, unless `settings` has one."""
    main, create = pair(name, "FourArms-v0", EAGER | OPEN | (settings or {}), continuous=name == "d4pg", **env_kwargs)
    main["policy"]["model"] = {key: value for key, value in main["policy"]["model"].items() if value is not None}
    return serial_pipeline((main, create), max_train_iter=updates)


@pytest.mark.parametrize(
    ("atoms", "expected"),
    [([0.5, 3.0], [0.1875, 0.0625 + 0.375, 0.375]), ([2.0, 2.0], [0, 1, 0]), ([-7.0, 9.0], [0.25, 0, 0.75])],
    ids=["between atoms", "on an atom", "beyond the ends"],
)
def test_the_projection_onto_0_2_and_4(atoms, expected):
    assert projected(torch.tensor([atoms]), torch.tensor([[0.25, 0.75]]), 0, 4, 3)[0].tolist() == expected


def test_the_quantile_loss_and_its_gradient():
    """The errors are 0.5 and 4 for the lower quantile, and -1.5 and 2 for the upper."""
    quantiles, fractions = torch.tensor([[0.0, 2.0]], requires_grad=True), torch.tensor([[0.25, 0.75]])
    loss = quantile_loss(quantiles, fractions, torch.tensor([[0.5, 4.0]]), torch.tensor([[0.8, 0.2]]), kappa=1)
    loss.backward()
    assert loss.item() == pytest.approx(0.25 * (0.8 * 0.125 + 0.2 * 3.5) + 0.25 * 0.8 * 1 + 0.75 * 0.2 * 1.5)
    assert quantiles.grad[0].tolist() == pytest.approx([-0.25 * (0.8 * 0.5 + 0.2), 0.25 * 0.8 - 0.75 * 0.2])


def test_the_fraction_loss_has_the_gradient_of_the_wasserstein_error():
    """For the quantile function t ** 3, and one edge."""

    def error(edge):
        t = torch.linspace(0, 1, 200_001, dtype=torch.float64)
        return (t**3 - torch.where(t < edge, edge / 2, (1 + edge) / 2) ** 3).abs().mean().item()

    edge = torch.tensor([[0.5]], requires_grad=True)
    fraction_loss(edge, edge**3, torch.tensor([[0.25, 0.75]]) ** 3).backward()
    assert edge.grad.item() == pytest.approx((error(0.51) - error(0.49)) / 0.02, rel=0.01)


def learned_returns(name, policy):
    """Atoms, and their probabilities."""
    features = torch.ones(1, 1)
    if name == "d4pg":
        return policy.support.atoms(), policy.critics(features, policy.actor(features)).softmax(-1).flatten()
    action = policy.actor_output(features).argmax()
    if name in ("c51", "rainbow"):
        return policy.support.atoms(), policy.probabilities(policy.q, features, None)[0, :, action]
    quantiles = policy.q(features)
    return quantiles.values[0, :, action], quantiles.widths[0]


@pytest.mark.parametrize("name", ["c51", "rainbow", "qrdqn", "iqn", "fqf", "d4pg"])
@pytest.mark.parametrize("seed", mainly([0, 1, 2], 0))
def test_both_outcomes_of_a_bandit_are_recovered(name, seed):
    """A mean alone would put everything near 0."""
    settings = EAGER | {"policy.learn.update_per_collect": 8, "policy.learn.batch_size": 64}
    settings["policy.learn.learning_rate_critic" if name == "d4pg" else "policy.learn.learning_rate"] = 5e-3
    settings |= {"policy.model.v_min": -12, "policy.model.v_max": 12} if name in ("c51", "rainbow", "d4pg") else {}
    policy = serial_pipeline(pair(name, "CoinToss-v0", settings, continuous=name == "d4pg"), seed, max_train_iter=300)
    atoms, probabilities = learned_returns(name, policy)
    near = [probabilities[(atoms - outcome).abs() < 3].sum().item() for outcome in (-10, 10)]
    assert near == pytest.approx([0.5, 0.5], abs=0.15)


def test_c51_moves_the_targets_atoms_by_the_reward_and_the_discount():
    model = dict(v_min=0, v_max=4, n_atom=3, dueling=False)
    policy, _ = built("c51", settings={"policy.model": model})
    make_constant(policy.q.advantage[-1], np.log([0.2, 0.1, 0.3, 0.1, 0.5, 0.8]).tolist())  # it prefers action 1
    make_constant(policy.target.network.advantage[-1], [-99.0, 0.0, -99.0, -99.0, 0.0, -99.0])  # which returns 0
    loss = policy.update(transition(action=torch.tensor([0])))["total_loss"]
    assert loss.item() == pytest.approx(-0.5 * math.log(0.2) - 0.5 * math.log(0.3))


def test_fqf_moves_its_fractions_at_their_own_rate():
    moved = []
    for rate in (0, 1e-3):
        policy = serial_pipeline(
            pair("fqf", "CoinToss-v0", {"policy.learn.learning_rate_fraction": rate}), max_train_iter=30
        )
        moved.append((policy.q(torch.ones(1, 1)).widths - 1 / 8).abs().max().item())
    assert moved[0] == 0 < 1e-3 < moved[1]


@pytest.mark.parametrize(("lagging", "bonus"), [([1.0, 1.5], -0.9 * 0.5), ([1.0, 9.0], -0.9), ([9.0, 1.0], 0)])
def test_munchausen_adds_the_clipped_log_probability(lagging, bonus):
    policy, _ = built("mdqn", settings={"policy.model.dueling": False})
    make_constant(policy.target.network.advantage[-1], lagging)
    target = policy.update(transition(action=torch.tensor([0])))["target_q_value"]
    assert target.item() == pytest.approx(1 + bonus + 0.5 * max(lagging), abs=1e-5)


def test_a_noisy_layer_is_a_plain_one_with_perturbed_weights():
    layer, rows, noise = NoisyLinear(3, 2), torch.randn(4, 3), torch.randn(1, 5)
    weight = layer.weight + layer.weight_sigma * noise[0, 3:, None] * noise[0, :3]
    expected = rows @ weight.T + layer.bias + layer.bias_sigma * noise[0, 3:]
    torch.testing.assert_close(layer(rows) + layer.perturbation(rows, noise), expected)


@pytest.mark.parametrize("key", ["policy.noisy_net", "policy.model.noise"])
def test_noisy_layers_explore_without_epsilon_and_learn_their_noise(key):
    settings, obs = {key: True, "policy.other.eps": dict(start=0, end=0)}, np.zeros((200, 2), np.float32)
    untrained, _ = built(settings=settings)
    assert [len(set(untrained.act(obs, explore)["action"])) for explore in (False, True)] == [1, 2]
    trained = serial_pipeline(pair(settings=settings), max_train_iter=3)
    assert not torch.equal(trained.q.value[0].weight_sigma, untrained.q.value[0].weight_sigma)


def test_a_checkpoint_without_noisy_layers_opens_under_a_config_that_asks_for_them():
    plain = {"policy.learn.resume_training": True}
    serial_pipeline(pair("dqn", "Line-v0", plain), max_train_iter=3)
    noisy = pair("dqn", "Line-v0", plain | {"policy.noisy_net": True})
    assert eval(noisy, load_path="run/ckpt/iteration_3.pth.tar") == pytest.approx(result()["eval_value"])
    whole = serial_pipeline(pair("dqn", "Line-v0", {"exp_name": "whole"}), max_train_iter=6)
    assert torch.equal(weights(serial_pipeline(noisy, max_train_iter=6)), weights(whole))


@pytest.mark.parametrize(("limit", "is_warned"), [(5, True), (12, False)])
def test_atoms_that_do_not_span_the_returns_are_warned_of(limit, is_warned, caplog):
    settings = EAGER | {
        "policy.model.v_min": -limit,
        "policy.model.v_max": limit,
        "policy.learn.update_per_collect": 250,
    }
    serial_pipeline(pair("c51", "CoinToss-v0", settings), max_train_iter=500)
    assert ("Widen them" in caplog.text) == is_warned


@pytest.mark.parametrize("name", CATEGORICAL)
@pytest.mark.parametrize(("scale", "silent"), mainly([(1, 0), (0.01, 0), (100, 0), (100, 400)], (100, 400)))
def test_the_best_of_four_arms_is_taken_and_valued_at_any_scale(name, scale, silent):
    policy = on_arms(name, fast(name), scale=scale, silent=silent, updates=600 + 600 * bool(silent))
    assert policy.compute_single_action(np.ones(1))[0] == pytest.approx(3, abs=0.2)
    assert policy.support.atoms()[-1] == pytest.approx(80 * scale, rel=0.02)


def test_the_unit_of_the_rewards_changes_no_weight():
    assert torch.equal(*(weights(on_arms("c51", updates=150, scale=scale)) for scale in (1, 2**-7)))


@pytest.mark.parametrize(
    ("given", "ends"),
    [({"v_min": -3, "v_max": 50}, [-3, 50]), ({"v_min": 10}, [10, 90]), ({"v_max": 50}, [-80, 50]), ({}, [-80, 80])],
)
def test_an_end_of_the_atoms_that_is_given_stays(given, ends):
    policy = on_arms("c51", {f"policy.model.{key}": value for key, value in given.items()}, updates=20)
    assert policy.support.atoms()[[0, -1]].tolist() == pytest.approx(ends, abs=1e-4)


def test_atoms_widen_to_twice_the_mean_target_but_not_beyond_the_largest_possible_return():
    support, reaches = Support(SupportSettings(atoms=3)), []
    at_the_top, batch = torch.tensor([[0.0, 0, 1]]), {"reward": torch.ones(1), "discount": torch.tensor([0.9])}
    for follows in (False, True, True, True):
        support.cross_entropy(at_the_top, at_the_top, batch)
        support.follow(float(follows))
        reaches.append(support.reach.item())
    assert reaches == pytest.approx([2, 2, 2 * (1 + 0.9 * 2), 10], abs=1e-4)


@pytest.mark.parametrize("name", mainly(CATEGORICAL, "d4pg"))
def test_open_atoms_resume_exactly_and_agree_between_executors(name):
    def trained(folder, updates, executor):
        settings = {"exp_name": folder, "policy.learn.resume_training": True, "policy.executor": executor}
        settings |= {} if name == "d4pg" else {"policy.learn.target_update_freq": 5}
        config = pair(name, "Line-v0", OPEN | settings, continuous=name == "d4pg")
        return serial_pipeline(config, max_train_iter=updates)

    trained("broken", 12, "native")
    resumed, whole, eager = (
        trained("broken", 36, "native"),
        trained("whole", 36, "native"),
        trained("eager", 36, "eager"),
    )
    assert torch.equal(weights(resumed), weights(whole))
    assert resumed.support.reach == whole.support.reach > 0.1
    torch.testing.assert_close(whole.support.state_dict(), eager.support.state_dict(), rtol=1e-3, atol=0)
    torch.testing.assert_close(weights(whole), weights(eager), rtol=0, atol=2e-3)
    assert load_policy("whole/ckpt/iteration_36.pth.tar").support.reach == whole.support.reach


def test_weights_from_fixed_atoms_keep_their_values_under_open_ones():
    fixed = on_arms("c51", {"policy.model.v_min": -10, "policy.model.v_max": 10}, updates=6)
    opened, _ = built("c51", "FourArms-v0", OPEN)
    opened.eval_mode.load_state_dict(fixed.eval_mode.state_dict())
    torch.testing.assert_close(opened.actor_output(torch.ones(1, 1)), fixed.actor_output(torch.ones(1, 1)))
