"""Other people's layouts. Each file here holds the same two episodes."""

import collections
import pickle
import signal
import sys
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import pytest

from ding.data import load_demos
from ding.utils import InputError

OBS = np.array([[0, 0.5], [0, 1.5], [1, 0.5], [1, 1.5], [1, 2.5]])
NEXT_OBS = OBS + np.array([0, 1])
ACTION, REWARD, END = np.array([0, 1, 1, 0, 1]), np.array([1.0, 2, 3, 4, 5]), np.array([0, 1, 0, 0, 1], bool)
EPISODES = (slice(0, 2), slice(2, 5))
CSV = """episode,obs_0,obs_1,action_0,reward,done
a,0,0.5,0,1,0
a,0,1.5,1,2,1
b,1,0.5,1,3,0
b,1,1.5,0,4,0
b,1,2.5,1,5,1
"""


def check(path, has_last_obs=True):
    demos = load_demos(path)
    assert np.array_equal(demos.obs, OBS)
    assert np.array_equal(demos.action.ravel(), ACTION)
    assert np.array_equal(demos.next_obs, NEXT_OBS if has_last_obs else np.where(END[:, None], OBS, NEXT_OBS))
    assert demos.episode_returns.tolist() == [3, 12]
    return demos


def dumped(content, protocol=4):
    Path("file").write_bytes(pickle.dumps(content, protocol))
    return "file"


def episode_dicts():
    columns = dict(observation=OBS, next_observation=NEXT_OBS, action=ACTION, reward=REWARD, terminal=END)
    return [{"image_obs": np.empty(0), **{name: column[rows] for name, column in columns.items()}} for rows in EPISODES]


def write_minari(drop_from=None):
    Path("set/data").mkdir(parents=True)
    with h5py.File("set/data/main_data.hdf5", "w") as root:
        for number, rows in zip((2, 10), EPISODES, strict=True):
            obs = OBS[rows] if number == drop_from else np.vstack([OBS[rows], NEXT_OBS[rows][-1]])
            columns = dict(observations=obs, actions=ACTION[rows], rewards=REWARD[rows])
            root.create_group(f"episode_{number}").update(
                columns, terminations=END[rows] & (number == 2), truncations=END[rows] & (number == 10)
            )
    return "set"


def test_stable_baselines(caplog):
    np.savez("file.npz", obs=OBS, actions=ACTION[:, None], rewards=REWARD, episode_starts=np.roll(END, 1))
    check("file.npz", has_last_obs=False)
    assert "Loaded file.npz: 2 whole episodes, 5 steps, mean return 7.5" in caplog.text


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_episode_dicts(protocol):
    check(dumped(episode_dicts(), protocol))


@pytest.mark.parametrize("container", [list, collections.deque])
def test_step_tuples(container):
    steps = list(zip(OBS, ACTION, REWARD, NEXT_OBS, END, strict=True))
    check(dumped(container(steps)))
    load_demos(dumped(container(steps[1:] + steps[:1]))).save("slice.npz")
    assert load_demos("slice.npz").episode_returns.tolist() == [12]


def test_minari():
    assert check(write_minari()).truncated.tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("has_last_obs", [False, True])
def test_d4rl(has_last_obs):
    with h5py.File("file", "w") as root:
        root.update(observations=OBS, actions=ACTION, rewards=REWARD, terminals=REWARD == 2, timeouts=REWARD == 5)
        root.update({"next_observations": NEXT_OBS} if has_last_obs else {})
    check("file", has_last_obs)


def test_hdf5_without_h5py_names_the_extra(monkeypatch):
    path = write_minari()
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match="'hdf5' extra"):
        load_demos(path)


def test_an_episode_that_lacks_its_last_observation_is_named():
    with pytest.raises(InputError, match="Episode 10 has 3 rows of obs for 3 steps"):
        load_demos(write_minari(drop_from=10))
    episodes = episode_dicts()
    episodes[1]["next_observation"] = episodes[1]["next_observation"][:-1]
    with pytest.raises(InputError, match="Episode 1 has 2 rows of next_obs"):
        load_demos(dumped(episodes))


