"""Files whose names, axes or marks leave room for a misreading."""

import collections
import os
import pickle
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from ding.core.spec import EnvSpec
from ding.data import Demos, load_demos
from ding.data.demos.checks import fit_to_env
from ding.utils import InputError

Transition = collections.namedtuple("Transition", "state action next_state reward")


def walk(*lengths, limit=None):
    """The observation is (episode, step), plus a half. Episodes shorter than `limit` terminate."""
    obs = np.array([[number, step] for number, length in enumerate(lengths) for step in range(length)]) + 0.5
    last = np.append(np.diff(obs[:, 0]) != 0, True)
    done = last & (obs[:, 1] + 1 < (limit or np.inf))
    return dict(
        obs=obs, action=np.arange(len(obs)) % 2, reward=np.ones(len(obs)), next_obs=obs + np.array([0, 1]), done=done
    )


def only(columns, *names):
    return {name: columns[name] for name in ("obs", "action", "reward", *names)}


def tuples(columns):
    return list(zip(*columns.values(), strict=True))


def dumped(content, name="file"):
    Path(name).write_bytes(pickle.dumps(content))
    return name


def csv(columns, name="file.csv"):
    table = {"obs_0": columns["obs"][:, 0], "obs_1": columns["obs"][:, 1]}
    pandas.DataFrame(table | {key: value for key, value in columns.items() if key != "obs"}).to_csv(name, index=False)
    return name


def lengths(demos):
    return np.bincount(demos.episode).tolist()


def fitted(demos, limit):
    return fit_to_env(demos, EnvSpec("Walk", Box(0, 99, (2,)), Discrete(2), limit), "file")


def test_time_limits_without_a_flag_are_found_by_the_chain(caplog):
    demos = load_demos(dumped(tuples(walk(5, 3, 5, 5, 2, 5, limit=5))))
    assert demos.episode_returns.tolist() == [5, 3, 5, 5, 2, 5]
    assert (demos.terminated.sum(), demos.truncated.sum()) == (2, 4)
    assert "4 episodes end without a flag" in caplog.text


@pytest.mark.parametrize(
    ("episodes", "parted", "said"),
    [((9, 9, 9), [9, 9, 9], "parted at"), ((9, 9, 4), [9, 9, 4], "parted at"), ((22,), [22], "kept whole")],
)
def test_a_table_without_next_obs_is_parted_at_the_envs_limit(episodes, parted, said, caplog):
    columns = walk(*episodes, limit=9)
    columns["obs"] = np.cumsum(np.full((len(columns["obs"]), 2), 0.01), 0) + columns["obs"][:, :1]
    demos = fitted(load_demos(csv(only(columns, "done"))), 9)
    assert lengths(demos) == parted
    assert said in caplog.text
    assert np.abs(demos.next_obs - demos.obs).max() < 0.02  # none is the next episode's first
    assert demos.truncated.sum() == parted.count(9)


def test_flags_that_mean_not_done_are_refused_with_a_way_to_load_them():
    columns = walk(6, 6)
    path = dumped(tuples(columns | {"done": 1.0 - columns["done"]}))
    with pytest.raises(InputError, match=r"contradict the chain of observations.*\n.*columns={\"not_done\": 4}"):
        load_demos(path)
    for given in ({"not_done": 4}, {"terminated": None}):
        assert load_demos(path, columns=given).episode_returns.tolist() == [6, 6]
    assert len(load_demos(path, columns={"terminated": 4}).episode_returns) == 9


