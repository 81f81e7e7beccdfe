"""On one embedded Ray, which keeps to the loopback interface."""

import signal
import socket
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from ding.builder.experiment import bind_experiment
from ding.builder.job import build_job
from ding.cli.main import main
from ding.config.files import as_source
from ding.data.replay.ring import RingReplay
from ding.distributed.cluster import ray_session
from ding.entry import serial_pipeline
from ding.utils import InputError, RunError
from ding.worker.collector import stack
from tests.helpers import fast, mean_return, pair, result, weights
from tests.reward_model.helpers import record_expert, section


def on_ray(name, env_id, settings=None, **env_kwargs):
    settings = {"policy.collect.collector.workers": 2, "env.collector_env_num": 4, **(settings or {})}
    main, create = pair(name, env_id, settings, **env_kwargs)
    return main, create | {"collector": dict(type="ray")}


def test_an_unreachable_cluster_or_a_missing_extra_is_refused(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"Ray cluster at {address} cannot be reached"):
            serial_pipeline(on_ray("dqn", "Line-v0", {"policy.collect.collector.address": address}))
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"ding-rl\[ray\]"):
        serial_pipeline(on_ray("dqn", "Line-v0"))
    assert not Path("run").exists()


class TestEmbedded:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def cluster():
        pytest.importorskip("ray")  # as an application may have done
        with ray_session(None) as ray:
            assert ray.util.get_node_ip_address() == "127.0.0.1"
            assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL  # so a run may hold it back, and save
            yield

    @pytest.mark.exhaustive
    def test_collectors_train_a_policy_with_memory(self):
        policy = serial_pipeline(
            on_ray("r2d2", "Recall-v0", fast("r2d2") | {"policy.learn.target_update_theta": 0.1}), max_train_iter=240
        )
        assert mean_return(policy, "Recall-v0", 20) == 1

    @pytest.mark.exhaustive
    def test_they_work_with_a_reward_model_and_resume_exactly(self):
        record_expert()
        main, create = on_ray("ppo", "Line-v0", {"reward_model": section("pwil"), "policy.learn.resume_training": True})
        unbroken = serial_pipeline((main | {"exp_name": "unbroken"}, create), max_env_step=160)
        serial_pipeline((main, create), max_env_step=64)
        assert torch.equal(weights(serial_pipeline((main, create), max_env_step=160)), weights(unbroken))
        assert result()["resumed_from"] == 8

    def test_a_dead_collector_is_replaced_and_its_episodes_are_truncated(self, monkeypatch, caplog):
        replays, add = [], RingReplay.add
        monkeypatch.setattr(RingReplay, "add", lambda self, steps: replays.append(self) or add(self, steps))
        kwargs = dict(fault="exit", fault_at=18, mark=str(Path("struck").absolute()))
        serial_pipeline(on_ray("dqn", "Fragile-v0", {"env.max_eval_steps": 3}, **kwargs), max_env_step=128)
        assert caplog.text.count("another takes its place") == 1
        stored = replays[0].state_dict()["columns"]
        assert np.array_equal(stored["truncated"][:-1], stored["first"][1:])
        assert (
            sorted(column.nonzero()[0].tolist() for column in stored["truncated"].T)
            == [[11, 15, 27]] * 2 + [[11, 23]] * 2
        )
        assert len(np.unique(stored["obs"][stored["first"]])) == stored["first"].sum()

    @pytest.mark.exhaustive
    def test_an_env_that_raises_is_named(self):
        with pytest.raises(RunError, match=r"(?s)Ray collector 0: The env Counter-v0.*the gearbox broke"):
            serial_pipeline(on_ray("dqn", "Counter-v0", fault="raise"))

    @pytest.mark.exhaustive
    @pytest.mark.parametrize("dynamic_seed", [True, False])
    def test_the_seeds_for_filming_are_those_that_the_collectors_use(self, dynamic_seed):
        experiment = bind_experiment(on_ray("dqn", "Line-v0", {"env.collector_env_num": 3}))
        with ExitStack() as resources:
            job = build_job(replace(experiment, dynamic_seed=dynamic_seed), 5, resources)
            steps = stack([job.feed.source.collect() for _ in range(3)])
        for env in range(3):
            starts = steps["obs"][:, :, env][steps["first"][:, :, env]]
            again = [gym.make("Line-v0").reset(seed=job.feed.seeds(env, number))[0] for number in range(3)]
            assert np.array_equal(starts, again)

    @pytest.mark.exhaustive
    def test_each_env_gets_its_own_config_whichever_collector_has_it(self):
        def make(config):
            env = gym.make("tests.toy_envs:Line-v0")
            return gym.wrappers.TransformReward(env, lambda _: config.pays)

        main, create = on_ray("dqn", "Line-v0")
        setting = [make, [{"pays": number} for number in range(4)], [{"pays": 0}]]
        with ExitStack() as resources:
            job = build_job(bind_experiment((main | {"env": {}}, create), setting), 0, resources)
            assert job.feed.source.collect()["env_reward"][0].tolist() == [0, 1, 2, 3]

    def test_a_grid_runs_as_tasks(self):
        Path("c.py").write_text(as_source(*pair("dqn", "tests.toy_envs:Line-v0", {"max_env_step": 64})))
        done = CliRunner().invoke(main, ["-c", "c.py", "-s", "0", "-s", "1", "--ray"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        saved = torch.load("run/seed1/ckpt/iteration_6.pth.tar")["model"]
        torch.testing.assert_close(saved, serial_pipeline("c.py", 1).model.state_dict(), atol=0, rtol=0)
