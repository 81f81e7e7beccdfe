"""What a run reports was measured on episodes that it has neither been shown, trained on nor chosen by."""

import logging
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

from ding import entry
from tests.entry.test_imitate import BRIEF
from tests.helpers import pair, result, weights
from tests.toy_envs import Line


class Watched(Line):
    """Notes the seed of each episode that is played to its end, under what the test says is going on."""

    phase, seeds = "", defaultdict(set)

    def reset(self, *, seed=None, options=None):
        self.seed, self.time = seed, 0
        return super().reset(seed=seed)

    def step(self, action):
        self.time += 1
        if self.time == 12:
            self.seeds[Watched.phase].add(self.seed)
        return super().step(action)


class Lottery(Line):
    """One episode in five succeeds, whatever is done. Adroit and Meta-World call that `success`."""

    def reset(self, *, seed=None, options=None):
        obs, info = super().reset(seed=seed)
        self.wins = self.np_random.random() < 0.2
        return obs, info

    def step(self, action):
        return *super().step(action)[:4], {"success": float(self.wins)}


gym.register("Watched-v0", Watched, max_episode_steps=12)
gym.register("Lottery-v0", Lottery, max_episode_steps=12)


def test_recording_training_choosing_and_the_result_never_share_a_start():
    Watched.seeds.clear()
    for seed in range(3):
        Watched.phase, config = "recording", pair("dqn", "Watched-v0", {"policy.eval.evaluator.eval_freq": 1000})
        entry.record_demos("Watched-v0", lambda obs: 1, 5, seed=seed)
        Watched.phase = "choosing"
        with entry.Trainer(config, seed) as trainer:
            Watched.phase = "training"
            for _ in range(3):
                trainer.step()
            Watched.phase = "choosing"
            trainer.evaluate()
            Watched.phase = "the result"
        Watched.phase, weights = "recording", trainer.policy.eval_mode.state_dict()
        entry.collect_episodic_demo_data(config, seed, 4, f"{seed}.npz", state_dict=weights)
        Watched.phase = "the result"
        assert entry.eval(config, seed, state_dict=weights) == trainer.result["eval_value"]
    assert len(Watched.seeds) == 4
    assert sum(map(len, Watched.seeds.values())) == len(set.union(*Watched.seeds.values()))


class Spoiler(entry.Callback):
    """Makes every policy after the first go left."""

    def on_round(self, trainer, metrics):
        with torch.no_grad():
            for weight in trainer.policy.model.actor.parameters():
                weight.zero_()
            weight[0] = -5


def test_imitate_reports_the_policy_that_it_returns(caplog):
    demos = entry.record_demos(lambda: gym.make("Line-v0", continuous=True), lambda obs: [0.8], 5)
    settings = BRIEF | {"policy.warm_start.updates": 100, "env.env_kwargs.continuous": True, "env.stop_value": -1}
    with caplog.at_level(logging.INFO, "ding"):
        policy = entry.imitate(
            "Line-v0", demos, max_env_step=80, exp_name="run", settings=settings, callbacks=[Spoiler()]
        )
    last = f"run/ckpt/iteration_{result()['train_iter']}.pth.tar"
    assert torch.equal(weights(policy), weights(entry.load_policy("run")))
    assert entry.eval(load_path=last) < 5 < entry.eval(load_path="run/ckpt/ckpt_best.pth.tar") == result()["eval_value"]
    assert f"Finished with return {result()['eval_value']:.5g}" in caplog.text


def test_a_faithful_copy_of_a_demonstrator_who_seldom_succeeds_has_not_failed():
    demos = entry.record_demos("Lottery-v0", lambda obs: 2, 40)
    entry.imitate(
        "Lottery-v0", demos, max_env_step=40, exp_name="run", settings=BRIEF | {"env.n_evaluator_episode": 40}
    )
    assert 0.05 < result()["success_rate"] < 0.4
    assert result()["expert_success_rate"] == np.mean(demos.success) < 0.4
    log = Path("run/log/run.txt").read_text()
    assert "fresh episodes, and the demonstrator in" in log
    assert "failed" not in log