@pytest.mark.parametrize("marks", [(), ("done",), ("step",)])
def test_two_joined_tables_keep_their_four_episodes(marks):
    columns = walk(3, 4, 3, 5)
    columns |= {"episode": columns["obs"][:, 0] // 1 % 2, "step": columns["obs"][:, 1] // 1}
    demos = load_demos(csv(only(columns, "episode", *marks)))
    assert demos.episode_returns.tolist() == [3, 4, 3, 5]


@pytest.mark.parametrize("marks", [("episode",), ("episode", "step"), ("env_id", "done")])
def test_rows_of_envs_that_take_turns_are_brought_together(marks):
    columns = walk(4, 4, 4)
    columns |= {"episode": columns["obs"][:, 0], "env_id": columns["obs"][:, 0], "step": columns["obs"][:, 1] // 1}
    order = np.argsort(columns["step"], kind="stable")
    demos = load_demos(csv({name: column[order] for name, column in only(columns, *marks).items()}))
    assert np.array_equal(demos.obs, columns["obs"])
    assert demos.episode_returns.tolist() == [4, 4, 4]


def test_rows_that_were_sorted_otherwise_follow_their_step_numbers(caplog):
    columns = walk(4)
    demos = load_demos(
        csv({name: column[::-1] for name, column in only(columns, "done").items()} | {"t": [3, 2, 1, 0]})
    )
    assert np.array_equal(demos.obs, columns["obs"])
    assert "not in the order of their step numbers" in caplog.text


@pytest.mark.parametrize("is_time_major", [False, True])
def test_a_leading_axis_of_episodes_or_of_time(is_time_major):
    columns = walk(5, 5, 5)
    stacked = {name: column.reshape(3, 5, *column.shape[1:]) for name, column in columns.items()}
    np.savez("file.npz", **{name: part.swapaxes(0, 1) if is_time_major else part for name, part in stacked.items()})
    demos = load_demos("file.npz")
    assert np.array_equal(demos.obs, columns["obs"])
    assert demos.episode_returns.tolist() == [5, 5, 5]


@pytest.mark.parametrize("mark", ["lengths", "done"])
def test_padding_is_left_out(mark):
    columns = walk(2, 4)
    padded = {name: np.stack([np.concatenate([c[:2], 0 * c[:2]]), c[2:]]) for name, c in only(columns, "done").items()}
    np.savez("file.npz", **only(padded), **{mark: {"lengths": [2, 4], "done": padded["done"]}[mark]})
    demos = load_demos("file.npz")
    assert np.array_equal(demos.obs, columns["obs"])
    assert demos.episode_returns.tolist() == [2, 4]


def test_the_unfilled_end_of_a_buffer_is_left_out(caplog):
    columns = walk(3, 4)
    np.savez("file.npz", **{name: np.concatenate([c[:-1], np.zeros_like(c)]) for name, c in columns.items()})
    assert lengths(load_demos("file.npz")) == [3, 3]
    assert "last 7 rows are all zeros" in caplog.text


def test_images_with_as_many_channels_as_actions_are_not_episodes():
    np.savez("file.npz", obs=np.zeros((5, 3, 8, 8), np.uint8), action=np.zeros((5, 3)))
    assert load_demos("file.npz").obs.shape == (5, 3, 8, 8)


def test_marks_that_disagree_are_named(caplog):
    columns = walk(3, 3)
    with pytest.raises(InputError, match=r'1 of its end flags lie inside.*{"done": "done"}.*{"terminated": None}'):
        load_demos(dumped(only(columns, "done") | {"episode": np.zeros(6)}))
    assert lengths(load_demos("file", columns={"done": "done"})) == [3, 3]
    assert lengths(load_demos("file", columns={"terminated": None})) == [6]
    assert lengths(load_demos(dumped(only(columns, "next_obs") | {"episode": np.zeros(6)}))) == [6]
    assert "next_obs is not the following obs" in caplog.text
    assert lengths(load_demos(dumped(only(columns)))) == [6]
    assert "Nothing in it marks where episodes end" in caplog.text


def test_observations_with_a_batch_axis():
    columns = walk(3, 2)
    batched = columns | {name: columns[name][:, None] for name in ("obs", "next_obs", "action", "reward")}
    assert np.array_equal(load_demos(dumped(tuples(batched))).obs, columns["obs"])
    assert fitted(Demos.from_arrays(batched["obs"], columns["action"]), None).obs.shape == (5, 2)


@pytest.mark.parametrize("trusted", [False, True])
def test_named_tuples_of_tensors_are_told_by_their_shapes(trusted, monkeypatch):
    monkeypatch.setitem(sys.modules, Transition.__module__, sys.modules[__name__])
    columns = walk(3, 2)
    steps = tuples({name: torch.tensor(columns[name]) for name in ("obs", "action", "next_obs", "reward")})
    demos = load_demos(dumped([Transition(*step) for step in steps]), trust_pickle=trusted)
    assert np.array_equal(demos.next_obs, columns["next_obs"])
    assert demos.episode_returns.tolist() == [3, 2]


def test_tuples_in_an_unusual_order_are_not_guessed_at():
    steps = [(np.zeros(2), 1.0, False, False, {})] * 9
    with pytest.raises(InputError, match=r"0: shape \(9, 2\)"):
        load_demos(dumped(steps))


@pytest.mark.parametrize("container", ["pickle", "torch", "old torch", "npz"])
def test_nothing_in_a_pickle_is_imported_or_run(container):
    class Harm:
        def __reduce__(self):
            return os.mkdir, ("made",)

    content = only(walk(3)) | {"info": Harm()}
    with Path("file").open("wb") as stream:
        if container == "npz":
            np.savez(stream, content)
        elif container == "pickle":
            pickle.dump(content, stream)
        else:
            torch.save(content, stream, _use_new_zipfile_serialization=container == "torch")
    assert len(load_demos("file")) == 3
    assert not Path("made").exists()


def test_positions_name_the_columns_of_a_bare_array_or_a_table_without_a_header():
    columns = walk(3, 3)
    table = np.column_stack([columns["obs"], columns["action"]])
    np.save("file.npy", table.reshape(2, 3, 3))
    np.savetxt("file.csv", table, delimiter=",")
    for name, episodes in (("file.npy", [3, 3]), ("file.csv", [6])):
        with pytest.raises(InputError, match=r'columns={"obs": \[0, 1\], "action": 2}'):
            load_demos(name)
        demos = load_demos(name, columns={"obs": slice(0, 2), "action": -1})
        assert (demos.obs.tolist(), lengths(demos)) == (columns["obs"].tolist(), episodes)


def test_an_unknown_layout_gets_a_few_lines_with_the_columns_to_write():
    with h5py.File("file", "w") as root:
        root.update({f"run/sensor{number}x": np.zeros(5) for number in range(2000)})
    with pytest.raises(InputError, match=r"run.sensor0x: shape \(5,\)") as caught:
        load_demos("file")
    assert len(str(caught.value)) < 800
    np.savez("file.npz", my_states=np.zeros((5, 2)), my_actions=np.zeros(5))
    with pytest.raises(InputError, match=r'columns={"obs": "my_states", "action": "my_actions"}'):
        load_demos("file.npz")


def test_what_is_named_state_beside_the_steps_is_not_taken_for_them():
    assert len(load_demos(dumped({"state": np.zeros(2), "memory": tuples(walk(3))}))) == 3
    torch.save({"optimizer": torch.optim.Adam([torch.zeros(1)]).state_dict()}, "file")
    with pytest.raises(InputError, match="It is a checkpoint"):
        load_demos("file")


def test_one_of_several_sets_must_be_chosen():
    path = dumped({"expert": walk(3), "novice": walk(2)})
    with pytest.raises(InputError, match=r'expert, novice.*{"obs": "expert\.obs"}'):
        load_demos(path)
    assert load_demos(path, columns={"obs": "novice.obs"}).episode_returns.tolist() == [2]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"actoin": "action"}, "Did you mean action"),
        ({"action": "push"}, "'push' for action, but it holds only obs, action"),
        ({"obs": 1.5}, "must be a name, a position"),
        ({"reward": [0, 1]}, "one value a step"),
        ("obs", "must be a dict"),
    ],
)
def test_wrong_columns_are_named(columns, message):
    with pytest.raises(InputError, match=message):
        load_demos(dumped(walk(3)), columns=columns)


