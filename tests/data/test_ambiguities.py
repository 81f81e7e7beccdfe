"""A file is read by what it declares. One that could mean two things is refused, with the `columns` that settle it."""

import gzip
import json
import pickle
import re
import types
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pandas
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from ding.core.spec import EnvSpec
from ding.data import Demos, load_demos
from ding.data.demos.checks import fit_to_env
from ding.entry import record_demos
from ding.utils import InputError
from tests.data.test_layouts import csv, dumped, lengths, only, walk


@pytest.fixture(scope="module")
def swings():
    """Four episodes of Pendulum: obs and action as [episode, step, ...]."""
    rng = np.random.default_rng(0)
    demos = record_demos(gym.make("Pendulum-v1", max_episode_steps=50), lambda _: rng.uniform(-2, 2, 1), 4)
    return demos.obs.reshape(4, 50, 3), demos.action.reshape(4, 50, 1)


def test_a_stable_baselines_buffer_gives_actions_in_the_envs_units():
    library, taken = pytest.importorskip("stable_baselines3"), []
    env = gym.wrappers.TransformAction(gym.make("Pendulum-v1"), lambda action: taken.append(action) or action, None)
    model = library.SAC("MlpPolicy", env, buffer_size=99, policy_kwargs=dict(net_arch=[]), device="cpu").learn(30)
    model.save_replay_buffer("buffer.pkl")
    for trusted in (False, True):
        np.testing.assert_allclose(load_demos("buffer.pkl", trust_pickle=trusted).action, taken, atol=1e-6)


@pytest.mark.parametrize(
    ("filler", "said"),
    [(0, {}), (7, dict(ptr=6, size=6)), (7, dict(idx=6, full=False)), (0, dict(episode=np.zeros(12)))],
)
@pytest.mark.parametrize("width", [1, 2])
def test_the_rows_of_a_buffer_that_were_never_written_are_left_out(filler, said, width):
    columns = walk(6)
    columns |= {name: columns[name][:, -width:] for name in ("obs", "next_obs")} | {"not_done": ~columns.pop("done")}
    arrays = {name: np.concatenate([column, np.full_like(column, filler)]) for name, column in columns.items()}
    assert np.array_equal(load_demos(dumped(types.SimpleNamespace(**arrays, **said))).obs, columns["obs"])


@pytest.mark.parametrize("title", ["env_idx", "worker", "actor", None])
def test_a_table_of_envs_that_take_turns_is_sorted_or_refused(title, swings):
    obs, action = (column.swapaxes(0, 1).reshape(200, -1) for column in swings)
    frame = pandas.DataFrame(obs).add_prefix("obs_").assign(action=action, done=np.arange(200) >= 196)
    frame.assign(**{title: np.arange(200) % 4} if title else {}).to_csv("file.csv", index=False)
    is_known = title in ("env_idx", "worker")
    if not is_known:
        with pytest.raises(InputError, match=r'the one 4 rows on.*{"env": "worker"}.*{"env": None}'):
            load_demos("file.csv")
    demos = load_demos("file.csv", columns=None if is_known else {"env": title})
    np.testing.assert_allclose(demos.obs, swings[0].reshape(200, 3) if title else obs, atol=1e-6)


def test_one_env_that_goes_round_is_not_taken_for_several():
    angle = np.arange(300) * np.pi / 6 + np.random.default_rng(0).normal(0, 0.01, 300)
    assert len(load_demos(csv({"obs": np.stack([np.cos(angle), np.sin(angle)], 1), "action": angle}))) == 300


def test_arrays_of_step_and_env_are_refused_until_their_axes_are_named(swings):
    np.savez("episodes.npz", obs=swings[0], action=swings[1])
    np.savez("steps.npz", obs=swings[0].swapaxes(0, 1), action=swings[1].swapaxes(0, 1))
    with pytest.raises(InputError, match=r'axes of 50 and 4.*{"axes": \["step", "env"\]}'):
        load_demos("steps.npz")
    named = load_demos("steps.npz", columns={"axes": ["step", "env"]})
    assert np.array_equal(named.next_obs, load_demos("episodes.npz").next_obs)
    assert lengths(named) == [50] * 4


def test_an_end_without_a_flag_is_whole_but_no_termination():
    columns = walk(3, 5)
    demos = load_demos(csv(only(columns) | {"episode": columns["obs"][:, 0]}))
    demos = fit_to_env(demos, EnvSpec("Walk", Box(0, 99, (2,)), Discrete(2), 5), "file")
    assert (demos.episode_returns.tolist(), demos.terminated.any()) == ([3, 5], False)
    assert demos.unknown_end.nonzero()[0].tolist() == [2]


