"""Zarr stores and LeRobot's folders: small ones, written here through zarr, PyAV and Arrow."""

import io
import json
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pandas
import pytest
import zarr
from gymnasium.spaces import Box, Dict
from PIL import Image

from ding.core.errors import InputError
from ding.core.observations import Packer
from ding.core.spec import EnvSpec
from ding.data import Demos, load_demos
from ding.data.demos.checks import fit_to_env
from ding.utils import memory

LENGTHS, FPS = (3, 5, 4), 10
EPISODE = np.arange(3).repeat(LENGTHS)
LAST = np.append(np.diff(EPISODE) != 0, True)
STEP = np.concatenate([np.arange(length) for length in LENGTHS])
STATE, ACTION = (np.random.default_rng(width).uniform(-1, 1, (12, width)).astype(np.float32) for width in (4, 2))
FRAMES = (
    np.zeros((12, 16, 32, 3), np.uint8) + np.uint8([[20 * row, 220 - 20 * row, 60] for row in range(12)])[:, None, None]
)
TOP, WRIST = "observation.images.top", "observation.images.wrist"
CAMERAS = {TOP: FRAMES, WRIST: FRAMES[::-1]}


def write_zarr(path="set.zarr", version=2, ends=(3, 8, 12), **arrays):
    root = zarr.open_group(path, mode="w", zarr_format=version)
    for name, values in ({"action": ACTION} | arrays).items():
        root.create_array(f"data/{name}", data=values, chunks=(5, *values.shape[1:]))
    root.create_array("meta/episode_ends", data=np.array(ends))
    return path


def write_video(file, frames):
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w") as video:
        stream = video.add_stream("libx264", FPS, {"crf": "1"}, height=frames.shape[1], width=frames.shape[2])
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        video.mux(stream.encode())


def write_table(file, table):
    file.parent.mkdir(parents=True, exist_ok=True)
    table.to_parquet(file, index=False)


def png(frame):
    Image.fromarray(frame).save(stream := io.BytesIO(), "PNG")
    return {"bytes": stream.getvalue(), "path": "frame.png"}


def write_lerobot(version, cameras=CAMERAS, kind="video", **info):
    """In version 3, the first two episodes share their files, with two unused frames between them in the videos."""
    root = Path("set")
    columns = {"observation.state": list(STATE), "action": list(ACTION), "timestamp": np.float32(STEP / FPS)}
    columns |= {"episode_index": EPISODE, "frame_index": STEP, "next.reward": 1.0, "next.success": EPISODE == 1}
    features = {name: {"dtype": "float32", "shape": np.shape(values)[1:] or [1]} for name, values in columns.items()}
    features |= {name: {"dtype": kind, "shape": frames.shape[1:]} for name, frames in cameras.items()}
    table = pandas.DataFrame(columns | {name: [*map(png, own)] for name, own in cameras.items() if kind == "image"})
    videos = cameras if kind == "video" else {}
    if version == 2:
        template = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        for n in range(3):
            write_table(root / f"data/chunk-{n // 2:03}/episode_{n:06}.parquet", table[n == EPISODE])
            for name, frames in videos.items():
                write_video(root / f"videos/chunk-{n // 2:03}/{name}/episode_{n:06}.mp4", frames[n == EPISODE])
    else:
        template = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        places = {"chunk_index": 0, "file_index": [0, 0, 1], "from_timestamp": [0, 5 / FPS, 0]}
        episodes = {f"videos/{name}/{key}": values for name in videos for key, values in places.items()}
        episodes["episode_index"] = range(3)
        write_table(root / "meta/episodes/chunk-000/file-000.parquet", pandas.DataFrame(episodes))
        for n, rows in enumerate([slice(8), slice(8, None)]):
            write_table(root / f"data/chunk-000/file-{n:03}.parquet", table[rows])
            for name, frames in videos.items():
                shown = frames[rows] if n else np.insert(frames[rows], [3, 3], 0, axis=0)
                write_video(root / f"videos/{name}/chunk-000/file-{n:03}.mp4", shown)
    (root / "meta").mkdir(exist_ok=True)
    usual = dict(codebase_version=f"v{version}.0", fps=FPS, chunks_size=2, total_frames=12, video_path=template)
    (root / "meta/info.json").write_text(json.dumps(usual | {"features": features} | info))
    return root


