import multiprocessing
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ding.data import load_demos
from ding.entry import collect_episodic_demo_data
from ding.envs.manager import EnvManager
from ding.envs.presets import CartPoleConfig, GymnasiumConfig, PendulumConfig
from ding.utils import RunError
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluate, evaluation_seeds
from tests.helpers import built, pair
from tests.toy_envs import Counter


def idle(obs):
    return {"action": np.zeros(len(obs), int)}


def start(kind="base", env_id="Counter-v0", count=2, **env_kwargs):
    config = GymnasiumConfig(env_id=env_id, env_kwargs=env_kwargs)
    return EnvManager.start(config, kind, count, evaluation_seeds(0, count))


@pytest.mark.parametrize("source", [*AutoresetMode, "base", "subprocess"])
def test_ten_three_step_episodes_are_thirty_true_transitions(source):
    if isinstance(source, AutoresetMode):
        envs = EnvManager(
            lambda: SyncVectorEnv([Counter] * 2, autoreset_mode=source), "Counter", evaluation_seeds(0, 2)
        )
    else:
        envs = start(source)
    with envs:
        collector = Collector(envs, idle)
        steps = collector.collect(15)
    assert [(episode.length, episode.env_return) for episode in collector.finished] == [(3, 3)] * 10
    assert steps["obs"][:, 1].tolist() == [[episode, t] for episode in range(5) for t in range(3)]
    assert (steps["next_obs"] - steps["obs"] == [0, 1]).all()
    assert np.array_equal(steps["first"], steps["obs"][..., 1] == 0)
    assert np.array_equal(steps["truncated"], steps["obs"][..., 1] == 2)
    policy, _ = built(settings={"policy.obs_norm": True})
    policy.observe(steps)
    assert policy.encoder.moments.count == 30


@pytest.mark.parametrize("mode", AutoresetMode)
def test_only_the_env_that_ended_is_reset(mode):
    envs = SyncVectorEnv([lambda: Counter(3), lambda: Counter(5)], autoreset_mode=mode)
    steps = Collector(EnvManager(lambda: envs, "Counter", evaluation_seeds(0, 2)), idle).collect(7)
    assert steps["next_obs"][..., 1].T.tolist() == [[1, 2, 3, 1, 2, 3, 1], [1, 2, 3, 4, 5, 1, 2]]


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("base", "observation", "NaN or infinite observation"),
        ("base", "reward", "NaN or infinite reward"),
        ("base", "raise", "(?s:.*)in step(?s:.*)the gearbox broke"),
        ("subprocess", "raise", "(?s:.*)in step(?s:.*)the gearbox broke"),
        ("subprocess", "exit", "exited with code 7"),
    ],
)
def test_a_failing_env_is_named_and_leaves_no_workers(kind, fault, message):
    with pytest.raises(RunError, match=rf"Counter-v0 \(index \d\).*{message}"), start(kind, fault=fault) as envs:
        Collector(envs, idle).collect(9)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(("kind", "env_id"), [("base", "CartPole-v1"), ("subprocess", "GlobalNoise-v0")])
def test_envs_and_episodes_share_no_stream(kind, env_id):
    with start(kind, env_id) as envs:
        steps = Collector(envs, idle).collect(40)
    starts = steps["obs"][steps["first"]]
    assert len(np.unique(starts, axis=0)) == len(starts) > 4


def test_evaluation_plays_the_same_episodes_however_many_envs_share_them():
    env, expected = gym.make("CartPole-v1"), []
    for seed in range(7):
        env.reset(seed=seed)
        expected.append(next(t for t in range(1, 99) if env.step(0)[2]))
    for count in (1, 3):
        with start(env_id="CartPole-v1", count=count) as envs:
            collector = Collector(envs, idle)
            assert evaluate(collector, 7, 99).returns == evaluate(collector, 7, 99).returns == expected


def test_an_episode_that_never_ends_is_cut_in_evaluation(caplog):
    with start(length=-1) as envs:
        assert evaluate(Collector(envs, idle), 3, max_steps=20).returns == [20, 20, 20]
    assert "env.max_eval_steps" in caplog.text


def test_presets_and_wrappers_shape_the_task():
    assert CartPoleConfig().probe().horizon == 200
    assert PendulumConfig(continuous=False).probe().action_space == gym.spaces.Discrete(11)
    wrappers = (dict(type="gymnasium.wrappers:FrameStackObservation", stack_size=3), gym.wrappers.FlattenObservation)
    assert GymnasiumConfig(env_id="tests.toy_envs:Counter-v0", wrappers=wrappers).probe().observation_space.shape == (
        6,
    )
    scaled = PendulumConfig(act_scale=True).make()
    scaled.reset()
    scaled.step(np.float32([0.5]))
    assert (scaled.action_space.high, scaled.unwrapped.last_u) == (1, 1)


def test_a_worker_that_loses_its_run_ends_quietly():
    envs = start("subprocess", count=1)._envs
    (worker,), (pipe,) = envs.processes, envs.parent_pipes
    pipe.close()
    worker.join(60)
    envs.close(terminate=True)
    assert worker.exitcode == 0


@pytest.mark.parametrize(("length", "cut"), [(-1, True), (20, False)])
def test_an_episode_that_never_ends_is_cut_in_a_recording(length, cut, caplog):
    config = pair(settings={"env.max_eval_steps": 20}, length=length, ending="terminated")
    state = built(length=length)[0].parts(training=False).state_dict()
    collect_episodic_demo_data(config, 0, 3, "demos.npz", state_dict=state)
    demos = load_demos("demos.npz")
    assert demos.episode_returns.tolist() == [20, 20, 20]
    assert (demos.truncated.sum(), demos.terminated.sum()) == ((3, 0) if cut else (0, 3))
    assert ("3 of the 3 recorded episodes of Counter-v0 did not end" in caplog.text) == cut


def test_an_env_of_an_extra_is_found_or_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium_robotics", None)
    monkeypatch.delitem(gym.registry, "AdroitHandDoor-v1", raising=False)
    assert "ding-rl[robotics]" in GymnasiumConfig(env_id="AdroitHandDoor-v1").problems()[0]