def test_a_list_joins_files_of_any_kind_and_demos():
    parts = [dumped(walk(3)), csv(only(walk(2, 4), "done")), load_demos(dumped(walk(5), "other"))]
    assert load_demos(parts).episode_returns.tolist() == [3, 2, 4, 5]
    with pytest.raises(InputError, match=r"obs have shape \(3,\) in wide, and \(2,\) in file"):
        load_demos(["file", dumped({"obs": np.ones((2, 3)), "action": np.ones(2)}, "wide")])


def test_an_episode_goes_on_from_one_file_of_a_folder_to_the_next():
    columns = only(walk(3, 4, 2))
    columns["episode"] = columns["obs"][:, 0]
    Path("set").mkdir()
    for name, rows in (("part-9", slice(5)), ("part-10", slice(5, None))):
        csv({key: column[rows] for key, column in columns.items()}, f"set/{name}.csv")
    Path("set/README.md").write_text("Mine.")
    assert load_demos("set").episode_returns.tolist() == [3, 4, 2]


def test_a_lack_of_memory_is_not_called_damage(monkeypatch):
    def fail(*_):
        raise MemoryError

    np.savez("file.npz", **walk(3))
    monkeypatch.setattr(np.lib.format, "read_array", fail)
    with pytest.raises(InputError, match=r"not enough memory left to read file\.npz"):
        load_demos("file.npz")


def test_concatenate_keeps_lengths_returns_and_what_is_not_whole():
    whole, steps = load_demos(dumped(walk(4, 6))), tuples(walk(3, 2, 4))
    part = load_demos(dumped(steps[1:-1]))
    assert Demos.concatenate([whole, part, whole.subsample(2)]).episode_returns.tolist() == [4, 6, 2, 4, 6]
    assert Demos.concatenate([whole, Demos.from_arrays(whole.obs, whole.action)]).reward is None
    first, second = (Demos.from_arrays(obs, [0]) for obs in ({"x": [1.0], "y": [2.0]}, {"y": [4.0], "x": [3.0]}))
    assert Demos.concatenate([first, second]).obs["x"].tolist() == [1, 3]


