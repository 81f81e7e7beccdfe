"""What each agent learns from, against hand-worked values."""

from functools import partial

import pytest
import torch

from ding.builder.envs import collecting
from ding.builder.experiment import bind_experiment
from ding.builder.learners import build_learners
from ding.core.teams import ACTING, REWARD_OFFSETS
from ding.data.replay.ring import make_replay
from ding.entry import record_demos
from ding.model.layers import Layers
from ding.model.mixing import MonotonicMixer
from ding.rl_utils.agents import only_acting
from tests.helpers import weights
from tests.teams.envs import MIXED, SHIFTS, Cues, config, follow_cues


class AlwaysPaid(Cues):
    """Agent k is paid k + 1 a step."""

    def step(self, actions):
        obs, rewards, *others = super().step(actions)
        return obs, {agent: int(agent[-1]) + 1 for agent in rewards}, *others


def learners_and_steps(name, settings=None, length=4, make=None):
    settings = {"env.collector_env_num": 1, "policy.executor": "eager", **(settings or {})}
    experiment = bind_experiment(config(name, make or partial(AlwaysPaid, SHIFTS), settings))
    learners = build_learners(experiment, 0)
    with collecting(experiment, learners.policy, training=True) as collector:
        return learners, collector.collect(length)


def one_episode(learners, steps):
    edge = torch.arange(4)[:, None] == 3
    return learners.mixer.score(learners.policy.runtime.batch(steps) | {"edge": edge})


@torch.no_grad()
def give_constant(layer, values):
    layer.weight.zero_()
    layer.bias.copy_(torch.as_tensor(values))


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        # The first terminates, the second is cut early, the third joins and terminates, and the fourth is cut.
        ("own", [1 + 1 / 2, 1, 2 + 5, 3 + 3 / 2, 3, 7.5 + 10 / 16, 7 + 10 / 8, 6 + 10 / 4, 4 + 5]),
        # The team's rewards are 7/4, 5/4, 7/4 and 7/4. It is cut, so each return goes on after its agent has left.
        (
            "mean",
            [
                7 / 4 + 5 / 8 + 10 / 4,
                5 / 4 + 5,
                7 / 4 + 5,
                7 / 4 + 7 / 8 + 10 / 4,
                7 / 4 + 5,
                3.65625,
                3.8125,
                5.125,
                6.75,
            ],
        ),
    ],
)
def test_ppos_returns_end_where_an_agent_terminates_and_go_on_at_a_time_limit(reward, expected):
    """With gamma 1/2 and lambda 1, under a critic that always says 10."""
    settings = {"env.team_reward": reward, "policy.collect.discount_factor": 0.5, "policy.collect.gae_lambda": 1}
    learners, steps = learners_and_steps("ppo", settings)
    ((kind, member),) = learners.policy.members.items()
    give_constant(member.network.critic_head[-1], [10.0])
    window = one_episode(learners, steps)
    own = only_acting(*kind.steps(window, REWARD_OFFSETS not in window), keep_shape=False)
    found = (member.advantages(own).flatten() + 10).tolist()
    assert found == pytest.approx(expected)


def test_a_shared_return_goes_on_from_the_view_of_a_mate():
    learners, steps = learners_and_steps("ppo", {"env.team_reward": "mean"})
    (kind,) = learners.policy.members
    shared, own = (
        kind.steps(one_episode(learners, steps) | {REWARD_OFFSETS: torch.zeros(4, 1, 4)}, s)[0] for s in (True, False)
    )
    assert shared["next_obs"][1, 0].equal(own["next_obs"][1, 2])  # the first leaves as the third joins
    assert shared["next_obs"][:, 3].equal(own["next_obs"][:, 3])
    assert (shared["terminated"][1, 0], own["terminated"][1, 0]) == (False, True)


def test_a_shared_return_ends_for_one_who_leaves_no_mate():
    learners, steps = learners_and_steps("ppo", {"env.team_reward": "mean", "policy.model.share_weights": False})
    ends = [kind.ends(one_episode(learners, steps), is_shared=True) for kind in learners.policy.members]
    assert (ends[0]["terminated"][1].item(), ends[1]["terminated"][0].item(), ends[1]["truncated"][0].item()) == (
        True,
        False,
        True,
    )


def test_vdn_sums_those_who_act_and_keeps_the_bootstrap_at_a_time_limit():
    settings = {"policy.model.mixer": False, "policy.learn.discount_factor": 0.5, "policy.learn.batch_size": 4}
    learners, steps = learners_and_steps("qmix", settings)
    (member,) = learners.policy.members.values()
    give_constant(member.q.advantage[-1], [1.0, 1.0, 1.0])
    give_constant(member.target.network.advantage[-1], [4.0, 4.0, 4.0])
    window = {name: column.transpose(0, 1) for name, column in one_episode(learners, steps).items()}
    values, rewards, later = torch.tensor([[3, 2, 2, 2], [7 / 4, 5 / 4, 7 / 4, 7 / 4], [8, 8, 8, 4]])
    expected = (values - rewards - later / 2).square().mean()
    assert learners.policy.learn(window)["total_loss"].item() == pytest.approx(expected.item())


