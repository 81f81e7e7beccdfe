"""Envs that break, numbers that are not finite, and signals from outside."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from ding.config.files import as_source
from ding.entry import serial_pipeline
from ding.envs.manager import EnvManager
from ding.envs.presets import GymnasiumConfig
from ding.reward_model.exploration.rnd import RND
from ding.utils import RunError
from ding.utils.run_folder import RunFolder
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluation_seeds
from tests.helpers import ROOT, leaves, mainly, pair, result

FAULTS = [("base", "raise"), ("subprocess", "raise"), ("subprocess", "exit"), ("subprocess", "hang")]


def collected(kind, fault, retries):
    kwargs = dict(fault=fault, fault_at=5, continuous=True)
    config = GymnasiumConfig(
        env_id="Fragile-v0", env_kwargs=kwargs, max_retry=retries, step_timeout=2, reset_timeout=60
    )
    with EnvManager.start(config, kind, 3, evaluation_seeds(0, 3)) as envs:
        return Collector(envs, lambda obs: {"action": np.cos(9 * obs)}).collect(10)


@pytest.mark.parametrize(("kind", "fault"), FAULTS)
def test_a_failed_env_starts_again_and_the_others_go_on_where_they_were(kind, fault):
    broken, unbroken = (collected(kind, fault, retries=1) for _ in range(2))
    (failed,) = broken["first"][4].nonzero()[0]
    others = np.arange(3) != failed
    assert np.array_equal(broken["obs"][:, others], unbroken["obs"][:, others])
    assert abs(broken["obs"][4, failed]) <= 0.1
    assert not multiprocessing.active_children()


def test_a_worker_that_hangs_is_named_and_killed():
    with pytest.raises(RunError, match=r"Fragile-v0 \(index \d\) gave no answer within its timeout of 2 s"):
        collected("subprocess", "hang", retries=0)
    assert not multiprocessing.active_children()


def test_an_env_that_keeps_failing_uses_up_its_retries(caplog):
    with pytest.raises(RunError, match="the gearbox broke"):
        serial_pipeline(pair(settings={"env.manager.max_retry": 2}, fault="raise", fault_at=20), max_env_step=10**4)
    assert 2 <= caplog.text.count("started again") <= 4


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_a_learned_reward_that_is_not_finite_is_named_and_never_saved(name, monkeypatch):
    score = RND.score
    monkeypatch.setattr(RND, "score", lambda self, steps: score(self, steps) / (self.runtime.clock.train_iter < 6))
    settings = {
        "reward_model": dict(type="rnd"),
        "policy.learn.learner.hook.save_ckpt_after_iter": 1 + 99 * (name == "sac"),
    }
    with pytest.raises(RunError, match="reward/learned is inf"):
        serial_pipeline(pair(name, "Line-v0", settings, continuous=name == "sac"), max_train_iter=50)
    assert max(RunFolder(Path("run")).checkpoints()) <= 8
    assert all(tensor.isfinite().all() for path in Path("run").rglob("*.tar") for tensor in leaves(torch.load(path)))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "number", mainly([signal.SIGINT, signal.SIGTERM, signal.SIGKILL], signal.SIGTERM, signal.SIGKILL)
)
def test_a_signal_to_the_job_saves_it_and_no_worker_outlives_even_a_kill(number):
    main, create = pair("dqn", "tests.toy_envs:Line-v0", {"policy.learn.learner.hook.save_ckpt_after_iter": 300})
    Path("job.py").write_text(as_source(main, create | {"env_manager": dict(type="subprocess")}))
    with subprocess.Popen(
        [sys.executable, "-m", "ding.entry", "-c", "job.py", "--resume"],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            wait_for(Path("run/ckpt/iteration_300.pth.tar").exists)
            workers = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
            (os.kill if number == signal.SIGKILL else os.killpg)(job.pid, number)
            errors = job.communicate(timeout=60)[1]
        finally:
            job.kill()
    assert len(workers) >= 4
    wait_for(lambda: not any(map(is_running, workers)))
    assert "Traceback" not in errors
    assert (job.returncode, "Saved the run" in errors) == ((-9, False) if number == signal.SIGKILL else (130, True))
    serial_pipeline("run/total_config.py", max_train_iter=1)
    assert result()["resumed_from"] == max(RunFolder(Path("run")).checkpoints()) >= 300
