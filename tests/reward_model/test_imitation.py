import math
import tracemalloc

import numpy as np
import pytest
import torch

from ding.core.types import RingPlan
from ding.data import Demos
from ding.data.replay.ring import make_replay
from ding.entry import serial_pipeline_reward_model
from ding.model.layers import SpectralLinear
from ding.model.mixture import GaussianMixture
from ding.reward_model.imitation.pwil import GreedyTransport
from tests.helpers import at_random, built, eager_unless, mainly, mean_return, pair, play, toward
from tests.reward_model.helpers import IMITATORS, columns, fed, mixer_for, random_steps, record_expert, section, tensors

SCORERS = [kind for kind in IMITATORS if kind != "sqil"]


def imitate(kind, env, seed=0, **settings):
    """With the model's default settings, and an env reward of 0."""
    if kind in ("airl", "guided_cost"):
        policy, tuned = (
            "ppo",
            {"policy.collect.n_sample": 192, "policy.learn.learning_rate": 0.005, "max_env_step": 1920},
        )
        tuned |= {"policy.collect.discount_factor": 0.9, "policy.learn.batch_size": 32}
    else:
        policy, tuned = (
            "dqn",
            {"policy.learn.update_per_collect": 25, "policy.learn.learning_rate": 0.005, "max_env_step": 640},
        )
        tuned |= {"policy.discount_factor": 0.9, "policy.learn.target_update_freq": 10, "policy.other.eps.decay": 300}
    tuned |= eager_unless(kind == "gail" and env == "Line-v0" and not settings)
    config = pair(policy, env, {**tuned, "reward_model": section(kind, quick=False, **settings)})
    config[0]["env"]["env_kwargs"] = {"reward_scale": 0} if env == "Line-v0" else {}
    return serial_pipeline_reward_model(config, seed)


@pytest.mark.parametrize(
    ("kind", "side"),
    mainly([(kind, side) for kind in IMITATORS for side in (-1, 1)], ("gail", 1), *((kind, -1) for kind in IMITATORS)),
)
def test_it_goes_where_the_demonstrations_went(kind, side):
    """Heading straight for a goal is worth 10."""
    record_expert(side)
    assert side * mean_return(imitate(kind, "Line-v0"), "Line-v0") > 8


def test_random_demonstrations_lead_to_neither_goal():
    play("Line-v0", at_random, 100).save("expert.npz")
    assert abs(mean_return(imitate("gail", "Line-v0"), "Line-v0")) < 5


@pytest.mark.parametrize("kind", ["gail", "pwil", "red"])
@pytest.mark.parametrize("side", mainly([-1, 1], -1))
def test_states_alone_are_enough(kind, side):
    demos = play("Line-v0", toward(side), 10)
    np.savez("expert.npz", obs=demos.obs, next_obs=demos.next_obs, truncated=demos.truncated)
    assert side * mean_return(imitate(kind, "Line-v0", state_only=True), "Line-v0") > 7


@pytest.mark.parametrize("kind", mainly(IMITATORS, "gail", "pwil", "sqil"))
def test_with_absorbing_states_the_agent_leaves_the_corridor(kind, caplog):
    play("Corridor-v0", lambda *_: 1, 10).save("expert.npz")
    policy = imitate(kind, "Corridor-v0")
    assert len(play("Corridor-v0", lambda obs, _: policy.compute_single_action(obs)[0], 1)) == 3
    assert "horizon is variable" not in caplog.text


def test_without_them_it_loiters_and_the_run_warns(caplog):
    play("Corridor-v0", lambda *_: 1, 10).save("expert.npz")
    policy = imitate("gail", "Corridor-v0", absorbing_states=False)
    assert len(play("Corridor-v0", lambda obs, _: policy.compute_single_action(obs)[0], 1)) == 50
    assert caplog.text.count("horizon is variable") == 1


