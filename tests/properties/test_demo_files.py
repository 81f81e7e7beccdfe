"""The same episodes, in each container, naming and way of marking their ends, read back as the same `Demos`."""

import collections
import itertools
import json
import pickle
import types
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
import torch

from ding.data import Demos, load_demos
from ding.utils import InputError
from tests.helpers import mainly

OURS = ("obs", "action", "next_obs", "reward", "terminated", "truncated", "done", "episode", "step", "episode_start")
NAMINGS = {
    "ours": " ".join(OURS),
    "plural": "observations actions next_observations rewards terminals timeouts dones eps_id t episode_starts",
    "states": "State Acts NextState Rews terminations truncations Done episode_index frame_index is_first",
    "own": "seen pushed then paid fell late over trial tick fresh",
}
MARKS = {
    "two flags": {"next_obs", "terminated", "truncated"},
    "done and truncated": {"next_obs", "done", "truncated"},
    "done and terminated": {"done", "terminated"},
    "done": {"done"},
    "terminated and breaks": {"next_obs", "terminated"},
    "ids": {"episode"},
    "ids and flags": {"next_obs", "episode", "terminated", "truncated"},
    "step numbers": {"step"},
    "starts": {"episode_start"},
    "breaks": {"next_obs"},
}
LIMIT = 9


def episodes(rng):
    lengths = rng.permutation([LIMIT, LIMIT, *rng.integers(2, LIMIT, rng.integers(1, 4))])
    width, actions, found = rng.integers(2, 13), rng.integers(2, 4), []
    for number, length in enumerate(lengths):
        obs, last = rng.normal(size=(length + 1, width)), np.arange(length) == length - 1
        columns = obs[:-1], rng.normal(size=(length, actions)), obs[1:], rng.normal(size=length)
        marks = last & (length < LIMIT), last & (length == LIMIT), last, np.full(length, 7 - number), np.arange(length)
        found.append(dict(zip(OURS, (*columns, *marks, np.arange(length) == 0), strict=True)))
    return found


