import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from ding.core.spec import EnvSpec
from ding.data import Demos, load_demos
from ding.data.demos.checks import fit_to_env
from ding.utils import InputError

OBS = np.float32([[0, 0], [0, 1], [1, 0], [1, 1], [1, 2], [2, 0]])  # (episode, step)
NEXT_OBS = OBS + np.float32([0, 1])
ACTION, REWARD = np.array([0, 1, 1, 0, 1, 0]), np.float32([1, 2, 3, 4, 5, 6])


def sample():
    """A terminated episode, a truncated one, and one that was cut short."""
    return Demos.from_arrays(OBS, ACTION, NEXT_OBS, REWARD, REWARD == 2, REWARD == 5)


def dumped(content):
    Path("demos.pkl").write_bytes(pickle.dumps(content))
    return "demos.pkl"


@pytest.mark.parametrize("name", ["demos.npz", "demos.pkl", "no suffix"])
def test_saving_loses_nothing(name):
    sample().save(name)
    loaded = load_demos(name)
    np.testing.assert_equal(vars(loaded), vars(sample()))
    assert (len(loaded), loaded.episode_returns.tolist()) == (6, [3, 12])


def test_a_pkl_is_di_engines_list_of_dicts():
    sample().save("demos.pkl")
    steps = pickle.loads(Path("demos.pkl").read_bytes())
    assert [step["done"] for step in steps] == [False, True, False, False, True, False]
    assert (steps[1]["obs"].tolist(), steps[1]["action"].tolist(), steps[1]["reward"].tolist()) == ([0, 1], [1], [2])
    assert steps[1]["action"].dtype == torch.int64


def test_an_archive_written_by_hand_loads():
    np.savez("hand.npz", obs=OBS, action=ACTION, terminated=[0, 1, 0, 0, 1, 0])
    demos = load_demos("hand.npz")
    assert demos.reward is None
    assert demos.next_obs.tolist() == [[0, 1], [0, 1], [1, 1], [1, 2], [1, 2], [2, 0]]


def test_imitations_layout_keeps_each_last_observation():
    obs = np.float32([[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2], [1, 3]])
    columns = dict(acts=ACTION[:5], rews=REWARD[:5], indices=[2], terminal=[True, False], infos=np.array([{}]))
    np.savez("imitation.npz", obs=obs, **columns)
    expected = Demos.from_arrays(OBS[:5], ACTION[:5], NEXT_OBS[:5], REWARD[:5], REWARD[:5] == 2, REWARD[:5] == 5)
    np.testing.assert_equal(vars(load_demos("imitation.npz")), vars(expected) | {"unknown_end": expected.terminated})
    np.savez("imitation.npz", obs=obs[:-1], **columns)
    with pytest.raises(InputError, match=r"imitation.npz.*last observation"):
        load_demos("imitation.npz")


def test_interleaved_views_of_one_storage_are_chained_into_episodes():
    obs, next_obs = torch.from_numpy(OBS), torch.from_numpy(NEXT_OBS)
    steps = [
        dict(
            obs=obs[i],
            next_obs=next_obs[i],
            action=torch.tensor([ACTION[i]]),
            reward=REWARD[i : i + 1],
            done=i in (1, 4),
        )
        for i in (0, 2, 3, 1, 5, 4)
    ]
    demos = load_demos(dumped(steps))
    assert np.array_equal(demos.obs, OBS)
    assert demos.episode_returns.tolist() == [3, 12]


def test_n_step_rows_are_taken_apart():
    rewards, ahead, gamma = [[3, 4], [4, 5], [5, 0]], [3, 4, 4], [0.25, 0.25, 0.5]
    steps = [
        dict(
            obs=OBS[2 + t], next_obs=NEXT_OBS[ahead[t]], action=[0], reward=rewards[t], done=t > 0, value_gamma=gamma[t]
        )
        for t in range(3)
    ]
    demos = load_demos(dumped(steps))
    assert np.array_equal(demos.next_obs, NEXT_OBS[2:5])
    assert (demos.terminated.tolist(), demos.episode_returns.tolist()) == ([False, False, True], [12])


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("nested", [False, True])
def test_a_pickle_that_would_run_code_is_refused_by_name(nested):
    content = Call(os.mkdir, ("made",))
    if nested:
        content = Call(torch.storage._load_from_bytes, (pickle.dumps(content),))
    with pytest.raises(InputError, match=r"demos.pkl.*mkdir"):
        load_demos(dumped([{"obs": content}]))
    assert not Path("made").exists()


@pytest.mark.parametrize("name", ["demos.npz", "demos.pkl"])
def test_a_file_cut_anywhere_is_named(name):
    sample().save(name)
    content = Path(name).read_bytes()
    for size in range(0, len(content), 97):
        Path(name).write_bytes(content[:size])
        with pytest.raises(InputError, match=name):
            load_demos(name)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (dict(obs=OBS), "no action column"),
        (dict(sights=OBS), "Nothing in it is named as obs"),
        (dict(obs=OBS, action=ACTION[:4]), "6 observations for 4 steps"),
        (dict(obs=OBS, action=ACTION, reward=REWARD * [1, 1, np.nan, 1, 1, 1]), "reward is NaN or infinite in row 2"),
        (dict(obs=OBS[:0], action=ACTION[:0]), "obs is empty"),
        (dict(obs=OBS, action=ACTION, format_version=99), "format version 99"),
    ],
)
def test_a_bad_archive_says_what_is_wrong(columns, message):
    np.savez("bad.npz", **columns)
    with pytest.raises(InputError, match=f"bad.npz.*{message}"):
        load_demos("bad.npz")


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (Box(-9, 9, (3,)), Discrete(2), r"observations have shape \(2,\)"),
        (Box(5, 9, (2,)), Discrete(2), "100% of its observations lie outside"),
        (Box(-9, 9, (2,)), Discrete(2, start=1), "actions include 0"),
        (Box(-9, 9, (2,)), Box(-1, 1, (1,)), "actions are whole numbers"),
    ],
)
def test_demonstrations_of_another_env_are_refused(observations, actions, message):
    with pytest.raises(InputError, match=f"file.npz does not fit the env Other-v0.*{message}"):
        fit_to_env(sample(), EnvSpec("Other-v0", observations, actions), "file.npz")


