"""Whole runs on a GPU, or on a pretend one if there is none, and which device a run gets."""

import pytest
import torch

from ding.builder.experiment import bind_experiment
from ding.entry import eval, load_policy, serial_pipeline
from tests.compat.models import model_for
from tests.cuda.real import any_gpu, pretend_only
from tests.helpers import CLONERS, at_random, built, mainly, pair, play, policy_cases, result, toward, weights
from tests.llm.tiny import config as language_config
from tests.reward_model.helpers import BONUSES, COMPARERS, IMITATORS, section

GRAPHS = {"policy.cuda": "auto", "policy.executor": "cuda_graph", "policy.obs_norm": True}


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr("ding.reward_model.diagnostics.ROWS", 24)
    with any_gpu() as found:
        yield found


@pretend_only
def test_the_stand_in_refuses_what_a_gpu_does(gpu):
    there = torch.ones(2, device="cuda")
    assert (there * torch.tensor(2.0)).is_cuda
    with pytest.raises(RuntimeError, match="same device"):
        there + torch.ones(2)
    with pytest.raises(TypeError, match="to numpy"):
        there.numpy()
    for wait in (there.sum().item, there.cpu):
        with pytest.raises(RuntimeError, match="capturing"), torch.cuda.graph(torch.cuda.CUDAGraph()):
            wait()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        there.mul_(3)
    assert there.tolist() == [1, 1]
    graph.replay()
    assert there.tolist() == [3, 3]


def assert_trains_as_on_the_cpu(gpu, name, settings, **env):
    on_cpu = settings | GRAPHS | {"policy.cuda": False, "policy.executor": "eager", "exp_name": "cpu"}
    expected = serial_pipeline(pair(name, "Line-v0", on_cpu, **env), max_train_iter=8)
    config = pair(name, "Line-v0", settings | GRAPHS | {"policy.learn.resume_training": True}, **env)
    serial_pipeline(config, max_train_iter=1)
    policy = serial_pipeline(config, max_train_iter=8)
    assert (policy.runtime.device.type, result()["executor"]) == ("cuda", "cuda_graph")
    assert gpu.replays > 0
    torch.testing.assert_close(weights(policy), weights(expected), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("name", "continuous"), mainly(policy_cases(), ("sac", True), ("ppo", False), ("r2d2", False)))
def test_every_policy_trains_and_resumes_there(name, continuous, gpu):
    play("Line-v0", toward(1), 3, continuous=continuous).save("expert.npz")
    settings = {"policy.collect.data_path": "expert.npz"} if name in CLONERS else {}
    if name in ("iql", "td3_bc", "cql", "discrete_cql", "dqfd", "r2d3"):
        settings = {"policy.collect.data_path": "expert.npz", "policy.collect.dataset_share": 0.5}
    assert_trains_as_on_the_cpu(gpu, name, settings, continuous=continuous)


@pytest.mark.parametrize("kind", mainly(IMITATORS + BONUSES + COMPARERS, "gail"))
def test_every_reward_model_does(kind, gpu):
    play("Line-v0", at_random, 6).save("expert.npz")
    assert_trains_as_on_the_cpu(gpu, "discrete_sac", {"reward_model": section(kind)})


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "env_id", "settings"),
    [
        ("dqn", "Taxi-v4", {"policy.nstep": 2}),
        ("dqn", "dizoo.toy:BitFlip-v0", {"policy.other.her.her_strategy": "future"}),
        ("dqn", "dizoo.toy:Catch-v0", {"policy.model.encoder_hidden_size_list": [4, 4, 4, 8]}),
        ("ppo", "dizoo.toy:TwoGoalsByChoices-v0", {"env.env_kwargs.kind": "hybrid"}),
    ],
)
def test_so_do_masks_goals_images_and_hybrid_actions(name, env_id, settings, gpu):
    assert serial_pipeline(pair(name, env_id, settings | GRAPHS), max_train_iter=4).executor == "cuda_graph"


@pytest.mark.exhaustive
def test_so_does_a_language_model(gpu):
    main, create = language_config()
    main["policy"]["cuda"] = "auto"
    assert serial_pipeline((main, create), max_train_iter=1).runtime.device.type == "cuda"


@pytest.mark.parametrize(
    ("settings", "model_device", "expected"),
    [
        ({}, None, "cuda"),
        ({"policy.cuda": False}, None, "cpu"),
        ({"policy.executor": "native"}, None, "cpu"),
        ({}, "cpu", "cpu"),
        ({}, "cuda", "cuda"),
        ({"policy.cuda": True}, "cpu", "cuda"),
    ],
)
def test_a_gpu_is_the_default_except_for_a_model_that_is_elsewhere(settings, model_device, expected, gpu):
    main, create = pair(settings=settings)
    if "policy.cuda" not in settings:
        del main["policy"]["cuda"]
    model = model_device and model_for("dqn", 2, 2, False).to(model_device)
    assert bind_experiment((main, create), model=model).device.type == expected


@pretend_only
def test_a_checkpoint_from_a_gpu_is_evaluated_without_one(caplog):
    caplog.set_level("INFO")
    with any_gpu():
        serial_pipeline(pair(settings=GRAPHS | {"policy.cuda": True}), max_train_iter=1)
    assert "on the GPU (stand-in)" in caplog.text
    assert eval(load_path="run/ckpt/ckpt_best.pth.tar") == 3
    assert load_policy("run").runtime.device.type == "cpu"


@pretend_only
def test_a_cpu_build_of_torch_is_named_as_the_cause(caplog, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    built(settings={"policy.cuda": True})
    assert "this build of torch has no CUDA" in caplog.text


@pretend_only
@pytest.mark.parametrize("cuda", ["auto", True])
def test_a_model_on_the_second_gpu_is_captured_there(cuda, gpu, monkeypatch):
    monkeypatch.setattr("tests.cuda.stand_in.DEVICE", torch.device("cuda", 1))
    config = pair("dqn", "Line-v0", GRAPHS | {"policy.cuda": cuda})
    policy = serial_pipeline(config, model=model_for("dqn", 1, 3, False).cuda(), max_train_iter=3)
    assert policy.runtime.device == torch.device("cuda", 1)
    assert set(gpu.captured_on) == {(1, 1)}