def test_other_classes_in_a_pickle_need_the_users_trust_only_where_they_are_read():
    check(dumped([{**episode, "note": Fraction(1, 3)} for episode in episode_dicts()]))
    path = dumped([{**episode, "action": [*map(signal.Handlers, episode["action"])]} for episode in episode_dicts()])
    with pytest.raises(InputError, match=r"signal.Handlers.*trust_pickle"):
        load_demos(path)
    assert load_demos(path, trust_pickle=True).action.tolist() == ACTION.tolist()


def test_a_comma_that_may_group_thousands_is_not_taken_for_a_decimal_mark():
    Path("file.csv").write_text('obs,action,reward\n1,0,"1,200"\n2,1,30\n')
    with pytest.raises(InputError, match="Line 2: reward is '1,200', where the comma may mark decimals or thousands"):
        load_demos("file.csv")
    Path("file.csv").write_text('obs,action,reward\n1,0,"1,200"\n2,1,"0,5"\n')
    assert load_demos("file.csv").reward.tolist() == [1.2, 0.5]
    Path("file.csv").write_text('obs,action,reward\n1,0,"1,200.5"\n2,1,0.5\n')
    assert load_demos("file.csv").reward.tolist() == [1200.5, 0.5]


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode(),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        ("sep=;\nMy démos;;\n\n" + CSV.replace(",", ";").replace(".", ",") + ";;;;;\n").encode("cp1252"),
        CSV.upper()
        .replace("_", " ")
        .replace(",0\n", ",FALSE\n")
        .replace(",1\n", ",TRUE\n")
        .replace(",", ", ")
        .encode(),
        "\n".join(",".join(line.split(",")[::-1]) + ",note" for line in CSV.splitlines()).encode(),
        "\n".join(line.rpartition(",")[0] for line in CSV.splitlines()).encode(),
        "\n".join(line.partition(",")[2] for line in CSV.splitlines()).encode(),
    ],
    ids=["plain", "excel", "unicode text", "european", "typed", "reordered", "episodes only", "flags only"],
)
def test_csv_as_people_save_it(content):
    Path("file").write_bytes(content)
    check("file", has_last_obs=False)


def test_csv_columns_are_ordered_by_number_and_done_yields_to_truncated():
    numbers = sorted(map(str, range(12)))
    Path("file").write_text(
        ",".join([*(f"obs_{n}" for n in numbers), "action", "done", "truncated"]) + "\n" + ",".join([*numbers, "0,1,1"])
    )
    demos = load_demos("file")
    assert (demos.obs.tolist(), demos.terminated[0], demos.truncated[0]) == ([list(range(12))], False, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5,1,2", "n/a,1,2", "Line 3: obs_1 is 'n/a'"),
        ("1.5,1,2", ",1,2", "Line 3: obs_1 is ''"),
        ("1.5,1,2", '"1,5",1,2', "Line 3: obs_1 is '1,5'"),
        ("2.5,1,5,1", "2.5,1", "Line 6 has 4 cells"),
        ("obs_1", "obs_2", r"obs columns are numbered \[0, 2\]"),
        ("action_0", "torque", "no action column"),
        ("obs_", "x", "Nothing in it is named as obs"),
        ("b,1,1.5,0,4,0", "b,1,1.5,4,0", "Line 5 has 5 cells"),
        ("b,1,1.5,0,4,0", "b,1,1,5,0,4,0", "Line 5 has 7 cells"),
    ],
)
def test_a_bad_csv_names_its_line_or_column(old, new, message):
    Path("file.csv").write_text(CSV.replace(old, new))
    with pytest.raises(InputError, match=f"file.csv.*{message}"):
        load_demos("file.csv")
