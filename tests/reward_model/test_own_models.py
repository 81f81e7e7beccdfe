"""What a user's subclass of RewardModel or ImitationModel is given, with no code of its own for it."""

import logging
import threading
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from ding.entry import Trainer, serial_pipeline
from ding.reward_model import BaseRewardModel, ImitationModel, RewardConfig, RewardModel, load_reward, setting
from ding.utils import REWARD_MODEL_REGISTRY, InputError, RunError
from tests.helpers import fast, mean_return, pair, weights
from tests.reward_model.helpers import record_expert


class Nearest(ImitationModel):
    def fit(self, demos):
        self.points = self.features(self.expert)

    def reward(self, steps):
        return (-(self.features(steps)[:, None] - self.points).square().mean(-1).amin(-1)).exp()


@dataclass(frozen=True, kw_only=True)
class PredictorConfig(RewardConfig):
    rate: float = setting("rate", 0.01, "Adam's learning rate.")


class Predictor(RewardModel):
    """A module, torch's own optimiser, a count and an array, none of which it saves by hand."""

    Config = PredictorConfig

    def __init__(self, config, context):
        super().__init__(config, context)
        self.net = nn.Sequential(nn.Linear(self.spec.observation_space.shape[0], 8), nn.Dropout(0.2), nn.Linear(8, 1))
        self.optimizer = torch.optim.Adam(self.net.parameters(), config.rate)
        self.seen, self.largest = 0, np.zeros(1)

    def observe(self, steps):
        self.seen += len(steps["obs"])
        self.largest = np.maximum(self.largest, steps["obs"].max().item())

    def train(self, replay):
        steps = replay.sample(16)
        loss = (self.net(steps["obs"])[:, 0] - steps["env_reward"]).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"loss": loss}

    def score(self, steps):
        return self.net(steps["obs"])[:, 0] + 100 / (1 + self.seen) + float(self.largest[0])


@pytest.fixture
def register(monkeypatch):
    return lambda model: monkeypatch.setitem(REWARD_MODEL_REGISTRY, "own", model)


def config(policy="dqn", env="Line-v0", extra=None, **section):
    return pair(policy, env, {"reward_model": {"type": "own", **section}, **(extra or {})})


@pytest.mark.parametrize(("side", "seed"), [(1, 0), (-1, 1)])
def test_a_nearest_neighbour_reward_teaches_whichever_side_was_shown(register, side, seed):
    register(Nearest)
    record_expert(side)
    settings = fast("dqn") | {"policy.learn.update_per_collect": 16, "policy.other.eps.decay": 500}
    with Trainer(config(extra=settings, expert_data_path="expert.npz"), seed) as trainer:
        policy, metrics = trainer.run(max_train_iter=400), trainer.evaluate()
        assert trainer._job.reward_model._score.executor == "native"
    assert side * mean_return(policy, "Line-v0") > 0.5 * abs(record_expert(side).episode_returns.mean())
    assert metrics["own/expert_over_random"] > 0.7


def test_demonstrations_of_another_env_are_refused(register):
    register(Nearest)
    record_expert()
    with pytest.raises(InputError, match=r"expert\.npz does not fit the env CartPole-v1"):
        Trainer(config(env="CartPole-v1", expert_data_path="expert.npz"))


def test_steps_come_with_episode_ids_and_both_flags(register):
    observed, scored = [], []

    class Watcher(RewardModel):
        def observe(self, steps):
            observed.append(steps)

        def score(self, steps):
            scored.append(steps)
            return steps["env_reward"]

    register(Watcher)
    serial_pipeline(config(env="CartPole-v1", extra={"env.env_kwargs": {"max_episode_steps": 15}}), max_env_step=320)
    steps = {name: torch.cat([part[name] for part in observed]) for name in observed[0]}
    assert len(steps["obs"]) == 320
    assert steps["terminated"].any()
    assert steps["truncated"].any()
    for episode in range(steps["episode"].max() - 1):
        own = {name: column[steps["episode"] == episode] for name, column in steps.items()}
        assert torch.equal(own["obs"][1:], own["next_obs"][:-1])
        assert not (own["terminated"] | own["truncated"])[:-1].any()
    episode_of = {tuple(obs.tolist()): int(number) for obs, number in zip(steps["obs"], steps["episode"], strict=True)}
    drawn = next(part for part in reversed(scored) if "edge" in part)
    assert [episode_of[tuple(obs.tolist())] for obs in drawn["obs"]] == drawn["episode"].tolist()