def check_steps(demos):
    np.testing.assert_array_equal(demos.action, ACTION)
    assert demos.episode.tolist() == EPISODE.tolist()
    assert demos.truncated.tolist() == demos.unknown_next_obs.tolist() == LAST.tolist()
    np.testing.assert_array_equal(demos.next_obs[~LAST], demos.obs[1:][~LAST[:-1]])


def spec_of(space):
    return EnvSpec(name="robot", observation_space=space, action_space=Box(-1, 1, (2,)), horizon=None)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("packing", ["folder", "zip", "zip of the folder", "folder of the zip"])
def test_a_zarr_store_gives_its_state_and_its_episodes(version, packing):
    path = write_zarr(version=version, state=STATE, keypoint=np.zeros((12, 9, 2)))
    if packing != "folder":
        path = shutil.make_archive("in/set.zarr", "zip", *((".", path) if packing == "zip of the folder" else (path,)))
    demos = load_demos("in" if packing == "folder of the zip" else path)
    check_steps(demos)
    np.testing.assert_array_equal(demos.obs, STATE)


def test_a_declared_row_is_a_step_whatever_its_shape():
    demos = load_demos(write_zarr(points=STATE.reshape(12, 2, 2)), columns={"obs": "points"})
    assert (demos.obs.shape, demos.action.shape) == ((12, 2, 2), (12, 2))


def test_other_zarr_layouts_are_read_as_any_tree_of_arrays():
    root = zarr.open_group("set.zarr", mode="w")
    for n in range(3):
        for name, values in {"obs": STATE, "actions": ACTION}.items():
            root.create_array(f"episode_{n}/{name}", data=values[n == EPISODE])
    check_steps(load_demos("set.zarr"))


def test_a_state_beside_frames_is_refused_with_columns_that_work():
    path = write_zarr(state=STATE, img=FRAMES.astype(np.float32))
    with pytest.raises(InputError, match=r'columns=\{"obs": \["img", "state"\]\}'):
        load_demos(path)
    demos = load_demos(path, columns={"obs": ["img", "state"]})
    check_steps(demos)
    np.testing.assert_array_equal(demos.obs["img"], FRAMES, strict=True)
    np.testing.assert_array_equal(demos.obs["state"], STATE, strict=True)


def test_frames_alone_are_the_observation_and_fractions_are_not_rounded():
    np.testing.assert_array_equal(load_demos(write_zarr(img=FRAMES)).obs, FRAMES, strict=True)
    np.testing.assert_array_equal(load_demos(write_zarr(img=FRAMES / 255)).obs, FRAMES / 255)


@pytest.mark.parametrize(
    ("ends", "message"), [((3, 8), "counts 8 steps"), ((3, 8, 20), "20 steps"), ((3, 3, 12), "rise")]
)
def test_episode_ends_that_do_not_fit_are_refused(ends, message):
    with pytest.raises(InputError, match=message):
        load_demos(write_zarr(state=STATE, ends=ends))


@pytest.mark.parametrize("key", ["compressor", "filters"])
@pytest.mark.parametrize(("codec", "message"), [("pickle", "pickle"), ("imagecodecs_new", "imagecodecs_new.*Register")])
def test_a_codec_that_is_unknown_or_would_unpickle_is_refused(key, codec, message):
    file, entry = Path(write_zarr(state=STATE), "data/state/.zarray"), {"id": codec}
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: [entry] if key == "filters" else entry}))
    with pytest.raises(InputError, match=message):
        load_demos("set.zarr")


def test_the_published_push_t(public_demos):
    demos = load_demos(path := public_demos / "pusht/pusht_cchi_v7_replay.zarr.zip")
    assert (demos.obs.shape, demos.action.shape, demos.truncated.sum()) == ((25_650, 5), (25_650, 2), 206)
    assert load_demos(path, columns={"obs": "keypoint"}).obs.shape == (25_650, 9, 2)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("kind", ["video", "image"])
def test_lerobot_gives_each_step_its_own_frame_of_each_camera(version, kind):
    demos = load_demos(write_lerobot(version, kind=kind))
    check_steps(demos)
    assert demos.obs.dtype.names == (TOP, WRIST, "observation.state")
    np.testing.assert_array_equal(demos.obs["observation.state"], STATE)
    for name, frames in CAMERAS.items():
        assert demos.obs[name].dtype == np.uint8
        np.testing.assert_allclose(demos.obs[name].astype(int), frames, atol=5 * (kind == "video"))  # rows are 20 apart
    assert (demos.episode_returns.tolist(), demos.success.tolist()) == (list(LENGTHS), [False, True, False])


