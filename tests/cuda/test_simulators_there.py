"""A torch simulator on a pretend GPU: how often a round waits for it, and what comes back to the host."""

from functools import partial

import pytest
import torch

from ding.entry import Trainer, record_demos
from dizoo.toy.rovers import Rovers, pirouette
from tests.cuda.stand_in import stand_in_gpu
from tests.envs.test_simulators import config

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU")
STYLE = [dict(type="env"), dict(type="gail", expert_data_path="style.npz", state_only=True, update_per_collect=2)]


def reads_in_a_round(name, envs, settings):
    """The number of values in each read from the device."""
    settings = settings | {"policy.cuda": True, "policy.executor": "cuda_graph", "policy.obs_norm": True}
    settings |= {"policy.collect.n_sample": 4 * envs, "policy.learn.batch_size": 2 * envs, "env.max_eval_steps": 3}
    with stand_in_gpu() as gpu, Trainer(config(partial(Rovers, device="cuda"), name, settings, envs)) as trainer:
        trainer.run(max_env_step=8 * envs)
        trainer.step()
        gpu.reads.clear()
        updates = trainer.train_iter
        with trainer._call("step"):
            trainer._round(with_metrics=False)
        assert trainer.train_iter > updates
        return list(gpu.reads)


@pytest.mark.parametrize("envs", [16, pytest.param(256, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize(
    ("name", "settings"),
    [("ppo", {"policy.learn.desired_kl": 0.01}), ("sac", {"policy.nstep": 2}), ("ppo", {"reward_model": STYLE})],
)
def test_a_round_waits_once_and_reads_only_its_summary(name, settings, envs, monkeypatch):
    monkeypatch.setattr("ding.reward_model.diagnostics.ROWS", 24)
    record_demos(Rovers, partial(pirouette, way=1), 2, "style.npz")
    assert reads_in_a_round(name, envs, settings) == [18]


def test_the_count_shows_a_round_that_does_copy():
    assert max(reads_in_a_round("sac", 16, {"policy.priority": True})) == 4 * 16 * 6
