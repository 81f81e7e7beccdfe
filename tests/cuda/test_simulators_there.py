"""A torch simulator on a GPU, or on a pretend one: how often a round waits for it, and what comes back to the host."""

from contextlib import nullcontext
from functools import partial

import pytest

from ding.entry import Trainer, record_demos
from dizoo.toy.rovers import Rovers, pirouette
from tests.cuda.real import IS_REAL, any_gpu, pretend_only, waits
from tests.envs.test_simulators import config

STYLE = [dict(type="env"), dict(type="gail", expert_data_path="style.npz", state_only=True, update_per_collect=2)]


def reads_in_a_round(name, envs, settings):
    """The number of values in each read from the device. Of a real one, we only learn where the host waited."""
    settings = settings | {"policy.cuda": True, "policy.executor": "cuda_graph", "policy.obs_norm": True}
    settings |= {"policy.collect.n_sample": 4 * envs, "policy.learn.batch_size": 2 * envs, "env.max_eval_steps": 3}
    with any_gpu() as gpu, Trainer(config(partial(Rovers, device="cuda"), name, settings, envs)) as trainer:
        trainer.run(max_env_step=8 * envs)
        trainer.step()
        gpu.reads, updates = [], trainer.train_iter
        with trainer._call("step"), waits() if IS_REAL else nullcontext(gpu.reads) as reads:
            trainer._round(with_metrics=False)
        assert trainer.train_iter > updates
        return [f"{read.filename}:{read.lineno}" if IS_REAL else read for read in reads]


@pytest.mark.parametrize("envs", [16, pytest.param(256, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize(
    ("name", "settings"),
    [("ppo", {"policy.learn.desired_kl": 0.01}), ("sac", {"policy.nstep": 2}), ("ppo", {"reward_model": STYLE})],
)
def test_a_round_waits_once_and_reads_only_its_summary(name, settings, envs, monkeypatch):
    monkeypatch.setattr("ding.reward_model.diagnostics.ROWS", 24)
    record_demos(Rovers, partial(pirouette, way=1), 2, "style.npz")
    reads = reads_in_a_round(name, envs, settings)
    assert len(reads) == 1 if IS_REAL else reads == [18]


@pretend_only
def test_the_count_shows_a_round_that_does_copy():
    assert max(reads_in_a_round("sac", 16, {"policy.priority": True})) == 4 * 16 * 6
