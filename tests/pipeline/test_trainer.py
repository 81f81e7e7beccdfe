"""A run that is driven from Python."""

import json
import random
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from ding.entry import Callback, Trainer, serial_pipeline, serial_pipeline_llm
from ding.policy.value.dqn import DQNPolicy
from ding.utils import InputError, RunError
from tests.helpers import CLONERS, family_cases, leaves, pair, play, result, toward, weights
from tests.llm.tiny import config as language_config
from tests.reward_model.helpers import section

RESUME = {"policy.learn.resume_training": True}


def assert_same(one, other):
    states = (policy.parts(training=True).state_dict() for policy in (one, other))
    assert all(torch.equal(*tensors) for tensors in zip(*map(leaves, states), strict=True))


def in_pieces(config, budget, **options):
    """With all that a user may do between the calls."""
    ((name, total),) = budget.items()
    with Trainer(config, seed=3, **options) as trainer:
        trainer.step()
        trainer.evaluate()
        torch.rand(3), np.random.random(), random.random()
        trainer.run(**{name: total // 2})
        trainer.save()
        with torch.no_grad():
            trainer.step()
        return trainer.run(**budget)


@pytest.mark.parametrize(("name", "continuous"), family_cases())
def test_a_run_in_pieces_has_the_weights_of_the_entry_function(name, continuous):
    play("Line-v0", toward(1), 5, continuous=continuous).save("expert.npz")
    settings = {"policy.collect.data_path": "expert.npz"} if name in CLONERS else {"reward_model": section("gail")}
    config = pair(name, "Line-v0", settings | {"policy.obs_norm": True}, continuous=continuous)
    budget = {"max_train_iter": 18} if name in CLONERS else {"max_env_step": 180}
    assert_same(in_pieces(config, budget), serial_pipeline(config, seed=3, **budget))


def test_so_has_one_that_is_cut_across_the_switch_of_executors():
    config = pair("dqn", "Line-v0", {"policy.learn.update_per_collect": 40})
    assert_same(in_pieces(config, {"max_train_iter": 240}), serial_pipeline(config, seed=3, max_train_iter=240))
    assert result()["executor"] == "native"


class Dropping(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(2, 16), nn.Dropout(0.5), nn.Linear(16, 2))

    def forward(self, obs):
        return {"logit": self.layers(obs)}


def test_so_has_one_whose_env_and_model_draw_from_the_global_generators():
    config = pair("dqn", "GlobalNoise-v0")
    whole = serial_pipeline(config, seed=3, model=Dropping(), max_env_step=192)
    assert_same(in_pieces(config, {"max_env_step": 192}, model=Dropping()), whole)


def test_so_has_a_language_model():
    assert_same(
        in_pieces(language_config(), {"max_train_iter": 4}), serial_pipeline_llm(language_config(), 3, None, None, 4)
    )


def test_an_evaluation_at_the_end_of_a_call_does_not_end_the_run_early():
    """Every evaluation after an update reaches `stop_value`, and the first scheduled one is after 12."""
    config = pair(settings={"env.stop_value": 3, "policy.eval.evaluator.eval_freq": 12})
    with Trainer(config) as trainer:
        trainer.run(max_train_iter=3)
        assert trainer.result["stop"]
        trainer.run()
    assert trainer.train_iter == 12


def test_between_calls_the_process_is_the_users():
    torch.set_num_threads(2)
    torch.set_default_dtype(torch.float64)
    try:
        with Trainer(pair()) as trainer:
            draws = {(trainer.step(), np.random.random())[1] for _ in range(3)}
            assert (len(draws), torch.get_num_threads(), torch.get_default_dtype()) == (3, 2, torch.float64)
            assert trainer.policy.compute_single_action([0, 1])[0] in (0, 1)
    finally:
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
    assert torch.equal(weights(trainer.policy), weights(serial_pipeline(pair(), max_env_step=96)))


def test_a_step_returns_the_rounds_means_and_a_period_logs_the_mean_of_all_its_updates(monkeypatch):
    losses, learn = iter([100.0, 100.0, 1.0]), DQNPolicy.learn
    monkeypatch.setattr(DQNPolicy, "learn", lambda *a: learn(*a) | {"total_loss": torch.full((3,), next(losses))})
    with Trainer(pair(settings={"policy.learn.learner.hook.log_show_after_iter": 9}, reward=0.5)) as trainer:
        first, _, last = (trainer.step() for _ in range(3))
    assert all(type(value) is float for value in first.values())
    expected = {"env_step": 32, "train_iter": 3, "learner/total_loss": 100, "reward/env": 0.5}
    assert first.items() >= (expected | {"collector/reward_mean": 1.5, "collector/episode_count": 10}).items()
    assert last["learner/total_loss"] == 1
    assert " total_loss_avg=67 " in Path("run/log/learner/learner_logger.txt").read_text()


def test_a_total_that_is_given_replaces_the_configs_and_a_result_stands_only_where_the_run_does():
    trainer = Trainer(pair(settings={"max_env_step": 64}))
    assert trainer.run() is trainer.policy
    assert (trainer.env_step, trainer.result, trainer.reward_model) == (64, result(), None)
    trainer.run(max_env_step=128)
    trainer.step()
    assert (trainer.env_step, trainer.result, Path("run/result.json").exists()) == (160, None, False)
    trainer.close()
    assert (result()["env_step"], Path("run/ckpt/iteration_15.pth.tar").exists()) == (160, True)
    with pytest.raises(RunError, match="closed"):
        trainer.step()


@pytest.mark.parametrize(("name", "continuous"), family_cases())
def test_a_learning_rate_of_zero_freezes_any_policy_also_after_a_resume(name, continuous):
    play("Line-v0", toward(1), 5, continuous=continuous).save("expert.npz")
    own = {name: {"policy.collect.data_path": "expert.npz"} for name in CLONERS}
    own["sac"] = {"policy.learn.lr_decay_updates": 100}
    config = pair(name, "Line-v0", own.get(name, {}) | RESUME, continuous=continuous)
    with Trainer(config) as trainer:
        start = weights(trainer.policy)
        trainer.step()
        trainer.set_learning_rate(0)
        frozen = weights(trainer.policy)
        trainer.step()
    with Trainer(config) as trainer:
        trainer.step()
        assert set(trainer.learning_rates.values()) == {0}
    assert torch.equal(weights(trainer.policy), frozen)
    assert not torch.equal(start, frozen)


def test_one_optimisers_rate_can_be_changed_and_a_changed_config_wins_on_a_resume():
    with Trainer(pair("td3", settings=RESUME, continuous=True)) as trainer:
        trainer.set_learning_rate(0.5, "optimizer_actor")
        assert trainer.learning_rates == {"optimizer_actor": 0.5, "optimizer_critic": 1e-3}
        with pytest.raises(InputError, match=r"no optimizer 'actor'.*optimizer_actor, optimizer_critic"):
            trainer.set_learning_rate(0.1, "actor")
    with Trainer(pair("td3", settings=RESUME | {"policy.learn.learning_rate_actor": 0.2}, continuous=True)) as trainer:
        assert trainer.learning_rates["optimizer_actor"] == 0.2


def test_an_error_of_the_users_own_saves_the_run_and_one_inside_a_round_ends_the_trainer():
    with pytest.raises(ZeroDivisionError), Trainer(pair(settings=RESUME)) as trainer:
        trainer.step()["env_step"] / 0
    assert (Path("run/ckpt/iteration_3.pth.tar").exists(), Path("run/result.json").exists()) == (True, False)
    with Trainer(pair(settings={"exp_name": "broken"}, fault="raise", fault_at=20)) as trainer:
        with pytest.raises(RunError, match="gearbox"):
            trainer.run()
        with pytest.raises(RunError, match="middle of a round"):
            trainer.step()


def test_runs_in_two_threads_take_turns_and_each_is_as_if_alone():
    order, started = [], threading.Barrier(2)

    class Note(Callback):
        def on_round(self, trainer, metrics):
            order.append(trainer.folder.name)

    def train(seed, name, wait=lambda: None):
        with Trainer(pair("dqn", "GlobalNoise-v0", {"exp_name": name}), seed, callbacks=[Note()]) as trainer:
            wait()
            found[name] = weights(trainer.run(max_train_iter=60))

    found = {}
    threads = [threading.Thread(target=train, args=(seed, f"thread{seed}", started.wait)) for seed in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(one != other for one, other in zip(order, order[1:], strict=False)) > 2  # noqa: RUF007
    for seed in (0, 1):
        train(seed, f"alone{seed}")
        assert torch.equal(found[f"thread{seed}"], found[f"alone{seed}"])
        assert f"thread{1 - seed}" not in Path(f"thread{seed}/log/run.txt").read_text()
        assert json.loads(Path(f"thread{seed}/history.json").read_text())["seed"] == seed
