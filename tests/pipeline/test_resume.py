"""A run that is stopped and resumed is the run that was never stopped."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.config.files import copy_tree, set_key
from ding.data.replay.ring import RingReplay
from ding.entry import serial_pipeline
from ding.utils import InputError, RunError
from ding.utils.run_folder import RunFolder
from tests.helpers import AGENTS, CLONERS, ROOT, leaves, pair, play, policy_cases, result, toward, weights
from tests.reward_model.helpers import BONUSES, IMITATORS, section

HOOK = "policy.learn.learner.hook"
RESUME = {"policy.learn.resume_training": True}
FIRST, WHOLE = 2, 5  # rounds


def changed(config, settings):
    main, create = copy_tree(config)
    for key, value in settings.items():
        set_key(main, key, value)
    return main, create


def last(folder):
    return torch.load(next(iter(RunFolder(Path(folder)).checkpoints().values())), weights_only=True)


def assert_same_end(folder, other):
    one, two = ({key: part for key, part in last(name).items() if key != "resume"} for name in (folder, other))
    assert (one["last_iter"], one["last_step"]) == (two["last_iter"], two["last_step"])
    assert all(torch.equal(*tensors) for tensors in zip(leaves(one), leaves(two), strict=True))


def cases():
    """Rings wrap round, and episodes of 12 steps are under way where rounds of 16 end."""
    for name, box in policy_cases():
        settings = {"policy.obs_norm": True, "policy.other.replay_buffer.replay_buffer_size": 56}
        settings |= {"policy.collect.data_path": f"expert_{box}.npz"} if name in CLONERS else {}
        settings |= {"policy.priority": True} if hasattr(AGENTS[name].Config, "priority") else {}
        settings |= {"policy.other.replay_buffer.zero_init_states": False} if name == "rnn_sac" else {}
        yield f"{name}-{box}", pair(name, "Line-v0", settings, continuous=box)
    for kind in IMITATORS + BONUSES:
        model = section(kind) | ({"expert_data_path": "expert_False.npz"} if kind in IMITATORS else {})
        model |= {"target_new_data_count": 90} if kind in ("gail", "airl", "pdeil", *BONUSES) else {}
        yield kind, pair("ppo" if kind in ("airl", "guided_cost") else "dqn", "Line-v0", {"reward_model": model})
    yield "second critic", pair("ppo", "Line-v0", {"reward_model": section("rnd", intrinsic_reward_type="new")})
    yield "pixels", pair("dqn", "dizoo.toy:Catch-v0", {"policy.model.encoder_hidden_size_list": [4, 4, 4, 8]})
    yield "dict", pair("dqn", "Views-v0", {"policy.model.encoder_hidden_size_list": None}, view="dict with an image")


def resume_in_a_new_process(configs):
    Path("configs.pkl").write_bytes(pickle.dumps(configs))
    script = (
        "import pickle, tests.toy_envs; from ding.entry import serial_pipeline\n"
        "for config in pickle.load(open('configs.pkl', 'rb')): serial_pipeline(config)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "not repeatable" not in done.stderr


@pytest.mark.parametrize(
    ("executor", "names"),
    [
        pytest.param(
            "eager",
            ["sac-True", "r2d2-False", "bc-True", "sequence_bc-True", "gail", "pwil", "second critic", "pixels"],
            id="some",
        ),
        pytest.param("native", ["dict"], id="some natively"),
        pytest.param("eager", None, id="eager", marks=pytest.mark.exhaustive),
        pytest.param("native", None, id="native", marks=pytest.mark.exhaustive),
    ],
)
@pytest.mark.all_random_steps  # as the new process does
def test_every_policy_and_reward_model_resumes_bit_for_bit(executor, names):
    for box in (False, True):
        play("Line-v0", toward(1), 5, continuous=box).save(f"expert_{box}.npz")
    stopped = {}
    for index, (name, config) in enumerate(cases()):
        if names is not None and name not in names:
            continue
        config[1]["env_manager"] = dict(type=("base", "subprocess")[(index + (executor == "native")) % 2])
        budget = "max_train_iter" if name.startswith(tuple(CLONERS)) else "max_env_step"
        round_size = 3 if name.startswith(tuple(CLONERS)) else 30 if name.startswith(("r2d2", "r2d3", "ngu-")) else 32
        config = changed(config, {"policy.executor": executor, budget: WHOLE * round_size})
        serial_pipeline(changed(config, {"exp_name": f"{name} unbroken"}))
        serial_pipeline(changed(config, {"exp_name": name, budget: FIRST * round_size}))
        stopped[name] = changed(config, {"exp_name": name, **RESUME}), result(name)["train_iter"]
    resume_in_a_new_process([config for config, _ in stopped.values()])
    for name, (_, updates) in stopped.items():
        assert 0 < updates == result(name)["resumed_from"] < result(name)["train_iter"], name
        assert result(name)["executor"] == executor
        assert_same_end(name, f"{name} unbroken")


def test_a_resume_goes_on_counting_with_no_second_warm_up_and_keeps_the_best():
    settings = {"policy.random_collect_size": 200, "policy.eval.evaluator.eval_freq": 9, **RESUME}
    config = pair("dqn", "CartPole-v1", settings | {"policy.learn.learning_rate": 0.03})
    unbroken = serial_pipeline(changed(config, {"exp_name": "unbroken"}), max_env_step=1000)
    serial_pipeline(config, max_env_step=100)  # in the warm-up
    assert result()["resumed_from"] == 0
    serial_pipeline(config, max_env_step=500)
    best = torch.load("run/ckpt/ckpt_best.pth.tar")
    torch.save(best | {"eval_value": 1e6}, "run/ckpt/ckpt_best.pth.tar")
    before = Path("run/ckpt/ckpt_best.pth.tar").read_bytes()
    assert torch.equal(weights(serial_pipeline(config, max_env_step=1000)), weights(unbroken))
    assert (result()["resumed_from"], result()["train_iter"]) == (30, result("unbroken")["train_iter"])
    assert Path("run/ckpt/ckpt_best.pth.tar").read_bytes() == before
    steps = [row["env_step"] for row in json.loads(Path("run/history.json").read_text())["evaluations"]]
    assert steps == sorted(set(steps))
    assert (steps[0], steps[-1]) == (0, 1024)
    assert torch.equal(weights(serial_pipeline(config, max_env_step=1000)), weights(unbroken))  # nothing is left to do


def test_a_resume_crosses_the_switch_of_executors_as_an_unbroken_run_does():
    config = pair("dqn", "Line-v0", {"policy.executor": "auto", "policy.learn.update_per_collect": 40, **RESUME})
    serial_pipeline(changed(config, {"exp_name": "unbroken"}), max_train_iter=200)
    for updates in (80, 160, 200):
        serial_pipeline(config, max_train_iter=updates)
    assert_same_end("run", "unbroken")


@pytest.mark.parametrize(
    ("fault", "error"), [("SIGINT", KeyboardInterrupt), ("SIGTERM", SystemExit), ("raise", RunError)]
)
def test_a_signal_or_a_broken_env_in_the_middle_of_a_round_loses_nothing(fault, error):
    config = pair("sac", "Fragile-v0", {"max_env_step": 160, **RESUME}, fault=fault, fault_at=40, continuous=True)
    with pytest.raises(error):
        serial_pipeline(config)
    assert not Path("run/result.json").exists()
    serial_pipeline(config)
    assert result()["resumed_from"] == (8 if fault == "raise" else 12)
    serial_pipeline(changed(config, {"exp_name": "unbroken"}))
    assert_same_end("run", "unbroken")


def test_an_env_that_does_not_repeat_starts_a_new_episode_and_no_return_spans_the_cut(caplog, monkeypatch):
    config = pair(settings=RESUME, length=5)  # it observes how many episodes it has had
    serial_pipeline(config, max_env_step=32)
    replays, add = [], RingReplay.add
    monkeypatch.setattr(RingReplay, "add", lambda self, steps: replays.append(self) or add(self, steps))
    serial_pipeline(config, max_env_step=64)
    assert "Counter-v0 is not repeatable" in caplog.text
    stored = replays[0].state_dict()["columns"]
    assert stored["obs"][14:18, 0, 1].tolist() == [4, 0, 0, 1]
    assert np.array_equal(stored["truncated"][:-1], stored["first"][1:])


@pytest.mark.parametrize(
    ("settings", "seed", "message"),
    [
        ({"policy.model.encoder_hidden_size_list": [9]}, 0, r"encoder_hidden_size_list was \[32\], and is now \[9\]"),
        ({"env.collector_env_num": 4, "policy.priority": True}, 0, "(?s)priority was False.*collector_env_num was 2"),
        ({"reward_model.hidden_size_list": [9]}, 0, r"no place for.*reward_model.hidden_size_list was \[64"),
        ({"reward_model": None}, 0, "reward_model.type was 'rnd'"),
        ({}, 1, "seed was 0, and is now 1"),
    ],
)
def test_a_config_that_changes_shapes_is_refused_by_its_keys(settings, seed, message):
    config = pair("dqn", "Line-v0", {"reward_model": section("rnd"), **RESUME})
    serial_pipeline(config, max_env_step=32)
    files = {path: path.read_bytes() for path in Path("run").rglob("*.*") if "log" not in path.parts}
    with pytest.raises(InputError, match=message):
        serial_pipeline(changed(config, settings), seed, max_env_step=64)
    assert all(path.read_bytes() == content for path, content in files.items())


def test_a_new_learning_rate_is_taken_and_said(caplog):
    config = pair("dqn", "Line-v0", RESUME)
    first = weights(serial_pipeline(config, max_env_step=32))
    assert torch.equal(
        weights(serial_pipeline(changed(config, {"policy.learn.learning_rate": 0}), max_env_step=64)), first
    )
    assert "policy.learn.learning_rate was 0.001, and is now 0" in caplog.text


class Greedy(gym.ActionWrapper):
    def action(self, action):
        action *= 0.5
        return action


def test_an_env_that_changes_its_action_in_place_changes_nothing_stored(caplog):
    config = pair("sac", "Line-v0", {"env.wrappers": [Greedy], **RESUME}, continuous=True)
    for steps in (32, 64):
        serial_pipeline(config, max_env_step=steps)
    assert torch.load("run/ckpt/replay_8_64.pt")["replay"]["columns"]["action"].abs().max() > 0.6
    assert "not repeatable" not in caplog.text


def test_resuming_a_finished_run_keeps_its_history_and_names_a_new_env_argument(caplog):
    config = pair("dqn", "Line-v0", {"reward_model": section("rnd"), "max_env_step": 64, **RESUME})
    serial_pipeline(config)
    serial_pipeline(changed(config, {"env.env_kwargs.reward_scale": 2}))
    assert json.loads(Path("run/history.json").read_text())["scores"]["rnd"]["agent"]
    assert "env.env_kwargs.reward_scale was None, and is now 2" in caplog.text