@pytest.mark.parametrize("kind", SCORERS)
def test_held_out_expert_actions_score_higher_in_the_same_states(kind):
    """One observation column is constant, and the learner's action is absent from the demonstrations."""
    rng = np.random.default_rng(0)

    def steps(action):
        obs = np.float32(np.stack([rng.normal(size=200), np.full(200, 3)], 1))
        return Demos.from_arrays(obs, np.full(200, action), obs, truncated=np.arange(200) % 10 == 9)

    steps(1).save("expert.npz")
    mixer = mixer_for(kind, env="Still-v0", **({"update_per_collect": 200} if kind == "red" else {}))
    fed(mixer, columns(steps(0)), rounds=10)
    expert, learner = (mixer.score(tensors(mixer.annotator()(columns(steps(action)))))["reward"] for action in (1, 0))
    assert torch.cat([expert, learner]).isfinite().all()
    assert expert.median() > learner.quantile(0.9)


def test_no_feature_is_scaled_far_finer_than_a_random_policy_moves():
    play("Line-v0", toward(1, noise=1e-4), 5, continuous=True).save("expert.npz")
    features = mixer_for("pwil", continuous=True).terms[0].model.features
    assert features.moves.std.item() == pytest.approx(0.5 / math.sqrt(3), rel=0.05)  # uniform on [-1, 1]


def test_gails_reward_forms_are_those_of_its_logit():
    record_expert()
    found = []
    for form in ("positive", "negative", "logit"):
        mixer = mixer_for("gail", reward_form=form)
        last = mixer.terms[0].model.network[-1]
        last.weight.data.zero_(), last.bias.data.fill_(math.log(3))  # D = 3/4
        found.append(mixer.score(tensors(random_steps()))["reward"][0].item())
    assert found == pytest.approx([math.log(4), math.log(0.75), math.log(3)])


def test_the_gradient_penalty_flattens_the_discriminator():
    record_expert()
    spreads = []
    for weight in (0, 30):
        mixer = mixer_for("gail", gradient_penalty=weight, reward_form="logit")
        spreads.append(mixer.score(fed(mixer, random_steps(), rounds=30))["reward"].std())
    assert spreads[0] > 10 * spreads[1]


def test_spectral_norm_makes_the_largest_singular_value_one():
    torch.manual_seed(0)
    layer = SpectralLinear(5, 7)
    layer.weight.data = 9 * torch.randn(7, 5)
    for _ in range(100):
        layer.refine()
    assert torch.linalg.matrix_norm(layer(torch.eye(5)) - layer.bias, 2).item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("length", "ending"), [(2, "terminated"), (7, "terminated"), (7, "truncated")])
def test_airls_shaping_telescopes(length, ending):
    demos = play("Counter-v0", at_random, 1, length=length, ending=ending)
    demos.save("expert.npz")
    mixer = mixer_for("airl", env="Counter-v0", extra={"policy.collect.discount_factor": 0.9})
    model, steps = mixer.terms[0].model, tensors(columns(demos))
    model.base[-1].weight.data.zero_(), model.base[-1].bias.data.zero_()
    start, end = (model.potential(model.features.state(obs)).item() for obs in (steps["obs"][0], steps["next_obs"][-1]))
    total = (mixer.score(steps)["reward"][:, 0] * 0.9 ** torch.arange(length)).sum().item()
    assert total == pytest.approx(-start + (0.9**length * end if ending == "truncated" else 0), abs=1e-5)


def test_airl_takes_expert_actions_on_the_bounds():
    play("Line-v0", lambda *_: np.float32([1]), 3, continuous=True).save("expert.npz")
    config = pair("sac", "Line-v0", {"reward_model": section("airl")}, continuous=True)
    policy = serial_pipeline_reward_model(config, max_train_iter=8)
    assert policy.log_prob(torch.zeros(2, 1), torch.tensor([[1.0], [-1.0]])).isfinite().all()


def slow_transport(points, horizon, rows):
    mass, costs = [1 / len(points)] * len(points), []
    for row in rows:
        wanted, cost = 1 / horizon, 0.0
        for distance, index in sorted((np.linalg.norm(row - point), i) for i, point in enumerate(points)):
            moved = min(wanted, mass[index])
            mass[index], wanted, cost = mass[index] - moved, wanted - moved, cost + moved * distance
        costs.append(horizon * cost)
    return costs