def test_the_row_after_a_missing_step_is_not_its_next_obs():
    demos = load_demos(csv(only(walk(5), "done") | {"step": [0, 1, 2, 7, 8]}))
    assert demos.unknown_next_obs.nonzero()[0].tolist() == [2, 4]


@pytest.mark.parametrize("by_episode", [False, True])
def test_the_last_row_of_an_rlds_episode_is_only_an_observation(by_episode):
    columns = walk(3, 4)
    last = columns.pop("done")
    steps = only(columns) | dict(is_first=np.roll(last, 1), is_last=last, is_terminal=np.arange(7) == 2)
    rows = [dict(zip(steps, row, strict=True)) for row in zip(*steps.values(), strict=True)]
    demos = load_demos(dumped([{"steps": rows[:3]}, {"steps": rows[3:]}] if by_episode else steps))
    assert np.array_equal(demos.action, columns["action"][~last])
    assert np.array_equal(demos.next_obs, columns["next_obs"][~last])
    assert (demos.terminated.nonzero()[0].tolist(), demos.truncated.nonzero()[0].tolist()) == ([1], [4])


@pytest.mark.parametrize("names", [(), ("next_obs",)])
def test_a_robomimic_demo_is_one_episode_however_often_it_is_solved(names):
    with h5py.File("file", "w") as root:
        for number, dones in enumerate([[0, 0, 1, 1, 1, 1], [0, 1, 1, 0, 1, 1], [0, 1, 0, 0, 0, 0]]):
            root.create_group(f"data/demo_{number}").update(only(walk(6), *names), dones=dones)
    assert load_demos("file").episode_returns.tolist() == [6, 6, 6]


@pytest.mark.parametrize("form", ["arrays", "lists", "ragged", "pairs", "tuples"])
def test_obs_and_actions_of_many_episodes_keep_them_apart(form, swings):
    sizes = [50, 40, 30, 20] if form not in ("arrays", "lists") else [50] * 4
    obs, action = ([rows[:size] for rows, size in zip(column, sizes, strict=True)] for column in swings)
    pairs = list(zip(obs, action, strict=True))
    content = {"arrays": list(swings), "pairs": [*map(list, pairs)], "tuples": pairs}.get(form, [obs, action])
    demos = load_demos(dumped(content))
    assert lengths(demos) == sizes
    assert np.array_equal(demos.action, np.concatenate(action))


def test_a_pair_of_arrays_with_resets_in_it_is_not_one_episode(swings):
    path = dumped([column.reshape(200, -1) for column in swings])
    with pytest.raises(InputError, match=r'jump after row (49|99|149).*{"obs": 0, "action": 1}'):
        load_demos(path)
    spec = EnvSpec("Swing", Box(-8, 8, (3,)), Box(-2, 2, (1,)), 50)
    assert lengths(fit_to_env(load_demos(path, columns={"obs": 0, "action": 1}), spec, "file")) == [50] * 4


def test_one_vector_under_two_names_is_refused():
    Path("file.csv").write_text("obs_0,act_0,action_1\n1,2,3\n")
    with pytest.raises(InputError, match="action_1, act_0 could all be action"):
        load_demos("file.csv")
    assert load_demos("file.csv", columns={"action": ["act_0", "action_1"]}).action.tolist() == [[2, 3]]


@pytest.mark.parametrize("scale", [(200, 200), (1, 200)])
def test_actions_in_other_units_are_refused(scale):
    demos = Demos.from_arrays(np.zeros(400), np.random.default_rng(0).uniform(-1, 1, (400, 2)) * scale)
    with pytest.raises(InputError, match="the units differ"):
        fit_to_env(demos, EnvSpec("Arm", Box(-1, 1, (1,)), Box(-1, 1, (2,))), "file")


def test_a_flat_vector_for_a_dict_needs_the_positions_of_its_parts():
    spec = EnvSpec("Reach", Dict(goal=Box(0, 9, (2,)), arm=Dict(grip=Discrete(9), at=Box(0, 9, (1,)))), Discrete(2))
    np.savez("file.npz", obs=[[1.0, 2, 3, 4]], action=[0])
    with pytest.raises(InputError, match="may be in any order") as caught:
        fit_to_env(load_demos("file.npz"), spec, "file")
    offered = json.loads(re.findall("columns=(.*)[.]", str(caught.value))[0])
    assert fit_to_env(load_demos("file.npz", columns=offered), spec, "file").obs.tolist() == [[1, 2, 3, 4]]
    demos = load_demos("file.npz", columns={"obs_parts": {"arm": {"at": [3], "grip": 0}, "goal": [1, 2]}})
    assert (demos.obs["goal"].tolist(), demos.next_obs["arm"]["at"].tolist()) == ([[2, 3]], [[4]])


