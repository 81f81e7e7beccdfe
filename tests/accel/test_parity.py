"""Every registered policy does the same on every executor."""

import numpy as np
import pytest
import torch

from ding.accel.runtime import Runtime
from ding.builder.envs import collecting
from ding.builder.experiment import bind_experiment
from ding.data.replay.ring import make_replay
from tests.accel.native.comparing import left_to_torch
from tests.helpers import built, leaves, pair, policy_cases, weights

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
ENVS = {False: "CartPole-v1", True: "Pendulum-v1"}
SEED = 1  # on a few seeds, a ReLU's input comes within rounding of 0, and the two executors take different slopes
SETTINGS = {"policy.obs_norm": True}


def real_steps(name, continuous):
    policy, _ = built(name, ENVS[continuous], SETTINGS)
    with collecting(bind_experiment(pair(name, ENVS[continuous])), policy, training=True) as collector:
        return collector.collect(32)


def train(policy, steps, updates):
    runtime, metrics = policy.runtime, []
    replay = make_replay(policy.replay_plan(16, on_policy=False), runtime.rng("replay"), runtime.tensor)
    runtime.clock.env_step = steps["first"].size
    policy.observe(steps)
    replay.add(steps)
    while runtime.clock.train_iter < updates:
        metrics += [policy.learn(window | {"reward": window["env_reward"]}) for window in replay.draws()]
    return metrics


def twins(name, continuous, executor):
    """An eager policy, and one like it on that executor."""
    settings = {**SETTINGS, "policy.cuda": executor == "cuda_graph"}
    settings |= {"policy.learn.target_update_freq": 7} if name == "dqn" else {}
    settings |= {"policy.learn.learning_rate": 1e-3} if name in ("r2d2", "r2d3", "ngu") else {}
    settings |= {"policy.learn.learning_rate": 0.01} if name == "sequence_bc" else {}
    settings |= {"policy.learn.with_lagrange": True, "policy.learn.lagrange_thresh": 1} if name == "cql" else {}
    if name in ("ddpg", "discrete_sac"):  # their twins cover the plain update
        settings |= {"policy.priority": True, "policy.priority_IS_weight": True}
    return [built(name, ENVS[continuous], settings | {"policy.executor": e}, seed=SEED)[0] for e in ("eager", executor)]


def assert_same_training(eager, captured, steps):
    start = weights(eager)
    expected, found = (train(policy, steps, 20) for policy in (eager, captured))
    assert (weights(eager) - start).abs().max() > 3e-3
    torch.testing.assert_close(captured.learn_mode.state_dict(), eager.learn_mode.state_dict(), atol=5e-5, rtol=1e-3)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def assert_same_actions(eager, captured, steps):
    for obs in steps["obs"][-2:]:
        expected, found = (policy.act(obs, explore=True) for policy in (eager, captured))
        for key in expected:
            np.testing.assert_allclose(found[key], expected[key], atol=1e-4)


@pytest.mark.parametrize(("name", "continuous"), policy_cases())
def test_a_replay_of_the_recording_agrees_with_eager_after_20_updates(name, continuous, replayed):
    steps, (eager, captured) = real_steps(name, continuous), twins(name, continuous, "native")
    assert_same_training(eager, captured, steps)
    assert_same_actions(eager, captured, steps)
    assert captured.executor == captured.act._decide.executor == "replay"


@pytest.mark.parametrize(("name", "continuous"), policy_cases())
@pytest.mark.variants_too
def test_native_agrees_with_eager_after_20_updates(name, continuous):
    steps, (eager, captured) = real_steps(name, continuous), twins(name, continuous, "native")
    assert_same_training(eager, captured, steps)
    assert_same_actions(eager, captured, steps)
    assert captured.executor == captured.act._decide.executor == "native"
    assert left_to_torch(captured._update._latest) == left_to_torch(captured.act._decide._latest) == []


@needs_gpu
@pytest.mark.parametrize(("name", "continuous"), policy_cases())
def test_a_cuda_graph_agrees_with_eager_after_20_updates(name, continuous):
    steps, (eager, captured) = real_steps(name, continuous), twins(name, continuous, "cuda_graph")
    assert_same_training(eager, captured, steps)
    assert_same_actions(eager, captured, steps)
    assert captured.executor == captured.act._decide.executor == "cuda_graph"


@pytest.mark.parametrize(("name", "continuous"), policy_cases())
@pytest.mark.variants_too
def test_updates_and_acting_run_on_the_meta_device(name, continuous):
    """It has no values, so `.item()` raises, as does mixing in a tensor that was left on the CPU."""
    steps, (on_cpu, _) = real_steps(name, continuous), built(name, ENVS[continuous], SETTINGS)
    policy = type(on_cpu)(on_cpu.config, on_cpu.spec, Runtime(device=torch.device("meta")))
    results = [
        *train(policy, steps, 2),
        policy.decide(policy.runtime.batch(policy.act.inputs(steps["obs"][0], explore=True))),
    ]
    state = {name: part.state_dict() for name, part in {"model": policy.model, **policy.training_state}.items()}
    assert {tensor.device.type for result in (*results, state) for tensor in leaves(result)} == {"meta"}
