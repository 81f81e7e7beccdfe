import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ding import entry
from ding.data import load_demos
from ding.entry import collect_demo_data, collect_episodic_demo_data, serial_pipeline
from ding.utils import InputError, RunError
from dizoo.classic_control.cartpole.config.cartpole_ppo_offpolicy_config import (
    cartpole_ppo_offpolicy_config,
    cartpole_ppo_offpolicy_create_config,
)
from tests.helpers import ROOT, built, leaves, pair, play, result, toward, weights


def checkpoints():
    return sorted(path.name.removesuffix(".pth.tar") for path in Path("run/ckpt").glob("*.tar"))


def test_a_run_leaves_its_result_config_and_checkpoints():
    policy = serial_pipeline(pair(settings={"policy.learn.learner.hook.save_ckpt_after_iter": 6}), max_env_step=96)
    found = result()
    assert found == pickle.loads(Path("run/result.pkl").read_bytes())
    assert found.pop("finish_time")
    expected = dict(stop=False, env_step=96, train_iter=9, eval_value=3, eval_value_raw=[3, 3], executor="eager")
    expected |= dict(eval_metric="return", best={"env_step": 96, "train_iter": 9, "return": 3})
    assert found == {"format_version": 2, "resumed_from": 0, **expected}
    assert checkpoints() == ["ckpt_best", "iteration_0", "iteration_6", "iteration_9"]
    last = torch.load("run/ckpt/iteration_9.pth.tar", weights_only=True)
    assert (last["format_version"], last["last_iter"], last["last_step"]) == (2, 9, 96)
    torch.testing.assert_close(last["model"], policy.collect_mode.state_dict()["model"])

    before = Path("run/result.json").read_bytes()
    assert torch.equal(weights(serial_pipeline("run/total_config.py")), weights(policy))
    assert Path("run/result.json").read_bytes() == before
    assert len(list(Path().glob("run_*/result.json"))) == 1


@pytest.mark.parametrize(("in_config", "argument"), [(64, 1e10), (1e5, 64)])
def test_the_smaller_budget_wins(in_config, argument):
    serial_pipeline(pair(settings={"max_env_step": in_config}), max_env_step=argument)
    assert result()["env_step"] == 64


def test_stop_value_ends_a_run_but_not_before_an_update():
    serial_pipeline(pair(settings={"env.stop_value": 3, "policy.eval.evaluator.eval_freq": 5}))
    assert (result()["stop"], result()["train_iter"]) == (True, 6)


def test_no_update_comes_before_the_warm_up_ends(caplog):
    serial_pipeline(pair(settings={"policy.random_collect_size": 100}), max_train_iter=1)
    assert (result()["env_step"], result()["train_iter"]) == (128, 3)
    serial_pipeline(pair(settings={"policy.random_collect_size": 100}), max_env_step=96)
    assert caplog.text.count("before the first update") == 1


def test_the_best_checkpoint_is_that_of_the_best_evaluation():
    settings = {"policy.eval.evaluator.eval_freq": 9, "policy.learn.learning_rate": 0.03, "env.seeding": "consecutive"}
    config = pair("dqn", "CartPole-v1", settings)
    serial_pipeline(config, max_train_iter=90)
    means = [event.value for event in EventAccumulator("run/log/serial").Reload().Scalars("evaluator_step/reward_mean")]
    assert entry.eval(config, load_path="run/ckpt/ckpt_best.pth.tar") == max(means) > min(means)


def test_env_and_learned_rewards_are_logged_apart():
    play("Line-v0", toward(1), 3).save("expert.npz")
    config = pair("dqn", "Line-v0", {"reward_model": dict(type="gail", expert_data_path="expert.npz")}, reward_scale=0)
    entry.serial_pipeline_reward_model_offpolicy(config, max_env_step=64)
    events = EventAccumulator("run/log/serial").Reload()
    assert events.Scalars("reward/env")[-1].value == 0 != events.Scalars("reward/learned")[-1].value


def test_both_managers_train_the_same_weights():
    main, create = pair("ppo", "CartPole-v1")
    runs = [
        serial_pipeline((main, {**create, "env_manager": dict(type=kind)}), max_env_step=128)
        for kind in ("base", "subprocess")
    ]
    assert torch.equal(*map(weights, runs))


def test_without_dynamic_seeds_each_env_repeats_its_start(monkeypatch):
    policy_class, starts = type(built()[0]), []
    monkeypatch.setattr(policy_class, "observe", lambda _, steps: starts.extend(steps["obs"][steps["first"]][:, 0]))
    serial_pipeline(pair("dqn", "Line-v0"), max_env_step=96, dynamic_seed=False)
    assert (len(starts), len(set(starts))) == (8, 2)