@pytest.mark.parametrize("unroll", [1, 3])
def test_qmix_descends_the_gradient_of_its_loss(unroll):
    """Its optimisers are given it in pieces. Adam's first total is that of a plain backward pass."""
    settings = {
        "policy.collect.unroll_len": unroll,
        "policy.learn.update_per_collect": 1,
        "policy.learn.clip_value": None,
    }
    learners, steps = learners_and_steps("qmix", settings, 12, partial(Cues, kinds=MIXED))
    policy = learners.policy
    batch = {name: column[0] for name, column in policy.prepare(drawn(learners, steps)).items()}
    terms = [member.taken_and_next(kind.own_columns(batch), True) for kind, member in policy.members.items()]
    taken, later = (torch.cat([a.unflatten(-1, (-1, 2)), b[..., None]], -1) for a, b in zip(*terms, strict=True))
    obs, next_obs = policy._now_and_next(batch)
    target = batch["reward"] + batch["discount"] * policy.mix(policy.lagging_mixer, later, next_obs).detach()
    loss = ((policy.mix(policy.mixer, taken, obs) - target).square() * batch.get("weight", 1)).mean()
    expected = [torch.autograd.grad(loss, each.parameters, retain_graph=True) for each in policy._optimizers]
    policy.update(batch)
    for optimizer, parts in zip(policy._optimizers, expected, strict=True):
        gradient = torch.cat([part.flatten() for part in parts])
        torch.testing.assert_close(optimizer.total / optimizer.total.norm(), gradient / gradient.norm())


def test_the_mixer_never_falls_as_an_agents_value_rises():
    torch.manual_seed(0)
    values = (3 * torch.randn(200, 3)).requires_grad_()
    total = MonotonicMixer(Layers(torch.nn.ReLU()), 5, None, 3, 8)(values, torch.randn(200, 5))
    assert torch.autograd.grad(total.sum(), values)[0].min() > 0


def drawn(learners, steps):
    policy = learners.policy
    replay = make_replay(
        policy.replay_plan(len(steps["obs"]), False), policy.runtime.rng("replay"), policy.runtime.tensor
    )
    replay.add(steps)
    return learners.mixer.score(next(replay.draws()))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppo", {"policy.obs_norm": True}),
        ("ppo_offpolicy", {}),
        ("discrete_sac", {"policy.nstep": 2}),
        ("r2d2", {}),
        ("qmix", {"policy.nstep": 2}),
        ("qmix", {"policy.collect.unroll_len": 3, "policy.burnin_step": 1}),
        ("bc", {}),
    ],
)
def test_an_absent_agent_adds_nothing_to_any_loss(name, settings):
    """Junk in its observation, action and reward changes no weight. The same junk for one who acts does."""

    def trained(junk_status):
        learners, steps = learners_and_steps(name, settings, 16)
        (kind,) = learners.policy.members
        now, later = (kind.status(torch.from_numpy(steps[key])).numpy() for key in ("obs", "next_obs"))
        for agent in range(4) if junk_status is not None else ():
            rows = now[..., agent] == junk_status
            steps["obs"][rows, 4 * agent : 4 * agent + 4] = 9
            steps["next_obs"][rows & (later[..., agent] == junk_status), 4 * agent : 4 * agent + 4] = 9
            steps["action"][rows, agent], steps[REWARD_OFFSETS][rows, agent] = 2, 99
        learners.policy.observe(steps)
        learners.policy.learn(drawn(learners, steps))
        return weights(learners.policy)

    assert trained(None).equal(trained(0))
    assert not trained(None).equal(trained(ACTING))


def test_the_envs_own_rewards_reach_no_agent_that_imitates():
    record_demos(partial(Cues, SHIFTS), follow_cues, 5, "expert.npz")
    gail = dict(type="gail", expert_data_path="expert.npz")

    def paid(reward_model):
        window = one_episode(*learners_and_steps("ppo", {"reward_model": reward_model}))
        return (window["reward"][..., None] + window.get(REWARD_OFFSETS, torch.zeros(4)))[:, 0]

    assert paid(gail | {"by_agent": False}).std(-1).max() == 0
    assert (paid(gail).abs() > 1e-6).tolist() == [[1, 1, 0, 1], [1, 0, 0, 1], [0, 0, 1, 1], [0, 0, 1, 1]]
    difference = paid([gail, dict(type="env", weight=0.5)]) - paid(gail)
    torch.testing.assert_close(difference[0], torch.tensor([0.5, 1, 0, 2]), atol=1e-4, rtol=0)