def test_it_resumes_exactly_and_loads_again(register):
    register(Predictor)
    with Trainer(config(extra={"exp_name": "whole"})) as whole:
        whole.run(max_env_step=320)
    serial_pipeline(config(), max_env_step=128)
    resumed = serial_pipeline(config(extra={"policy.learn.resume_training": True}), max_env_step=320)
    assert torch.equal(weights(resumed), weights(whole.policy))

    obs = torch.rand(5, *whole.policy.spec.observation_space.shape)
    whole.reward_model.net.eval()
    expected = whole.reward_model.score({"obs": obs}).detach()
    np.testing.assert_allclose(load_reward("run")(obs.numpy(), np.zeros(5, int), obs.numpy()), expected, rtol=1e-6)


def test_a_fitted_reward_loads_without_its_demonstrations_under_any_default_dtype(register, tmp_path):
    register(Nearest)
    demos = record_expert()
    serial_pipeline(config(expert_data_path="expert.npz"), max_env_step=64)
    (tmp_path / "expert.npz").unlink()
    torch.set_default_dtype(torch.float64)
    try:
        reward = load_reward("run")
        np.testing.assert_allclose(reward(demos.obs, demos.action, demos.next_obs), 1, atol=1e-5)
        assert reward(-demos.obs, 2 - demos.action, -demos.next_obs).mean() < 0.5
    finally:
        torch.set_default_dtype(torch.float32)


def test_it_mixes_with_other_models(register):
    register(Nearest)
    record_expert()
    models = [dict(type="own", expert_data_path="expert.npz", weight=2), dict(type="env", weight=0.5)]
    serial_pipeline(pair("ppo", "Line-v0", {"reward_model": models}), max_env_step=64)
    demos = record_expert()
    rewards = load_reward("run")(demos.obs, demos.action, demos.next_obs, env_reward=4.0)
    np.testing.assert_allclose(rewards, 2 * 1 + 0.5 * 4, atol=1e-4)


def test_a_reward_that_anneals_a_python_float_pays_what_it_would_eagerly(register, caplog):
    class Annealed(RewardModel):
        scale = 1.0

        def observe(self, steps):
            self.scale *= 0.9

        def score(self, steps):
            return self.scale * torch.ones_like(steps["env_reward"])

    register(Annealed)
    with caplog.at_level(logging.INFO, "ding"), Trainer(config(extra={"policy.learn.update_per_collect": 10})) as run:
        paid = [run.step()["reward/learned"] for _ in range(30)]
    np.testing.assert_allclose(paid, 0.9 ** np.arange(1, 31), rtol=1e-5)
    assert "keeps changing" in caplog.text


@pytest.mark.parametrize(
    ("members", "error", "message"),
    [
        (dict(score=lambda self, steps: torch.zeros(3, 2)), RunError, "one number for each of its"),
        (dict(score=lambda self, steps: steps["env_reward"] / 0), RunError, "Own gave a NaN"),
        (dict(train=lambda self, replay: setattr(self, "lock", threading.Lock())), InputError, "Own.lock holds a"),
        (dict(train=lambda self, replay: replay.sample(1, ["state"])), InputError, "no column 'state'"),
    ],
)
def test_a_mistake_is_named(register, members, error, message):
    register(type("Own", (RewardModel,), {"score": lambda self, steps: steps["env_reward"], **members}))
    with pytest.raises(error, match=message):
        serial_pipeline(config(), max_env_step=64)


def test_a_di_engine_model_with_a_state_dict_loads_again(register):
    class Counting(BaseRewardModel):
        def __init__(self, cfg, device, tb_logger):
            self.count = 0

        def collect_data(self, data):
            self.count += len(data)

        def estimate(self, data):
            return [{**step, "reward": step["reward"] * 0 + self.count} for step in data]

        def state_dict(self):
            return {"count": self.count}

        def load_state_dict(self, state):
            self.count = state["count"]

        train = clear_data = lambda self: None

    register(Counting)
    serial_pipeline(config(), max_env_step=96)
    env = load_reward("run").wrap(gym.make("Line-v0"))
    env.reset(seed=0)
    assert env.step(0)[1] == 96


def test_a_saved_reward_loads_on_an_env_with_32_bit_discrete_spaces():
    def narrow(env):
        return gym.wrappers.TransformAction(env, int, gym.spaces.Discrete(3, dtype=np.int32))

    settings = {"env.wrappers": [narrow], "reward_model": dict(type="rnd")}
    serial_pipeline(pair("dqn", "Line-v0", settings), max_env_step=64)
    env = load_reward("run").wrap(narrow(gym.make("Line-v0")))
    env.reset(seed=0)
    assert np.isfinite(env.step(1)[1])


def test_an_attribute_that_is_a_secret_is_not_saved(register):
    class Remote(Predictor):
        def __init__(self, config, context):
            super().__init__(config, context)
            self.api_key, self.address = "sk-made-up-0123", "judge-on-loopback"

    register(Remote)
    serial_pipeline(config(), max_env_step=32)
    stored = b"".join(path.read_bytes() for path in Path("run").rglob("*.pth.tar"))
    assert b"judge-on-loopback" in stored
    assert b"sk-made-up-0123" not in stored
