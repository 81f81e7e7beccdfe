import json
from pathlib import Path

import pytest

from ding.config import read_config
from ding.config.files import as_source, parse_value
from ding.entry import eval as evaluate
from ding.entry import serial_pipeline
from ding.utils import InputError
from tests.helpers import pair, play, result, toward

MAIN = {"max_env_step": 1e5, "policy": {"load_path": None, "learn": {"learning_rate": 1e-3}}}
CREATE = {"policy": {"type": "dqn"}}
FILES = {
    "c.py": f"main_config = {MAIN}\ncreate_config = {CREATE}\nif __name__ == '__main__':\n    raise SystemExit\n",
    "c.json": json.dumps({"main_config": MAIN, "create_config": CREATE}),
    "c.yaml": "main_config:\n  max_env_step: 1e5\n  policy: {load_path: None, learn: {learning_rate: 1e-3}}\n"
    "create_config:\n  policy: {type: dqn}\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_every_format_gives_the_same_pair(name, encoding, newline):
    Path(name).write_text(FILES[name], encoding=encoding, newline=newline)
    main, create = read_config(name)
    assert (main, create) == (MAIN, CREATE)
    assert main.policy.learn.learning_rate == 0.001


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.py", None, "does not exist"),
        ("c.py", "main_config = dict(", "SyntaxError"),
        ("c.py", "main_config = {}", "must define create_config"),
        ("c.yaml", "", "must define main_config and create_config"),
        ("c.json", '{"main_config": {', "cannot be read"),
        ("c.toml", "", "must end in"),
    ],
)
def test_a_bad_file_is_named(name, content, message):
    if content is not None:
        Path(name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_config(name)


def test_command_line_values_are_literals_or_text():
    typed = ["1e-3", "[64, 64]", "true", "None", "native", "../a b.npz", "CartPole-v1"]
    assert list(map(parse_value, typed)) == [0.001, [64, 64], True, None, "native", "../a b.npz", "CartPole-v1"]


def test_a_run_works_under_a_home_with_spaces_and_accents(monkeypatch):
    (home := Path("José's home").absolute()).mkdir()
    monkeypatch.setenv("HOME", str(home))
    play("Line-v0", toward(1), 3).save("~/démo s.npz")
    model = dict(type="pwil", expert_data_path=Path("~/démo s.npz"))
    (home / "c.py").write_text(as_source(*pair("dqn", "Line-v0", {"exp_name": "~/my run é"})), encoding="utf-8")
    main, create = read_config(Path("~/c.py"))
    serial_pipeline(({**main, "reward_model": model}, create), max_env_step=32)
    assert evaluate("~/my run é/ckpt/iteration_3.pth.tar") == result(home / "my run é")["eval_value"]
    with pytest.raises(InputError, match=r"~copy.yaml does not exist"):
        read_config("~copy.yaml")


YAML_END = "create_config:\n  policy: {type: dqn}\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "c.yaml",
            "main_config:\n  policy: {nstep: 1}\n  env: {}\n  'policy': {}\n",
            "line 4: policy .* twice.* line 2",
        ),
        ("c.yaml", "main_config:\n  reward_model:\n  - {type: rnd, type: icm}\n", "line 3: type is given twice"),
        (
            "c.yaml",
            "main_config: {}\nreward_model:\n  type: rnd\n  weight: &w 1\n",
            "line 2: reward_model stands beside",
        ),
        (
            "c.yaml",
            "rnd: &rnd {type: rnd}\nmain_config: {}\nreward_model: *rnd\n",
            "line 3: reward_model stands beside",
        ),
        ("c.yaml", "main_config:\n  reward_model:\n  weight: 1\n", "line 3: weight follows an empty reward_model"),
        ("c.yaml", "main_config:\n  reward_model:\ntype: rnd\n", "line 3: type follows an empty reward_model"),
        ("c.yaml", "main_config:\n  reward_model:\n    weight: 1\n  type: rnd\n", "line 4: type belongs to a section"),
        (
            "c.json",
            '{"main_config": {"a": "\\"{\\": ",\n"env": {"a": 1},\n"\\u0061": 2}}',
            "line 3: a .* twice.* line 1",
        ),
        ("c.json", '{"main_config": {},\n"reward_model": {"type": "rnd"}}', "line 2: reward_model stands beside"),
    ],
)
def test_a_key_given_twice_or_out_of_its_section_is_an_error_with_its_line(name, content, message):
    Path(name).write_text(content + YAML_END * name.endswith("yaml"))
    with pytest.raises(InputError, match=f"{name}: {message}"):
        read_config(name)


def test_anchors_merges_an_empty_section_and_a_note_are_no_slips(caplog):
    Path("c.yaml").write_text(
        "policy: &base {nstep: 1, cuda: false}\nenv:\n  rate: &rate 0.5\n"
        "main_config:\n  reward_model:\n  policy:\n    <<: *base\n    nstep: 3\n    discount_factor: *rate\n"
        f"{YAML_END}note: first try\n"
    )
    assert read_config("c.yaml")[0] == {"reward_model": None, "policy": dict(nstep=3, cuda=False, discount_factor=0.5)}
    assert not caplog.records