def test_a_missing_video_is_named_and_is_not_needed_for_the_state():
    shutil.rmtree(write_lerobot(3) / "videos" / TOP)
    with pytest.raises(InputError, match=r"top/chunk-000/file-000\.mp4 is missing"):
        load_demos("set")
    np.testing.assert_array_equal(load_demos("set", columns={"obs": "observation.state"}).obs, STATE)


def test_a_video_that_is_too_short_is_refused():
    write_video(write_lerobot(2) / f"videos/chunk-000/{TOP}/episode_000001.mp4", FRAMES[:3])
    with pytest.raises(InputError, match=r"episode_000001\.mp4 has no frame at 0\.300 s"):
        load_demos("set")


@pytest.mark.parametrize(("info", "message"), [({"total_frames": 20}, "20 frames"), ({"codebase_version": "v4"}, "v4")])
def test_a_partial_or_newer_lerobot_dataset_is_refused(info, message):
    with pytest.raises(InputError, match=message):
        load_demos(write_lerobot(3, {}, **info))


def test_frames_beyond_memory_are_refused_with_their_size_before_any_is_decoded(monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 8e9)
    info = json.loads((file := write_lerobot(3, {}) / "meta/info.json").read_text())
    info["features"][TOP] = {"dtype": "video", "shape": [20_000, 20_000, 3]}  # and there is no video to decode
    file.write_text(json.dumps(info))
    with pytest.raises(InputError, match=r"take 14\.4 GB.* has 8\.0 GB.*frame_size"):
        load_demos("set")


def test_frame_size_shrinks_frames_and_is_refused_where_there_are_none():
    demos = load_demos(write_zarr(img=FRAMES), columns={"frame_size": [8, 12]})
    np.testing.assert_array_equal(demos.obs, FRAMES[:, :8, :12])
    with pytest.raises(InputError, match="frame_size"):
        load_demos(write_zarr(state=STATE), columns={"frame_size": [8, 12]})


def test_columns_gives_the_envs_keys_and_an_env_with_one_observation_takes_its_own():
    path, image, state = write_lerobot(3, kind="image"), Box(0, 255, (16, 32, 3), np.uint8), Box(-1, 1, (4,))
    space = Dict(agent_pos=state, pixels=Dict(top=image))
    with pytest.raises(InputError, match=r'columns=\{"obs": \{"agent_pos"'):
        fit_to_env(load_demos(path), spec_of(space), "set")
    demos = load_demos(path, columns={"obs": {"pixels": {"top": TOP}, "agent_pos": "observation.state"}})
    packed = Packer(space).pack({"agent_pos": STATE, "pixels": {"top": FRAMES}})
    np.testing.assert_array_equal(fit_to_env(demos, spec_of(space), "set").obs, packed, strict=True)
    np.testing.assert_array_equal(fit_to_env(load_demos(path), spec_of(state), "set").obs, STATE)
    with pytest.raises(InputError, match="have the parts"):  # two cameras have that shape
        fit_to_env(load_demos(path), spec_of(image), "set")


@pytest.mark.parametrize("with_state", [False, True])
def test_frames_are_held_once_from_the_file_to_the_env(with_state):
    rows, image = 600, Box(0, 255, (128, 128, 3), np.uint8)
    frames = np.broadcast_to(np.arange(rows, dtype=np.float32)[:, None, None, None] % 251, (rows, *image.shape))
    path = write_zarr(img=frames, state=np.zeros((rows, 4)), action=np.zeros((rows, 2)), ends=(200, rows))
    space = Dict(img=image, state=Box(-1, 1, (4,))) if with_state else image
    tracemalloc.start()
    fitted = fit_to_env(load_demos(path, columns={"obs": ["img", "state"][: 1 + with_state]}), spec_of(space), path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames.size < peak < 1.7 * frames.size
    assert fitted.next_obs.reshape(rows, -1)[:3, 0].tolist() == [1, 2, 3]


def test_choosing_and_joining_episodes_keeps_frames_held_once():
    demos = load_demos(write_zarr(img=FRAMES))
    copied = replace(demos, next_obs=demos.next_obs.copy())
    for change in (lambda d: d.without([1]), lambda d: d.first_episodes(2), lambda d: Demos.concatenate([d, d])):
        found, expected = change(demos), change(copied)
        assert np.shares_memory(found.obs, found.next_obs)
        np.testing.assert_array_equal(found.obs, expected.obs)
        np.testing.assert_array_equal(
            found.next_obs[~found.unknown_next_obs], expected.next_obs[~found.unknown_next_obs]
        )
