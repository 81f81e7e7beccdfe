from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ding.builder import learners
from ding.entry import serial_pipeline_reward_model
from ding.reward_model import load_reward
from ding.rl_utils.rank_statistics import chance_of_higher, rank_correlation
from ding.utils import InputError
from tests.helpers import at_random, mainly, mean_return, pair, play
from tests.reward_model.helpers import BONUSES, IMITATORS, columns, record_expert, section, tensors

DQN = {
    "policy.learn.update_per_collect": 20,
    "policy.learn.learning_rate": 0.005,
    "policy.learn.target_update_freq": 10,
}


@pytest.mark.parametrize(
    "kinds", [[kind] for kind in IMITATORS + BONUSES if kind != "sqil"] + [["gail", "rnd", "env"]], ids="+".join
)
def test_a_saved_reward_scores_as_it_did_in_its_run_alone_and_as_a_wrapper(kinds, monkeypatch):
    mixers, make = [], learners.build_mixer
    monkeypatch.setattr(learners, "build_mixer", lambda *args: mixers.append(make(*args)) or mixers[-1])
    play("Counter-v0", lambda *_: 1, 5, offset=1000.0).save("expert.npz")
    models = [section(kind, weight=0.5) for kind in kinds]
    settings = {"reward_model": models, "policy.learn.learner.hook.save_ckpt_after_run": False}
    serial_pipeline_reward_model(pair("ppo", settings=settings, offset=1000.0), max_env_step=64)
    Path("expert.npz").unlink()

    episode = play("Counter-v0", at_random, 1, offset=1000.0, ending="terminated")
    expected = mixers[0].score(tensors(mixers[0].annotator()(columns(episode))))["reward"][:, 0]
    reward = load_reward("run")
    for _ in range(2):
        np.testing.assert_allclose(
            reward(episode.obs, episode.action, episode.next_obs, episode.terminated, 1), expected, 1e-4
        )

    env = reward.wrap(gym.make("Counter-v0", offset=1000.0, ending="terminated"))
    for _ in range(2):
        env.unwrapped.episode = -1
        env.reset()
        steps = [env.step(action) for action in episode.action]
        np.testing.assert_allclose([step[1] for step in steps], expected, rtol=1e-3, atol=1e-6)
        assert steps[0][4]["env_reward"] == 1


@pytest.mark.parametrize(("kind", "side"), mainly([("gail", -1), ("pwil", 1)], ("pwil", 1)))
def test_a_frozen_reward_trains_a_fresh_policy_and_does_not_change(kind, side):
    record_expert(side)
    first = {"reward_model": section(kind, quick=False)}
    serial_pipeline_reward_model(pair("dqn", "Line-v0", first, reward_scale=0), max_env_step=256)
    Path("expert.npz").unlink()
    second = {**DQN, "exp_name": "again", "reward_model": dict(type="frozen", load_path="run")}
    policy = serial_pipeline_reward_model(pair("dqn", "Line-v0", second, reward_scale=0), seed=1, max_env_step=640)
    assert side * mean_return(policy, "Line-v0") > 8
    saved = [torch.load(f"{run}/reward_model/ckpt/ckpt_last.pth.tar")["terms"][0]["model"] for run in ("run", "again")]
    torch.testing.assert_close(*saved, atol=0, rtol=0)


def test_the_wrong_env_rows_or_file_is_refused():
    record_expert()
    serial_pipeline_reward_model(pair("dqn", "Line-v0", {"reward_model": section("gail")}), max_env_step=32)
    with pytest.raises(InputError, match="trained on Line-v0"):
        load_reward("run").wrap(gym.make("CartPole-v1"))
    with pytest.raises(InputError, match="trained on Line-v0"):
        serial_pipeline_reward_model(pair(settings={"reward_model": dict(type="frozen", load_path="run")}))
    with pytest.raises(InputError, match=r"action has shape \(3,\)"):
        load_reward("run")([[0], [0]], [1, 1, 1], [[0], [0]])
    with pytest.raises(InputError, match=r"ckpt_best.pth.tar holds no learned reward"):
        load_reward("run/ckpt/ckpt_best.pth.tar")


@pytest.mark.parametrize("expert_is_random", [False, True])
def test_the_run_logs_what_the_model_pays_and_warns_if_it_tells_nothing(expert_is_random, caplog):
    play("Line-v0", at_random, 150).save("expert.npz") if expert_is_random else record_expert()
    config = pair("dqn", "Line-v0", {"reward_model": section("gail", quick=False)})
    serial_pipeline_reward_model(config, max_env_step=640)
    assert ("cannot tell the expert from a random policy" in caplog.text) == expert_is_random
    if not expert_is_random:
        events = EventAccumulator("run/log/serial").Reload()
        names = ("expert_mean", "agent_mean", "random_mean", "rank_correlation")
        expert, agent, random, correlation = (events.Scalars(f"reward_model/gail/{name}")[-1].value for name in names)
        assert expert > max(agent, random)
        assert correlation > 0.5  # the env pays for being on the right, where the expert went


def test_rank_statistics_match_hand_worked_values():
    assert rank_correlation(np.array([1, 2, 3, 4]), np.array([10, 30, 20, 900])) == pytest.approx(0.8)
    assert rank_correlation(np.array([1, 2, 3]), np.ones(3)) == 0
    assert chance_of_higher(np.array([2, 5]), np.array([1, 2, 3])) == (1 + 0.5 + 3) / 6
