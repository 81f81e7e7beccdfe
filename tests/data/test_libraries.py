"""The field's datasets: small copies of their layouts, and files from their own writers where installed."""

import base64
import io
import json
import pickle
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pandas
import pyarrow
import pyarrow.feather
import pytest
from PIL import Image

from ding.data import load_demos

LENGTHS = (3, 5)
STATES = [np.random.default_rng(length).normal(size=(length + 1, 2, 2)).astype(np.float32) for length in LENGTHS]
VECTORS = [states.reshape(-1, 4) for states in STATES]
FRAMES = [np.full((length + 1, 32, 32, 3), 40, np.uint8).cumsum(0, np.uint8) for length in LENGTHS]
ACTIONS = [np.linspace(-1, 1, 2 * length, dtype=np.float32).reshape(-1, 2) for length in LENGTHS]
REWARDS = [np.arange(length, dtype=float) for length in LENGTHS]
ENDS = [np.arange(length) == length - 1 for length in LENGTHS]
NEVER = [np.zeros(length, bool) for length in LENGTHS]
TERMINATED, TRUNCATED = [ENDS[0], NEVER[1]], [NEVER[0], ENDS[1]]


def check(path, obs=VECTORS, has_last_obs=True, tells_ends_apart=True, part=None, returns=(3, 10), **options):
    demos = load_demos(path, **options)
    for name, rows in (("obs", slice(-1)), ("next_obs", slice(1, None)))[: 1 + has_last_obs]:
        found = getattr(demos, name)[part] if part else getattr(demos, name)
        expected = np.concatenate([episode[rows] for episode in obs])
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=2 if obs is FRAMES else 1e-7)
    np.testing.assert_allclose(demos.action, np.concatenate(ACTIONS))
    assert demos.episode_returns.tolist() == list(returns)
    assert np.bincount(demos.episode).tolist() == list(LENGTHS)
    assert not tells_ends_apart or demos.truncated.nonzero()[0].tolist() == [7]


def jpeg(frame):
    Image.fromarray(frame).save(stream := io.BytesIO(), "JPEG")
    return stream.getvalue()


def test_minaris_jpeg_frames():
    with h5py.File("file", "w") as root:
        for n, frames in enumerate(FRAMES):
            group = root.create_group(f"episode_{n}")
            group.update(actions=ACTIONS[n], rewards=REWARDS[n], terminations=TERMINATED[n], truncations=TRUNCATED[n])
            files = group.create_dataset("observations", (len(frames),), h5py.vlen_dtype(np.uint8))
            for row, frame in enumerate(frames):
                files[row] = np.frombuffer(jpeg(frame), np.uint8)
    check("file", FRAMES)


def test_minaris_arrow_folders():
    for n in range(2):
        Path(f"set/data/{n}").mkdir(parents=True)
        steps = dict(actions=ACTIONS[n], rewards=REWARDS[n], terminations=TERMINATED[n], truncations=TRUNCATED[n])
        padded = {name: [*column.tolist(), column[0].tolist()] for name, column in steps.items()}
        table = pyarrow.table({"observations": VECTORS[n].tolist(), **padded})
        pyarrow.feather.write_feather(table, f"set/data/{n}/part-0.arrow")
    shapes = {"observation_space": [2, 2], "action_space": [2]}
    spaces = {name: json.dumps({"type": "Box", "shape": shape}) for name, shape in shapes.items()}
    Path("set/data/metadata.json").write_text(json.dumps(spaces))
    check("set", STATES)


def test_imitations_arrow_folders():
    Path("set").mkdir()
    columns = {
        name: [part.tolist() for part in parts] for name, parts in dict(obs=VECTORS, acts=ACTIONS, rews=REWARDS).items()
    }
    table = pyarrow.table(columns | {"terminal": [True, False], "infos": [["{}"] * length for length in LENGTHS]})
    with pyarrow.ipc.new_stream("set/data-00000-of-00001.arrow", table.schema) as stream:
        stream.write_table(table)
    for name in ("dataset_info.json", "state.json"):
        Path("set", name).write_text("{}")
    check("set")


def test_d3rlpys_numbered_arrays():
    with h5py.File("file", "w") as root:
        for n in range(2):
            columns = dict(
                observations=VECTORS[n][:-1], actions=ACTIONS[n], rewards=REWARDS[n][:, None], terminated=not n
            )
            root.update(
                {f"{name}_{n}": column for name, column in columns.items()},
            )
        root.update(num_episodes=2, version="2.1")
    check("file", has_last_obs=False)


def test_robomimics_groups_and_flags_that_stay_set():
    with h5py.File("file", "w") as root:
        root["mask/train"] = [b"demo_0"]
        for n, vectors in enumerate(VECTORS):
            group = root.create_group(f"data/demo_{n}")
            group.update(actions=ACTIONS[n], rewards=REWARDS[n], dones=REWARDS[n] > 1, states=np.zeros((LENGTHS[n], 9)))
            for name, rows in (("obs", vectors[:-1]), ("next_obs", vectors[1:])):
                group.update({f"{name}/position": rows[:, :3], f"{name}/grip": rows[:, 3:]})
    check("file", [vectors[:, :3] for vectors in VECTORS], tells_ends_apart=False, part="position")
    check("file", tells_ends_apart=False, columns={"obs": ["obs.position", "obs/grip"]})