def test_fitting_clips_actions_and_reads_the_time_limit_as_a_truncation(caplog):
    demos = Demos.from_arrays(OBS, REWARD / 3, NEXT_OBS, terminated=[0, 1, 0, 0, 1, 0])
    fitted = fit_to_env(demos, EnvSpec("Env-v0", Box(-9, 9, (2,)), Box(-1, 1, (1,)), horizon=3), "file.npz")
    assert fitted.action.max() == 1
    assert "50.0% of the action values" in caplog.text
    assert (np.flatnonzero(fitted.terminated).tolist(), np.flatnonzero(fitted.truncated).tolist()) == ([1], [4])


@pytest.mark.parametrize(
    ("name", "episodes", "steps", "mean"),
    [
        ("imitation/pendulum_0_final.npz", 56, 11_200, -189.4),
        ("imitation/cartpole_0_final.npz", 57, 26_964, 473.1),
        ("imitation/pendulum_0_final.pkl", 56, 11_200, -189.4),
        ("kaixhin/expert_trajectories.pth", 50, 24_469, 489.4),
        ("rllib/small.json", 3, 102, 34.0),
        ("cs285/expert_data_Walker2d-v4.pkl", 2, 2000, 5383.3),
        ("stable-baselines/expert_cartpole.npz", 100, 49_527, 495.3),
        ("cs285/expert_data_HalfCheetah-v4.pkl", 2, 2000, 4034.8),
        ("cs285/expert_data_Hopper-v4.pkl", 2, 2000, 3717.5),
        ("medipixel/lunarlander_discrete_demo.pkl", 21, 5000, 280.2),
        ("minari/D4RL/door/human-v2", 25, 6729, 802.8),
        ("di-engine/cartpole_dqn_1000.pkl", 0, 1000, 0),
        ("di-engine/cartpole_dqn_5episodes.pkl", 5, 1000, 200),
        ("di-engine/pendulum_sac_2000.pkl", 10, 2000, -174.1),
    ],
)
def test_public_files_load_with_their_published_figures(public_demos, name, episodes, steps, mean):
    demos = load_demos(public_demos / name)
    assert (len(demos.episode_returns), len(demos)) == (episodes, steps)
    assert demos.episode_returns.sum() / max(episodes, 1) == pytest.approx(mean, abs=0.06)
    within = np.diff(demos.episode) == 0
    assert np.array_equal(demos.next_obs[:-1][within], demos.obs[1:][within])


@pytest.mark.parametrize(
    ("name", "columns", "refusal", "episodes", "steps"),
    [
        (
            "baselines-study/expert_data.npz",
            dict(obs="expert_observations", action="expert_actions"),
            "as obs",
            1,
            40_000,
        ),
        ("lets-do-irl/expert_demo.npy", dict(obs=[0, 1], action=2), "by positions", 20, 2600),
        ("boptest/replay_buffer.pkl", dict(terminated=None), "contradict the chain", 1, 1000),
    ],
)
def test_public_files_that_need_columns_say_so(public_demos, name, columns, refusal, episodes, steps):
    with pytest.raises(InputError, match=refusal):
        load_demos(public_demos / name)
    demos = load_demos(public_demos / name, columns=columns)
    assert (demos.episode[-1] + 1, len(demos)) == (episodes, steps)


@pytest.mark.parametrize(
    ("flags", "horizon", "terminated"),
    [
        (dict(), 3, []),
        (dict(terminated=[0, 1, 0, 0, 1, 0]), 2, []),
        (dict(terminated=[0, 1, 0, 0, 1, 0], truncated=[0, 0, 0, 0, 1, 0]), 3, [1, 4]),
    ],
    ids=["no flags", "longer than the limit", "both flags"],
)
@pytest.mark.parametrize("name", ["demos.npz", "demos.pkl"])
def test_which_ends_count_as_terminations(flags, horizon, terminated, name):
    Demos.from_arrays(OBS, ACTION, episode=OBS[:, 0], **flags).save(name)
    fitted = fit_to_env(load_demos(name), EnvSpec("Env-v0", Box(-9, 9, (2,)), Discrete(2), horizon), name)
    assert np.flatnonzero(fitted.terminated).tolist() == terminated


def test_a_pkl_keeps_cut_episodes_apart_where_observations_repeat():
    Demos.from_arrays([7] * 4, [0] * 4, [7] * 4, terminated=[0] * 4, episode=[0, 0, 1, 1]).save("demos.pkl")
    assert load_demos("demos.pkl").episode.tolist() == [0, 0, 1, 1]