def test_a_text_part_of_an_observation_is_left_out_and_infos_give_success():
    with h5py.File("file", "w") as root:
        for number, mission in enumerate(["go", "go to the key"]):
            group = root.create_group(f"episode_{number}")
            group.update({"observations/direction": [0, 1, 2], "observations/mission": [mission] * 3})
            group.update({"infos/success": [False, True, bool(number)]}, actions=[0, 1], terminations=[0, 1])
    demos = load_demos("file")
    assert (demos.obs.dtype.names, demos.next_obs["direction"].tolist()) == (("direction",), [1, 2, 1, 2])
    assert demos.success.tolist() == [False, True]


@pytest.mark.parametrize("name", ["meta.json", "camera.json"])
def test_json_beside_each_episode_is_not_steps(name):
    for number, length in enumerate((3, 4)):
        Path(f"set/{number}").mkdir(parents=True)
        np.savez(f"set/{number}/steps.npz", **walk(length))
        Path(f"set/{number}/{name}").write_text('{"seed": 1, "task": "push"}')
    assert lengths(load_demos("set")) == [3, 4]


def test_a_folder_is_read_whole_or_names_the_rest():
    Path("set").mkdir()
    dumped(walk(3), "set/1.pkl")
    Path("set/2.pkl.gz").write_bytes(gzip.compress(pickle.dumps(walk(4))))
    assert lengths(load_demos("set")) == [3, 4]
    Path("set/3.pkl.zst").touch()
    with pytest.raises(InputError, match=r"also holds 3\.pkl\.zst"):
        load_demos("set")
    dumped(walk(3), "set/expert_data.pkl")
    with pytest.raises(InputError, match=r"expert_data\.pkl, which would be read alone, and also 1\.pkl, 2\.pkl\.gz"):
        load_demos("set")


@pytest.mark.parametrize("write", [csv, dumped])
def test_actions_in_words_are_given_their_numbers(write):
    path = write(only(walk(3)) | {"action": ["left", "Right ", "left"]})
    with pytest.raises(InputError, match=r'{"action_names": {"left": "\?", "right": "\?"}}'):
        load_demos(path)
    assert load_demos(path, columns={"action_names": {"left": 0, "right": 2}}).action.ravel().tolist() == [0, 2, 0]


@pytest.mark.parametrize("compress", [0, 3, "gzip"])
def test_a_joblib_file_is_read_if_it_is_trusted(compress):
    pytest.importorskip("joblib").dump(walk(3, 4), "file.pkl", compress=compress)
    with pytest.raises(InputError, match=r"written by joblib.*trust_pickle"):
        load_demos("file.pkl")
    assert lengths(load_demos("file.pkl", trust_pickle=True)) == [3, 4]


def test_a_row_of_totals_is_no_step():
    Path("file.csv").write_text("episode,obs,action,reward\n1,0.5,1,2\n1,1.5,1,3\nTotal,2,2,5\n")
    assert load_demos("file.csv").reward.tolist() == [2, 3]


def test_a_wide_table_costs_no_pattern_for_each_pair_of_columns(monkeypatch):
    titles = [f"{name}_{place}" for name in ("obs", "next_obs", "action") for place in range(120)]
    pandas.DataFrame(np.random.default_rng(0).normal(size=(20, 360)), columns=titles).to_csv("file.csv", index=False)
    patterns, compile_pattern = [], re._compile
    monkeypatch.setattr(re, "_compile", lambda *given: patterns.append(given) or compile_pattern(*given))
    assert load_demos("file.csv").obs.shape == (20, 120)
    assert len(patterns) < len(titles) ** 2 / 4


def test_a_small_file_that_stands_for_a_huge_one_is_refused():
    shared, looped = [0.5, 0.5], []
    for _ in range(24):
        shared = [shared, shared]
    looped += [looped]
    Path("deep.jsonl").write_text('{"obs": ' + "[" * 100_000 + "]" * 100_000 + ', "action": 0}\n')
    with pytest.raises(InputError, match="nested too deeply"):
        load_demos("deep.jsonl")
    for obs, cause in ((shared, "share their parts"), (looped, "contains itself")):
        with pytest.raises(InputError, match=cause):
            load_demos(dumped({"obs": obs, "action": [0, 1]}))