@pytest.mark.parametrize("mark", ["done", "episode"])
def test_a_table_that_was_cut_into_files_of_one_size_keeps_its_episodes(mark):
    columns = walk(8, 12, 10)
    columns = only(columns | {"episode": columns["obs"][:, 0]}, mark)
    Path("set").mkdir()
    for start in range(0, 30, 5):
        csv({key: column[start : start + 5] for key, column in columns.items()}, f"set/dataset_{start}.csv")
    assert load_demos("set").episode_returns.tolist() == [8, 12, 10]


@pytest.mark.parametrize("values", [[21, 20, 20, 19, 22], [0.3, 0.1, 0.2, 0.9, 0.5], ["noon"] * 5])
def test_a_column_called_t_that_counts_nothing_is_passed_over(values):
    columns = only(walk(5)) | {"episode": np.zeros(5), "T": values}
    demos = load_demos(csv(columns))
    assert (demos.obs.tolist(), lengths(demos)) == (columns["obs"].tolist(), [5])


def test_numbered_arrays_of_whole_observations_are_not_joined():
    columns = walk(3)
    np.savez("file.npz", obs1=columns["obs"], obs2=columns["next_obs"], acts=columns["action"])
    with pytest.raises(InputError, match="one may be next_obs"):
        load_demos("file.npz")
    assert load_demos("file.npz", columns={"obs": "obs1", "next_obs": "obs2"}).obs.shape == (3, 2)


@pytest.mark.parametrize(
    "marks", [dict(episode_ends=[3, 7]), dict(episode_ends=[2, 6]), dict(episode_starts=[0, 3]), dict(lengths=[3, 4])]
)
def test_ends_given_as_row_numbers(marks):
    assert lengths(load_demos(dumped(only(walk(3, 4)) | marks))) == [3, 4]


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
def test_json_as_pandas_writes_it(orient):
    columns = walk(3, 4)
    pandas.DataFrame({name: column.tolist() for name, column in columns.items()}).to_json("file", orient=orient)
    demos = load_demos("file")
    assert (demos.obs.tolist(), lengths(demos)) == (columns["obs"].tolist(), [3, 4])


@pytest.mark.parametrize("order", ["obs next_obs action reward done", "obs action next_obs reward done"])
def test_the_chain_tells_which_value_of_a_tuple_is_next_obs(order, caplog):
    columns = walk(9, 9)
    columns |= {name: columns[name][:, 1].astype(int) for name in ("obs", "next_obs")}
    assert load_demos(dumped(tuples({name: columns[name] for name in order.split()}))).episode_returns.tolist() == [
        9,
        9,
    ]
    assert "no names, and are read as (obs, " in caplog.text


@pytest.mark.parametrize(("capacity", "first_kept"), [(20, 0), (6, 2)])
def test_a_stable_baselines_buffer_gives_the_rows_that_were_written(capacity, first_kept):
    library = pytest.importorskip("stable_baselines3.common.buffers")
    buffer, columns = (
        library.ReplayBuffer(2 * capacity, Box(0, 99, (2,)), Discrete(2), "cpu", n_envs=2),
        walk(4, 4, 4, 4),
    )
    for step in range(8):
        row = {name: column[[step, 8 + step]] for name, column in columns.items()}
        buffer.add(row["obs"], row["next_obs"], row["action"], row["reward"], row["done"], [{}, {}])
    demos = load_demos(dumped(buffer))
    assert np.array_equal(demos.obs, columns["obs"][np.arange(16) % 8 >= first_kept])
    assert (demos.terminated.sum(), demos.starts_mid_episode) == (4, first_kept > 0)


@pytest.mark.parametrize("title", ['#{"env": 1}', "(logged by me)", "€ a step", "state, action, reward"])
def test_a_title_that_resembles_something_else(title):
    text = Path(csv(only(walk(3), "done"))).read_text()
    Path("file.csv").write_text(f"{title}\n{text}", encoding="cp1252")
    assert len(load_demos("file.csv")) == 3


def test_points_that_group_thousands_are_not_taken_for_decimal_marks():
    Path("file.csv").write_text("obs;action;reward\n0,5;1;950\n0,25;1;1.000\n")
    with pytest.raises(InputError, match="other numbers in the file have a decimal point"):
        load_demos("file.csv")
