"""DQfD, R2D3, SQIL and BCO, from a file or from an expert's checkpoint."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from ding.data import load_demos
from ding.entry import Trainer, serial_pipeline, serial_pipeline_bco, serial_pipeline_dqfd, serial_pipeline_sqil
from ding.utils import POLICY_REGISTRY, InputError
from tests.helpers import fast, mainly, mean_return, pair, play, result, toward, weights

pytestmark = pytest.mark.variants_too

FILE = {"policy.collect.data_path": "expert.npz"}
MIXED = {"policy.collect.dataset_share": 0.25, "policy.learn.pretrain_updates": 12}
ENTRIES = {"dqfd": serial_pipeline_dqfd, "r2d3": serial_pipeline_dqfd, "sql": serial_pipeline_sqil}
ENTRIES |= {"sqil_sac": serial_pipeline_sqil, "bc": serial_pipeline_bco}
CASES = [("dqfd", False), ("r2d3", False), ("sql", False), ("sqil_sac", True), ("bc", False), ("bc", True)]


def config(name, settings, continuous=False):
    """On a line that pays nothing, so that only the expert says where to go."""
    own = MIXED if name in ("dqfd", "r2d3") else {"policy.learn.train_epoch": 5} if name == "bc" else {}
    settings = fast(name) | {"policy.executor": "eager"} | own | settings
    main, create = pair(name.removeprefix("sqil_"), "Line-v0", settings, continuous=continuous, reward_scale=0)
    return main, create | {"policy": dict(type=name)}


@pytest.mark.parametrize(("name", "continuous"), mainly(CASES, ("dqfd", False), ("sql", False), ("bc", True)))
@pytest.mark.parametrize("side", [-1, 1])
def test_it_follows_a_file_to_either_side(name, continuous, side):
    demos = play("Line-v0", toward(side, noise=0.02), 10, continuous=continuous, reward_scale=0)
    (replace(demos, action=np.zeros((len(demos), 0))) if name == "bc" else demos).save("expert.npz")
    policy = ENTRIES[name](config(name, FILE, continuous), max_train_iter=150)
    assert side * mean_return(policy, "Line-v0", continuous=continuous) > 6


@pytest.mark.parametrize("name", mainly(["dqfd", "r2d3", "sql", "bc"], "dqfd", "bc"))
def test_an_experts_checkpoint_is_recorded_once_and_the_run_resumes_exactly(name, monkeypatch):
    monkeypatch.setattr("ding.entry.datasets._SQIL_STEPS", 96)
    expert = pair("dqn", "Line-v0", {"exp_name": "expert", "policy.executor": "eager"})
    serial_pipeline(expert, max_train_iter=3)
    settings = {"policy.collect.model_path": "expert/ckpt/iteration_3.pth.tar", "policy.learn.resume_training": True}
    settings |= {"policy.learn.expert_replay_buffer_size": 96, "policy.priority": True} if "d" in name else {}

    def trained(folder, steps, expert_cfg):
        return weights(ENTRIES[name](config(name, settings | {"exp_name": folder}), expert_cfg, max_env_step=steps))

    whole = trained("whole", 300, None)
    trained("cut", 150, expert)
    Path("expert/ckpt/iteration_3.pth.tar").unlink()
    assert torch.equal(whole, trained("cut", 300, expert))
    (recording,) = Path("cut").glob("*.npz")
    assert len(load_demos(recording)) == (1200 if name == "bc" else 96)


def test_dqfd_pretrains_on_the_expert_alone_and_then_gives_it_a_share(monkeypatch):
    play("Line-v0", toward(1), 2).save("expert.npz")
    shares, policy_class = [], POLICY_REGISTRY["dqfd"]
    update = policy_class.update

    def watched(policy, batch):
        shares.append((policy.runtime.clock.env_step > 0, batch["expert"].mean().item()))
        return update(policy, batch)

    monkeypatch.setattr(policy_class, "update", watched)
    serial_pipeline(config("dqfd", FILE | {"policy.other.replay_buffer.replay_buffer_size": 32}), max_train_iter=30)
    assert shares == [(False, 1)] * 12 + [(True, 0.25)] * 18


def test_a_bonus_waits_for_the_agents_own_steps():
    play("Line-v0", toward(1), 2).save("expert.npz")
    with Trainer(config("dqfd", FILE | {"reward_model": dict(type="e3b", target_new_data_count=1)})) as trainer:
        rounds = [trainer.step() for _ in range(6)]
    assert all(np.isfinite(list(metrics.values())).all() for metrics in rounds)
    assert result()["env_step"] == 64


@pytest.mark.parametrize(
    ("entry", "given", "message"),
    [
        (serial_pipeline_dqfd, config("dqn", {}), "needs 'dqfd' or 'r2d3'"),
        (serial_pipeline_dqfd, config("dqfd", {}), r"policy\.collect\.data_path is missing"),
        (serial_pipeline_bco, config("dqn", {}), "bco needs policy.type 'bc'"),
        (serial_pipeline_sqil, config("sql", {"reward_model.type": "gail"}), "use serial_pipeline"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(entry, given, message):
    with pytest.raises(InputError, match=message):
        entry(given)


def test_bco_infers_no_action_for_a_step_that_leads_nowhere():
    demos = play("Line-v0", toward(1), 3)
    np.savez("states.npz", obs=demos.obs, episode=demos.episode)
    settings = {"policy.collect.data_path": "states.npz", "policy.executor": "eager", "bco": {}}
    with Trainer(pair("bc", "Line-v0", settings)) as trainer:
        steps = trainer._job.feed.source.collect()
    assert sorted(steps["next_obs"].ravel()) == sorted(demos.next_obs[~demos.truncated].ravel())


def test_sqil_replays_no_step_that_leads_nowhere():
    demos = play("Line-v0", toward(1, noise=0), 3)
    np.savez("steps.npz", obs=np.linspace(-1, 1, 36)[:, None], action=demos.action, episode=demos.episode)
    settings = {"reward_model": dict(type="sqil", expert_data_path="steps.npz"), "policy.executor": "eager"}
    with Trainer(pair("dqn", "Line-v0", settings | {"policy.learn.batch_size": 256})) as trainer:
        trainer.step()
        (window,) = trainer._job.feed.replay.draws()
    assert (window["next_obs"] > window["obs"])[window["expert"]].all()
    assert window["expert"].any() and not window["terminated"].any()