@pytest.mark.parametrize(("count", "horizon"), [(50, 7), (5, 12), (30, 30), (64, 40)])
def test_pwil_on_interleaved_envs_equals_the_papers_loop_on_each_episode(count, horizon):
    rng = np.random.default_rng(0)
    points, rows = rng.normal(size=(count, 3)), rng.normal(size=(horizon + 2, 2, 3))
    transport = GreedyTransport(points, horizon)
    costs = np.array([transport.place(row, np.array([t == 0, t in (0, 3)])) for t, row in enumerate(rows)])
    np.testing.assert_allclose(costs[:horizon, 0], slow_transport(points, horizon, rows[:horizon, 0]))
    in_turn = slow_transport(points, horizon, rows[:3, 1]) + slow_transport(points, horizon, rows[3:, 1])
    np.testing.assert_allclose(costs[:, 1], in_turn)
    assert (costs[horizon:, 0] == GreedyTransport.SPENT).all()


def test_pwil_pays_alpha_for_replaying_its_one_demonstration():
    demos = record_expert(continuous=True, episodes=1)
    mixer = mixer_for("pwil", continuous=True)
    assert mixer.score(tensors(mixer.observe(columns(demos))))["reward"][:, 0].tolist() == pytest.approx(
        [5] * 12, abs=1e-3
    )


def test_pwils_memory_is_linear_in_the_expert_rows():
    peaks = []
    for count in (5000, 50_000):
        points = np.random.default_rng(0).normal(size=(count, 10))
        tracemalloc.start()
        GreedyTransport(points, 1000).place(points[:8], np.ones(8, bool))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 11 * peaks[0]
    assert peaks[1] < 8 * points.nbytes


@pytest.mark.all_random_steps
def test_red_calibrates_itself_to_any_scale():
    for scale in (1e-3, 1e3):
        obs = np.float32(np.random.default_rng(0).normal(size=(1500, 2)) * scale)
        Demos.from_arrays(obs[:1000], np.zeros(1000, int)).save("expert.npz")
        mixer = mixer_for("red", env="Still-v0", update_per_collect=300)
        near, far = (
            mixer.score(tensors(columns(Demos.from_arrays(rows, [0] * 500))))["reward"]
            for rows in (obs[1000:], obs[1000:] + 6 * scale)
        )
        assert (near >= 0.5).float().mean() == pytest.approx(0.95, abs=0.05)
        assert far.mean() < 0.05


def test_a_mixture_finds_two_clusters_and_its_densities_equal_torchs():
    torch.manual_seed(0)
    rows = torch.cat([torch.randn(3000, 2) @ torch.tensor([[1, 0.8], [0, 0.6]]), torch.randn(1000, 2) + 10])
    mixture = GaussianMixture(2, 2)
    mixture.start(rows, 1e-6, np.random.default_rng(0))
    mixture.improve(rows, 1e-6, 50)
    big = mixture.log_weight.argmax()
    assert mixture.log_weight[big].exp().item() == pytest.approx(0.75)
    for size in (1, 2):
        cluster = rows[:3000, :size]
        gaussian = torch.distributions.MultivariateNormal(cluster.mean(0), cluster.T.cov(correction=0).view(size, size))
        torch.testing.assert_close(
            mixture(cluster)[:, big], gaussian.log_prob(cluster) + math.log(0.75), atol=1e-3, rtol=1e-3
        )


def test_pdeil_matches_its_formula():
    """Unit Gaussians centred on 0 (expert) and 1 (agent) are equally dense at 0.5, where r is then pi_E(a | s)."""
    obs = np.float32([[-1, -1], [-1, 1], [1, -1], [1, 1]] * 4)
    Demos.from_arrays(obs, [0] * 4 + [1] * 12).save("expert.npz")
    mixer = mixer_for("pdeil", env="Still-v0", components=1, ridge=1e-9, alpha=0.25)
    mixer.terms[0].model.agent_density.mean.fill_(1)
    probes = Demos.from_arrays(np.float32([[0.5, 0.5], [0.5, 0.5], [0, 0]]), [0, 1, 1])
    expected = [0.25, 0.75, 0.75 / (0.25 + 0.75 * math.exp(-1))]
    assert mixer.score(tensors(columns(probes)))["reward"][:, 0].tolist() == pytest.approx(expected, abs=1e-4)


