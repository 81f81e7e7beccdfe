"""Files that would exhaust the machine, or run code, are refused at once."""

import json
import sys
import zipfile
from pathlib import Path

import h5py
import pytest
import torch
import yaml

from ding.config import read_config
from ding.data import load_demos
from ding.entry import serial_pipeline
from ding.utils import InputError, memory
from tests.helpers import pair

LAUGHS = "a0: &a0 {x: 1}\n" + "".join(f"a{i}: &a{i} {{<<: [{', '.join([f'*a{i - 1}'] * 9)}]}}\n" for i in range(1, 12))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.yaml", LAUGHS, r"expands to [\d,]{13,} values. The limit is 1,000,000"),
        ("c.yaml", "main_config: &me {again: *me}\ncreate_config: {}", "more than 50 levels"),
        ("c.yaml", "[" * 5000 + "]" * 5000, "more than 50 levels"),
        ("c.json", '{"create_config": {}, "main_config": {"a": ' + "[" * 60 + "]" * 60 + "}}", "more than 50 levels"),
        ("c.json", "[" * 200_000, "more than 50 levels"),
        ("c.yaml", "main_config: !!python/object/apply:pathlib.Path [x]", "cannot be read"),
    ],
    ids=range(6),
)
def test_a_config_that_would_not_end_is_refused(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_config(name)


def test_modest_aliases_work_and_a_dict_that_holds_itself_does_not():
    Path("c.yaml").write_text("sizes: &sizes [8, 8]\nmain_config: {a: *sizes, b: *sizes}\ncreate_config: {}")
    assert read_config("c.yaml")[0] == {"a": [8, 8], "b": [8, 8]}
    main, create = pair()
    main["again"] = main
    with pytest.raises(InputError, match="holds itself"):
        serial_pipeline((main, create))


def test_a_replay_that_cannot_fit_is_refused_before_the_run():
    with pytest.raises(InputError, match=r"replay_buffer_size is 1,000,000,000,000, which needs 27,000.0 GB"):
        serial_pipeline(pair(settings={"policy.other.replay_buffer.replay_buffer_size": 1e12}))
    assert not Path("run").exists()


def test_compressed_files_that_cannot_fit_are_refused_unopened(monkeypatch):
    with h5py.File("huge.hdf5", "w") as file:
        for name in ("observations", "actions"):
            file.create_dataset(name, (10**12, 2), "f4", chunks=(1000, 2), compression="gzip")
    with pytest.raises(InputError, match=r"huge.hdf5.*needs 16,000.0 GB"):
        load_demos("huge.hdf5")
    with zipfile.ZipFile("huge.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("obs.npy", bytes(10**7))
    monkeypatch.setattr(memory, "total_memory", lambda: 10**6)
    with pytest.raises(InputError, match=r"huge.npz.*needs"):
        load_demos("huge.npz")
    with pytest.raises(InputError, match=r"huge.pth.tar needs"):
        read_config(Path("huge.npz").rename("huge.pth.tar"))


def written(name, main, create):
    content = {"main_config": main, "create_config": create}
    if name.endswith(".tar"):
        torch.save(content | {"model": {}}, name)
    else:
        Path(name).write_text((json.dumps if name.endswith(".json") else yaml.safe_dump)(content))
    return name


@pytest.mark.parametrize("name", ["c.yaml", "c.json", "c.pth.tar"])
@pytest.mark.parametrize(
    "main",
    [
        {"env": {"wrappers": [{"type": "json:dumps", "indent": 1}]}},
        {"env": {"wrappers": "json.dumps"}},
        {"env": {"prompts": "os:getcwd"}},
        {"reward_model": [{"function": "json:dumps"}]},
        {"reward_model": ["json:dumps"]},
    ],
)
def test_a_data_file_names_a_function_only_if_it_is_trusted(name, main):
    with pytest.raises(InputError, match=f"{name}: .* would run code. If you trust the file, add --trust"):
        read_config(written(name, main, {}))
    assert read_config(name, trust=True)[0].keys() >= main.keys()


def test_a_checkpoint_imports_nothing_of_its_own_but_a_yaml_config_may(monkeypatch):
    Path("my_parts.py").write_text("import gymnasium\nclass Mine(gymnasium.Wrapper): pass")
    monkeypatch.syspath_prepend(".")
    cases = [({"env": {"wrappers": ["my_parts:Mine"]}}, {}), ({"env": {"env_id": "my_parts:Mine-v0"}}, {})]
    cases.append(({}, {"env": {"import_names": ["my_parts"]}}))
    for case in cases:
        with pytest.raises(InputError, match="names 'my_parts"):
            read_config(written("c.pth.tar", *case))
    assert "my_parts" not in sys.modules
    for case in cases:
        assert read_config(written("c.yaml", *case)) == case
    assert not read_config(written("c.pth.tar", {"policy": {"trust_pickle": True}}, {}))[0].policy.trust_pickle