def test_the_normaliser_travels_with_the_checkpoint_and_evaluation_leaves_it_alone():
    config = pair("sac", settings={"policy.obs_norm": True}, continuous=True, offset=1000.0)
    policy = serial_pipeline(config, max_env_step=96)
    assert policy.encoder.moments.count == 96
    assert policy.encoder(torch.tensor([1008.0, 1001.0])).abs().max() < 1
    script = (
        "from ding.entry import load_policy; policy = load_policy('run/ckpt/iteration_12.pth.tar');"
        "print(policy.compute_single_action([1003, 1002])[0][0].item())"
    )
    done = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}); {script}"], capture_output=True
    )
    assert float(done.stdout) == policy.compute_single_action([1003, 1002])[0][0].item()


@pytest.mark.parametrize(("fault", "error"), [("observation", RunError), ("interrupt", KeyboardInterrupt)])
def test_a_run_that_is_cut_off_keeps_its_policy(fault, error):
    with pytest.raises(error):
        serial_pipeline(pair(fault=fault, fault_at=40))
    assert "iteration_6" in checkpoints()


def test_a_run_that_diverges_stops_and_saves_no_nan():
    with pytest.raises(RunError, match=r"learner/total_loss is (nan|inf)"):
        serial_pipeline(pair(reward=1e30), max_train_iter=200)
    for path in Path("run/ckpt").iterdir():
        assert all(tensor.isfinite().all() for tensor in leaves(torch.load(path)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_uses_the_cpu_and_says_so(caplog):
    assert built(settings={"policy.cuda": True})[0].runtime.device.type == "cpu"
    assert "using the CPU" in caplog.text


@pytest.mark.parametrize("name", ["demos.npz", "demos.pkl"])
@pytest.mark.parametrize(
    ("collect", "count", "steps"), [(collect_demo_data, 15, 15), (collect_episodic_demo_data, 5, 15)]
)
def test_recorded_steps_are_true_greedy_and_contiguous(name, collect, count, steps):
    policy, _ = built(seed=3)
    collect(pair(), 0, count, name, state_dict=policy.collect_mode.state_dict())
    demos = load_demos(name)
    assert len(demos) == steps
    assert demos.episode_returns.tolist() == [3] * (5 if collect is collect_episodic_demo_data else 4)
    assert (demos.next_obs - demos.obs == [0, 1]).all()
    assert np.array_equal(np.diff(demos.episode) == 0, demos.obs[1:, 1] > 0)
    assert not demos.terminated.any()
    assert demos.action.tolist() == [policy.compute_single_action(obs)[0] for obs in demos.obs]


def test_a_stock_policy_trains_for_two_updates_and_is_recorded():
    config = [cartpole_ppo_offpolicy_config, cartpole_ppo_offpolicy_create_config]
    untrained, trained = (serial_pipeline(config, max_train_iter=updates) for updates in (0, 2))
    assert not torch.equal(weights(untrained), weights(trained))
    collect_demo_data(config, 0, 100, "expert_data.pkl", state_dict=trained.collect_mode.state_dict())
    assert len(pickle.loads(Path("expert_data.pkl").read_bytes())) == 100


def test_a_bad_checkpoint_is_named_and_overwrites_nothing():
    serial_pipeline(pair(), max_train_iter=1)
    good = Path("run/ckpt/ckpt_best.pth.tar")
    Path("cut.pth.tar").write_bytes(good.read_bytes()[:2000])
    torch.save({**torch.load(good), "format_version": 99}, "newer.pth.tar")
    Path("demos.npz").write_text("precious")
    wider = {"policy.model.encoder_hidden_size_list": [40]}
    for path, settings, message in [
        ("absent.pth.tar", {}, "does not exist"),
        ("cut.pth.tar", {}, "cut short"),
        ("newer.pth.tar", {}, "format version 99"),
        (good, wider, r"does not fit this config: model.q.encoder.0.weight has shape \[32, 2\]"),
        (good, {"policy.model.activation": "tanh"}, "trained with policy.model.activation='ReLU"),
        (good, {"policy.obs_norm": True}, "moments.count is missing"),
    ]:
        with pytest.raises(InputError, match=f"{path}.*{message}"):
            collect_demo_data(pair(settings=settings), 0, 10, "demos.npz", state_dict_path=path)
    assert Path("demos.npz").read_text() == "precious"