def test_lerobots_tables():
    for folder in ("set/meta", "set/data/chunk-000"):
        Path(folder).mkdir(parents=True)
    pandas.DataFrame({"task": ["push"]}).to_parquet("set/meta/tasks.parquet")
    for n, length in enumerate(LENGTHS):
        columns = {"observation.state": list(VECTORS[n][:-1]), "action": list(ACTIONS[n]), "next.reward": REWARDS[n]}
        frame = pandas.DataFrame(columns | {"episode_index": n, "frame_index": range(length)})
        frame.to_parquet(f"set/data/chunk-000/file-00{n}.parquet")
    check("set", has_last_obs=False, tells_ends_apart=False)


def rllib_batch(n):
    columns = dict(obs=VECTORS[n][:-1], new_obs=VECTORS[n][1:], actions=ACTIONS[n], rewards=REWARDS[n])
    return columns | dict(terminateds=TERMINATED[n], truncateds=TRUNCATED[n], eps_id=np.full(LENGTHS[n], 90 - n))


def test_rllibs_compressed_batches_that_cut_an_episode():
    def packed(name, rows):
        if not name.endswith("obs"):
            return rows.tolist()
        return base64.b64encode(pyarrow.compress(pickle.dumps(rows), "lz4", asbytes=True)).decode()

    steps = {name: np.concatenate([column, rllib_batch(1)[name]]) for name, column in rllib_batch(0).items()}
    batches = [{name: packed(name, column[rows]) for name, column in steps.items()} for rows in (slice(5), slice(5, 8))]
    lines = [{"type": "MultiAgentBatch", "policy_batches": {"default_policy": batch}} for batch in batches]
    Path("file").write_text("\n".join(map(json.dumps, lines)))
    check("file")


@pytest.mark.exhaustive
@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("kind", ["states", "frames", "dict", "tuple"])
def test_as_minari_writes(kind, data_format, monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    states, frames = gym.spaces.Box(-9, 9, (2, 2)), gym.spaces.Box(0, 255, (32, 32, 3), np.uint8)
    space, obs, expected, part = {
        "states": (states, STATES, STATES, None),
        "frames": (frames, FRAMES, FRAMES, None),
        "dict": (
            gym.spaces.Dict(a=states, b=frames),
            [dict(a=a, b=b) for a, b in zip(STATES, FRAMES, strict=True)],
            FRAMES,
            "b",
        ),
        "tuple": (gym.spaces.Tuple([frames, states]), list(zip(FRAMES, STATES, strict=True)), STATES, "1"),
    }[kind]
    buffers = [
        minari.data_collector.EpisodeBuffer(
            observations=obs[n],
            actions=ACTIONS[n],
            rewards=[*REWARDS[n]],
            terminations=[*TERMINATED[n]],
            truncations=[*TRUNCATED[n]],
        )
        for n in range(2)
    ]
    spaces = dict(observation_space=space, action_space=gym.spaces.Box(-1, 1, (2,)))
    minari.create_dataset_from_buffers("set-v0", buffers, data_format=data_format, **spaces)
    check("set-v0", expected, part=part)


@pytest.mark.exhaustive
def test_as_imitation_writes():
    serialize, types = (pytest.importorskip(f"imitation.data.{name}") for name in ("serialize", "types"))
    episodes = [types.TrajectoryWithRew(STATES[n], ACTIONS[n], None, not n, REWARDS[n]) for n in range(2)]
    serialize.save("set", episodes)
    check("set", STATES)
    Path("file").write_bytes(pickle.dumps(episodes))
    check("file", STATES)
    check("file", STATES, trust_pickle=True)


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_tuple", [False, True])
def test_as_d3rlpy_writes(is_tuple):
    dataset = pytest.importorskip("d3rlpy.dataset")
    obs = [[VECTORS[n][:-1], STATES[n][:-1]] if is_tuple else STATES[n][:-1] for n in range(2)]
    episodes = [dataset.Episode(obs[n], ACTIONS[n], REWARDS[n][:, None], not n) for n in range(2)]
    with Path("file").open("w+b") as stream:
        dataset.create_infinite_replay_buffer(episodes).dump(stream)
    check("file", STATES, has_last_obs=False, part="1" if is_tuple else None)


@pytest.mark.exhaustive
def test_as_lerobot_writes():
    library = pytest.importorskip("lerobot.datasets.lerobot_dataset")
    widths = {"observation.state": 4, "action": 2}
    features = {name: {"dtype": "float32", "shape": (width,), "names": None} for name, width in widths.items()}
    dataset = library.LeRobotDataset.create("local/set", 10, features, root="set", use_videos=False)
    for n in range(2):
        for row in zip(VECTORS[n], ACTIONS[n], strict=False):
            dataset.add_frame(dict(zip(widths, row, strict=True), task="push"))
        dataset.save_episode()
    dataset.finalize()
    check("set", has_last_obs=False, tells_ends_apart=False, returns=[])


@pytest.mark.exhaustive
def test_as_rllib_writes():
    offline, batches = (pytest.importorskip(f"ray.rllib.{name}") for name in ("offline", "policy.sample_batch"))
    writer = offline.JsonWriter("set")
    for n in range(2):
        writer.write(batches.SampleBatch(rllib_batch(n)))
    writer.cur_file.close()
    check("set")