def flat(parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def rows(parts):
    columns = flat(parts)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def spread(parts):
    pairs = ((name, column.reshape(len(column), -1).T) for name, column in flat(parts).items())
    return pandas.DataFrame(
        {name + f"_{place}" * (len(all_) > 1): values for name, all_ in pairs for place, values in enumerate(all_)}
    )


def as_arrow(columns):
    return pyarrow.table({name: [value.tolist() for value in column] for name, column in columns.items()})


def by_name(parts):
    return {name: [part[name] for part in parts] for name in parts[0]}


def write_hdf5(groups):
    with h5py.File("file", "w") as root:
        for group, columns in groups.items():
            root.require_group(group).update(columns)


def write_folder(files, write):
    Path("file").mkdir()
    for name, content in files.items():
        write(Path("file", name), content)


def dump(content):
    Path("file").write_bytes(pickle.dumps(content))


def save(function, *arguments, **named):
    with Path("file").open("wb") as stream:
        function(stream, *arguments, **named)


def json_lines(items):
    Path("file").write_text("\n".join(json.dumps(item, default=lambda value: value.tolist()) for item in items))


def tensors(columns):
    return {name: torch.from_numpy(column) for name, column in columns.items()}


END_TO_END = {
    "npz": lambda parts: save(np.savez_compressed, **flat(parts)),
    "npy of a dict": lambda parts: save(np.save, flat(parts)),
    "npy files": lambda parts: write_folder(flat(parts), np.save),
    "hdf5": lambda parts: write_hdf5({"/": flat(parts)}),
    "pickled columns": lambda parts: dump(flat(parts)),
    "pickled steps": lambda parts: dump(collections.deque(rows(parts))),
    "pickled buffer": lambda parts: dump(types.SimpleNamespace(capacity=99, memory=rows(parts))),
    "torch": lambda parts: torch.save(tensors(flat(parts)), "file"),
    "csv": lambda parts: spread(parts).to_csv("file"),
    "european csv": lambda parts: spread(parts).to_csv("file", sep=";", decimal=",", encoding="utf-16"),
    "csv of lists": lambda parts: as_arrow(flat(parts)).to_pandas().map(lambda v: np.array(v).tolist()).to_csv("file"),
    "json lines": lambda parts: json_lines(rows(parts)),
    "json": lambda parts: json_lines([flat(parts)]),
    "parquet": lambda parts: spread(parts).to_parquet("file"),
    "parquet of lists": lambda parts: pyarrow.parquet.write_table(as_arrow(flat(parts)), "file", row_group_size=4),
    "arrow": lambda parts: pyarrow.feather.write_feather(as_arrow(flat(parts)), "file"),
}
BY_EPISODE = {
    "pickled episodes": dump,
    "pickled objects": lambda parts: dump([types.SimpleNamespace(**part) for part in parts]),
    "pickled lists of steps": lambda parts: dump([rows([part]) for part in parts]),
    "pickled lists by name": lambda parts: dump(by_name(parts)),
    "pickles in a row": lambda parts: Path("file").write_bytes(b"".join(map(pickle.dumps, parts))),
    "ragged npz": lambda parts: save(np.savez, **{k: np.array(v, object) for k, v in by_name(parts).items()}),
    "old torch": lambda parts: torch.save([*map(tensors, parts)], "file", _use_new_zipfile_serialization=False),
    "hdf5 groups": lambda parts: write_hdf5({f"data/demo_{8 + n}": part for n, part in enumerate(parts)}),
    "json episodes": json_lines,
    "arrow episodes": lambda parts: pyarrow.feather.write_feather(as_arrow(by_name(parts)), "file"),
    "npz files": lambda parts: write_folder(
        {f"episode{8 + n}": part for n, part in enumerate(parts)}, lambda file, part: np.savez(file, **part)
    ),
}
CONTAINERS = END_TO_END | BY_EPISODE


def written(container, naming, marks, rng):
    """The episodes, and the `columns` to read them with."""
    truth, title = episodes(rng), dict(zip(OURS, NAMINGS[naming].split(), strict=True))
    kept = [name for name in OURS if name in {"obs", "action", "reward", *marks}]
    CONTAINERS[container]([{title[name]: part[name] for name in kept} for part in truth])
    return flat(truth), {name: title[name] for name in kept} if naming == "own" else None


@pytest.mark.parametrize("container", mainly(CONTAINERS, "npz", "csv", "pickled steps", "json episodes", "parquet"))
def test_every_way_of_writing_reads_back_the_same(container, tmp_path, monkeypatch):
    ways = MARKS | ({"the container alone": set()} if container in BY_EPISODE else {})
    for seed, (naming, way) in enumerate(itertools.product(NAMINGS, ways)):
        if container == "npz files" and way in ("breaks", "terminated and breaks"):
            continue  # a file of one episode has no break
        (folder := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(folder)
        truth, columns = written(container, naming, ways[way], np.random.default_rng([seed, len(container)]))
        tells_ends_apart = ways[way] & {"terminated", "truncated"}
        ends = {name: truth[name] for name in ("terminated", "truncated")} if tells_ends_apart else {}
        ends |= {"terminated": truth["done"]} if ways[way] == {"done"} else {}
        next_obs = truth["next_obs"] if "next_obs" in ways[way] else None
        expected = Demos.from_arrays(
            truth["obs"], truth["action"], next_obs, truth["reward"], **ends, episode=truth["episode"]
        )
        expected = expected if tells_ends_apart else replace(expected, unknown_end=truth["done"])
        np.testing.assert_equal(vars(load_demos("file", columns=columns)), vars(expected), f"{naming}, {way}")


@pytest.mark.parametrize("container", [name for name in CONTAINERS if "files" not in name])
def test_a_cut_or_altered_file_loads_or_gives_our_own_error(container):
    rng = np.random.default_rng(0)
    truth, _ = written(container, "ours", MARKS["two flags"], rng)
    whole, refusals = Path("file").read_bytes(), 0
    for trial in range(24):
        content, place = bytearray(whole), rng.integers(len(whole))
        content[place:] = b"" if trial % 2 else bytes([content[place] ^ 0x55]) + content[place + 1 :]
        Path("file").write_bytes(content)
        try:
            demos = load_demos("file")
        except InputError as error:
            assert "file" in str(error) and len(str(error)) < 1500
            refusals += 1
        else:  # a cut between two rows cannot be seen, but it must not change those before it
            assert not trial % 2 or np.array_equal(demos.obs, truth["obs"][: len(demos)])
    assert refusals >= 8
