import numpy as np
import pytest
import torch

from ding.data import Demos
from ding.entry import serial_pipeline_reward_model
from ding.reward_model.exploration.bonus import RunningReturn
from dizoo.toy.deep_sea import DeepSea
from tests.helpers import built, pair, weights
from tests.reward_model.helpers import columns, fed, mixer_for, section, tensors


def region(centre, continuous, seed):
    rng = np.random.default_rng(seed)
    obs, action = np.float32(rng.normal(centre, 1, (256, 2))), rng.integers(2, size=256)
    return columns(
        Demos.from_arrays(obs, np.float32(action[:, None]) if continuous else action, np.float32(obs + action[:, None]))
    )


def test_running_sums_are_kept_for_each_env_across_rounds():
    sums = RunningReturn(0.5)
    assert [*sums(np.array([[1, 0], [1, 0]])).tolist(), *sums(np.array([[1, 0]])).tolist()] == [
        [1, 0],
        [1.5, 0],
        [1.75, 0],
    ]


def test_the_bonus_is_the_error_over_the_std_of_its_running_sums(monkeypatch):
    mixer = mixer_for("rnd", env="Counter-v0", extra={"policy.collect.discount_factor": 0.5}, intrinsic_reward_weight=3)
    model, steps = mixer.terms[0].model, {name: column[:3] for name, column in region(0, False, 0).items()}
    monkeypatch.setattr(model, "error", lambda steps: torch.ones(steps["obs"].shape[:-1]))
    mixer.observe(steps)
    assert model.score(tensors(steps))[0].item() == pytest.approx(3 / np.std([1, 1.5, 1.75]))


@pytest.mark.parametrize("kind", ["rnd", "icm"])  # the others measure what is new in an episode
@pytest.mark.parametrize("continuous", [False, True])
def test_an_unseen_region_scores_higher(kind, continuous):
    mixer = mixer_for(kind, continuous, env="Counter-v0")
    fed(mixer, region(0, continuous, 0), rounds=25)
    seen, unseen = (mixer.score(tensors(region(centre, continuous, 1)))["reward"] for centre in (0, 5))
    assert unseen.median() > 3 * seen.median() > 0


@pytest.mark.parametrize("policy", ["ppo", "ppo_offpolicy"])
def test_the_second_critic_carries_the_bonus_to_the_actor(policy):
    configs = (
        pair(
            policy,
            "Line-v0",
            {"reward_model": section("rnd", intrinsic_reward_type="new", intrinsic_reward_weight=weight)},
        )
        for weight in (0, 100)
    )
    without, with_bonus = (serial_pipeline_reward_model(config, max_env_step=64) for config in configs)
    assert (weights(without) - weights(with_bonus)).abs().max() > 1e-4
    assert with_bonus.collect_mode.state_dict()["model"].keys() == built(policy, "Line-v0")[0].model.state_dict().keys()


def test_the_second_critics_return_runs_on_past_an_episodes_end():
    settings = {"policy.collect.discount_factor": 0.5, "policy.collect.gae_lambda": 1, "policy.learn.value_norm": False}
    settings |= {"policy.learn.adv_norm": False, "reward_model": section("rnd", intrinsic_reward_type="new")}
    policy, _ = built("ppo", settings=settings)
    for last in (policy.network.critic_head[-1], policy.second["critic"][-2]):
        last.weight.data.zero_(), last.bias.data.fill_(8)
    obs, ones, ends = (
        torch.arange(3.0).view(3, 1, 1).repeat(1, 1, 2),
        torch.ones(3, 1),
        torch.tensor([[True], [False], [False]]),
    )
    window = dict(obs=obs, next_obs=obs, sample=ones.long(), log_prob=ones, reward=ones, intrinsic_reward=2 * ones)
    with torch.no_grad():
        batch = policy.prepare(window | dict(terminated=ends, truncated=ends & False, edge=ends.flip(0)))
    order = batch["obs"][0, :, 0].argsort()
    assert batch["target"][0, order].tolist() == [1, 3.5, 5]
    assert batch["second_target"][0, order].tolist() == [4.5, 5, 6]
    assert batch["advantage"][0, order].tolist() == [5.5 - 16, 8.5 - 16, 11 - 16]


def test_deep_sea_pays_only_for_going_right_all_the_way():
    env, returns = DeepSea(size=5), []
    for plan in ([1] * 5, [0] * 5, [0, 1, 1, 1, 1]):
        env.reset()
        steps = [env.step(env._right[env._row, env._column] ^ (1 - right)) for right in plan]
        assert [step[2] for step in steps] == [False] * 4 + [True]
        returns.append(sum(step[1] for step in steps))
    assert returns == pytest.approx([0.99, 0, -0.008])