def test_sqil_draws_half_its_windows_from_the_expert_and_never_links_two_episodes():
    obs = np.float32([[100 + episode, t] for episode in range(3) for t in range(4)])
    Demos.from_arrays(obs, [1] * 12, obs + np.float32([0, 1]), truncated=obs[:, 1] == 3).save("expert.npz")
    mixer = mixer_for("sqil", env="Counter-v0")
    ring = make_replay(
        RingPlan(capacity=99, warm_up=1, length=3, windows=200), np.random.default_rng(0), torch.from_numpy
    )
    replay = mixer.wrap(ring)
    replay.add(columns(play("Counter-v0", at_random, 5)))
    (window,) = map(mixer.score, replay.draws())
    assert torch.equal(window["reward"], (window["obs"][..., 0] >= 100).float())
    assert window["reward"][0, :64].mean() == 0.5
    linked = ~(window["edge"] | window["truncated"])[:-1]
    assert torch.equal(window["next_obs"][:-1][linked], window["obs"][1:][linked])
    assert replay.view().sample(99)["obs"].max() < 100


@pytest.mark.parametrize(
    ("kind", "settings"), [("gail", {"state_only": True}), ("pwil", {"state_only": True}), ("airl", {})]
)
def test_models_of_state_pairs_see_only_pairs_that_were_recorded(kind, settings):
    demos = record_expert()
    np.savez("expert.npz", obs=demos.obs, action=demos.action, episode=demos.episode)
    model = built("ppo", "Line-v0", {"reward_model": section(kind, **settings)})[1].terms[0].model
    assert np.array_equal(model.expert["next_obs"], demos.next_obs[~demos.truncated])


@pytest.mark.parametrize("ends", ["episode", "terminated"])
def test_ends_of_an_unknown_kind_do_not_set_terminations_apart(ends):
    demos = record_expert()
    rows = np.arange(len(demos))
    np.savez(
        "expert.npz", obs=demos.obs, action=demos.action, **{ends: rows // 6 if ends == "episode" else rows % 6 == 5}
    )
    model = built("ppo", "Line-v0", {"reward_model": section("gail")})[1].terms[0].model
    going_on, ending = (
        model.reward(model.expert | {"terminated": torch.full((len(demos),), flag)}) for flag in (False, True)
    )
    assert torch.equal(going_on, ending) == (ends == "episode") != model.expert["terminated"].any()


def test_progress_pairs_a_state_with_one_from_the_first_half_of_its_past():
    play("Counter-v0", at_random, 5, length=9).save("expert.npz")
    model = mixer_for("gail", env="Counter-v0", env_kwargs=dict(length=9), progress_weight=1).learned[0].model
    moments, pairs = model.features.states, list(model.discriminator._in_order(500))
    earlier, later = ((inputs[:, :2] * moments.std + moments.shift).round() for inputs in pairs)  # (episode, step)
    assert earlier[:, 0].equal(later[:, 0])
    assert set(earlier[later[:, 1] == 8, 1].tolist()) == {0, 1, 2, 3}
    assert not any(inputs[:, 2:].any() for inputs in pairs)  # no action tells them apart


def test_progress_sparsity_and_the_actions_scale_shape_a_discriminator():
    """The agent's steps are the expert's own, so only these settings teach it anything."""
    steps = columns(demos := play("Counter-v0", at_random, 5, length=9))
    demos.save("expert.npz")

    def trained(**settings):
        settings |= dict(hidden_layer_num=2, activation="abs", hidden_size=8, gradient_penalty=0, learning_rate=0.02)
        mixer = mixer_for("gail", env="Counter-v0", env_kwargs=dict(length=9), reward_form="logit", **settings)
        window = fed(mixer, steps, 20)
        return mixer.learned[0].model, window

    def lead(model, window):
        rewards = model.reward(window).view(5, 9).mean(0)
        return rewards[-1] - rewards[0]

    plain, window = trained()
    assert abs(lead(plain, window)) < 0.3 < 0.5 < lead(*trained(progress_weight=3))
    sizes = [model.network[0].weight.abs().sum() for model in (plain, trained(sparsity=0.05)[0])]
    assert sizes[1] < sizes[0] / 3
    scaled, whole = (model.inputs(window) for model in (trained(action_scale=0.5)[0], plain))
    torch.testing.assert_close(scaled, whole * torch.tensor([1, 1, 0.5, 0.5, 1]))
