"""The field's protocol: the first few episodes, and one step in so many."""

import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from ding.core.spec import EnvSpec
from ding.data import Demos, load_demos
from ding.data.demos.base import as_steps, episode_lengths
from ding.data.demos.checks import fit_to_env
from ding.utils import InputError
from tests.reward_model.helpers import mixer_for, record_expert

SPEC = EnvSpec("Clock", gym.spaces.Box(0, 100, (1,)), gym.spaces.Discrete(2), horizon=20)


def episodes(*lengths):
    """One flag for both kinds of end. The observation is the time, and each step pays 1."""
    time = np.concatenate([np.arange(length) for length in lengths]).astype(np.float32)[:, None]
    ends = np.isin(np.arange(len(time)), np.cumsum(lengths) - 1)
    return Demos.from_arrays(time, np.zeros(len(time), int), time + 1, np.ones(len(time)), ends)


@pytest.mark.parametrize("saved", [False, True])
def test_a_subsample_keeps_each_episodes_end_length_and_return(saved):
    demos = episodes(20, 7).subsample(5)
    if saved:
        demos.save("thin.npz")
        demos = load_demos("thin.npz")
    demos = fit_to_env(demos, SPEC, "thin")
    assert demos.obs[:, 0].tolist() == [4, 9, 14, 19, 1, 6]
    assert (demos.truncated.nonzero()[0].tolist(), demos.terminated.nonzero()[0].tolist()) == ([3], [5])
    assert episode_lengths(demos).tolist() == demos.episode_returns.tolist() == [20, 7]
    assert demos.first_episodes(1).subsample(2).episode_returns.tolist() == [20]
    steps = as_steps(demos)
    assert (steps["truncated"] | steps["terminated"]).all()  # no n-step return runs across a gap


def test_a_format_that_would_forget_the_gaps_is_refused():
    with pytest.raises(InputError, match=r"Save them as \.npz"):
        episodes(20).subsample(5).save("thin.pkl")


def test_a_file_that_was_thinned_by_hand_still_ends_at_the_time_limit(caplog):
    whole = episodes(20)
    thin = Demos.from_arrays(
        *(getattr(whole, name)[4::5] for name in ("obs", "action", "next_obs", "reward", "terminated"))
    )
    demos = fit_to_env(thin, SPEC, "thin.csv")
    assert (demos.terminated.any(), demos.truncated[-1], demos.episode_returns.tolist()) == (False, True, [20])
    assert "thin.csv: its steps do not follow one another" in caplog.text
    assert fit_to_env(episodes(4), SPEC, "short").terminated[-1]


def test_the_config_keys_reach_the_reward_model():
    returns = record_expert().episode_returns
    model = mixer_for("pwil", episodes=2, subsample=4).terms[0].model
    assert (len(model.demos), model.horizon.item()) == (6, 12)
    np.testing.assert_allclose(model.demos.episode_returns, returns[:2])
    with pytest.raises(InputError, match=r"reward_model\.episodes does not fit expert\.npz: 11 episodes .* only 10"):
        mixer_for("pwil", episodes=11)


def test_a_pair_of_states_and_actions_is_one_episode():
    Path("pair.pkl").write_bytes(pickle.dumps((np.arange(8.0).reshape(4, 2), np.arange(4.0)[:, None])))
    demos = load_demos("pair.pkl")
    assert (demos.obs[:, 0].tolist(), demos.next_obs[:, 0].tolist()) == ([0, 2, 4], [2, 4, 6])
    assert (demos.action[:, 0].tolist(), demos.truncated.tolist()) == ([0, 1, 2], [False, False, True])


@pytest.mark.parametrize("task", ["cheetah_run", "quadruped_walk"])
def test_published_deepmind_control_episodes_have_the_envs_order_of_values(task, public_demos):
    pytest.importorskip("dm_control")
    from ding.envs.registered import make

    demos, env = load_demos(public_demos / "dmc" / task / "trajectory-1.pkl"), make(f"dmc/{task}-v0")
    first = np.array([env.reset(seed=seed)[0] for seed in range(20)])
    assert (np.abs(demos.obs[0] - first.mean(0)) <= 5 * first.std(0) + 0.1).all()
    assert np.array_equal(env.reset(seed=0)[0], first[0])
    assert [env.step(action)[2:4] for action in demos.action] == [(False, False)] * 999 + [(False, True)]
