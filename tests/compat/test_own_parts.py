"""Users' own envs, networks and reward models."""

import re
import sys
import types
from fractions import Fraction
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from easydict import EasyDict
from torch import nn

from ding.compat.env import UserEnv
from ding.entry import eval, serial_pipeline, serial_pipeline_bc
from ding.envs import BaseEnv, BaseEnvTimestep, DingEnvWrapper
from ding.reward_model import BaseRewardModel, create_reward_model
from ding.utils import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY, InputError, RunError
from dizoo.classic_control.cartpole.envs import CartPoleEnv
from tests.compat.models import Plain, model_for
from tests.helpers import (
    ROOT,
    eager_unless,
    fast,
    mainly,
    mean_return,
    pair,
    play,
    policy_cases,
    result,
    toward,
    weights,
)

MODEL_CASES = [case for case in policy_cases(reinforcing=True) if case[0] not in ("rnn_sac", "ngu", "sequence_rl")]


@pytest.fixture(autouse=True)
def registries_are_put_back():
    before = [(registry, dict(registry)) for registry in (ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY)]
    yield
    for registry, content in before:
        registry.clear()
        registry.update(content)


@pytest.mark.parametrize("manager", mainly(["base", "subprocess"], "subprocess"))
def test_the_examples_of_the_docs_train_together(manager, monkeypatch):
    source = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S))
    monkeypatch.setitem(sys.modules, "examples", module := types.ModuleType("examples"))
    exec(source.replace('type="base"', f'type="{manager}"'), vars(module))
    assert result("runs/walk")["eval_value"] == 4
    assert result("runs/bandit")["eval_value"] == 5
    assert result("runs/nearest")["eval_value"] == 4
    assert 60 <= result("runs/stopped")["train_iter"] <= 200
    assert Path("runs/walk/reward_model/ckpt/ckpt_last.pth.tar").exists()


@pytest.mark.parametrize(
    ("name", "continuous"), mainly(MODEL_CASES, ("dqn", False), ("sac", True), ("ppo", True), ("td3", True))
)
def test_a_users_model_is_trained_in_place_and_learns(name, continuous):
    model = model_for(name, 2, 2, continuous)
    config = pair(name, "Match-v0", fast(name) | eager_unless(name == "dqn"), continuous=continuous)
    policy = serial_pipeline(config, model=model, max_train_iter=250)
    least = 0.7 if name in ("iql", "td3_bc") else 0.85  # these stay near their earlier actions. Chance is 0.5.
    assert mean_return(policy, "Match-v0", 40, continuous=continuous) > least
    torch.testing.assert_close(policy.eval_mode.state_dict()["model"], dict(model.state_dict()), atol=0, rtol=0)
    again = eval(config, model=model_for(name, 2, 2, continuous), load_path="run/ckpt/ckpt_best.pth.tar")
    assert again >= result()["eval_value"] - 1e-6  # executors agree to rounding


def test_a_users_recurrent_model_remembers():
    policy = serial_pipeline(
        pair("r2d2", "Recall-v0", fast("r2d2")), model=model_for("r2d2", 2, 2, False), max_train_iter=200
    )
    assert mean_return(policy, "Recall-v0", 20) == 1


@pytest.mark.parametrize("continuous", mainly([False, True], True))
def test_a_users_model_clones(continuous):
    play("Line-v0", toward(-1), 10, continuous=continuous).save("expert.npz")
    config = pair("bc", "Line-v0", {"policy.learn.learning_rate": 0.01}, continuous=continuous)
    policy, _ = serial_pipeline_bc(config, 0, "expert.npz", model_for("bc", 1, 1 if continuous else 3, continuous), 100)
    assert mean_return(policy, "Line-v0", continuous=continuous) < -7


@pytest.mark.parametrize(
    ("extra", "executor"), [(None, "native"), (nn.Dropout(0.1), "eager"), (nn.BatchNorm1d(32), "native")]
)
def test_a_users_model_is_captured_where_it_can_be_traced(extra, executor):
    config = pair("dqn", "Match-v0", {"policy.executor": "auto", **fast("dqn")})
    policy = serial_pipeline(config, model=Plain(2, 2, extra=extra), max_train_iter=150)
    assert result()["executor"] == executor
    assert mean_return(policy, "Match-v0", 20) == 1


def test_a_model_that_breaks_its_contract_is_refused_before_the_run():
    with pytest.raises(InputError, match="model does not keep the contract of 'dqn'"):
        serial_pipeline(pair(), model=Plain(2, 5))
    assert not Path("run").exists()


class Scripted(BaseEnv):
    """Has no spaces until it is reset, and calls its second step abnormal."""

    def __init__(self, cfg):
        self.cfg, self.seen = cfg, []

    def seed(self, seed):
        pass

    def reset(self):
        self.observation_space, self.action_space, self.time = (
            gym.spaces.Box(0, 9, (1,)),
            gym.spaces.Box(0, 10, (1,)),
            0,
        )
        return np.zeros(1)

    def step(self, action):
        self.time += 1
        self.seen.append(action)
        if self.time == 2:
            return BaseEnvTimestep(None, None, False, {"abnormal": True})
        info = {"eval_episode_return": self.cfg.get("score", 50), "episode_info": {"keys": 3}} if self.time == 4 else {}
        return BaseEnvTimestep(np.full(1, self.time), np.ones(1, np.float32), self.time == 4, info)


@pytest.mark.parametrize(("judging", "rewards"), [(False, [1, 1, 1]), (True, [1, 1, 48])])
def test_abnormal_steps_are_dropped_and_evaluation_takes_the_envs_own_return(judging, rewards):
    env = UserEnv(Scripted({}), judging)
    env.reset(seed=0)
    steps = [env.step(np.ones(1)) for _ in range(3)]
    assert [(obs.item(), reward, ended) for obs, reward, ended, *_ in steps] == [
        *zip([1, 3, 4], rewards, [False, False, True], strict=True)
    ]


def test_env_setting_makes_one_env_from_each_config_and_logs_episode_info():
    main, create = pair("sac", settings={"env.n_evaluator_episode": 3})
    setting = [Scripted, [{}] * 3, [{"score": score} for score in (1, 2, 6)]]
    serial_pipeline((main, {"policy": create["policy"]}), env_setting=setting, max_env_step=1)
    assert (result()["env_step"], result()["eval_value_raw"]) == (33, [1, 2, 6])
    assert "keys=3" in Path("run/log/collector/collector_logger.txt").read_text()
    with pytest.raises(InputError, match="env_setting must be"):
        serial_pipeline((main, create), env_setting=[Scripted, []])


def test_an_env_that_scales_its_own_actions_is_given_them_in_unit_range():
    made = []
    ENV_REGISTRY.register("scripted")(type("Kept", (Scripted,), {"seed": lambda self, seed: made.append(self)}))
    main, create = pair("td3", settings={"env.act_scale": True, "policy.random_collect_size": 999})
    serial_pipeline((main, {**create, "env": {"type": "scripted"}}), max_env_step=200)
    seen = np.concatenate([action for env in made for action in env.seen])
    assert -1 <= seen.min() < -0.9 < 0.9 < seen.max() <= 1


def test_the_wrappers_train_as_the_gymnasium_env_does():
    config = pair("dqn", "CartPole-v1", max_episode_steps=200)
    expected = weights(serial_pipeline(config, max_train_iter=9))
    for maker in (CartPoleEnv, lambda cfg: DingEnvWrapper(gym.make("CartPole-v1"))):
        assert torch.equal(
            expected, weights(serial_pipeline(config, env_setting=[maker, [{}] * 2, [{}] * 2], max_train_iter=9))
        )


def test_the_wrapper_speaks_di_engines_protocol():
    env = DingEnvWrapper(cfg=EasyDict(env_id="Pendulum-v1", act_scale=True)).clone("evaluator")
    env.seed(3, dynamic_seed=False)
    assert np.array_equal(env.reset(), env.reset())
    steps = [env.step(env.random_action()) for _ in range(200)]
    assert (env.action_space.high.item(), steps[0].reward.shape, steps[-2].done, steps[-1].done) == (
        1,
        (1,),
        False,
        True,
    )
    assert steps[-1].info["eval_episode_return"] == pytest.approx(sum(step.reward.item() for step in steps), rel=1e-4)


class Recorder(BaseRewardModel):
    """Pays the step's number within its episode."""

    calls = None

    def __init__(self, cfg, device, tb_logger):
        self.cfg, Recorder.calls = cfg, []

    def collect_data(self, data):
        self.calls.append(len(data))

    def train(self):
        self.calls.append("train")

    def clear_data(self):
        self.calls.append("clear")

    def estimate(self, data):
        data = self.reward_deepcopy(data)[self.cfg.get("skip", 0) :]
        for step in data:
            step["reward"][:] = step["obs"][1]
        return data


def test_a_users_reward_model_is_called_in_di_engines_order_and_before_n_step_sums(monkeypatch):
    REWARD_MODEL_REGISTRY.register("recorder")(Recorder)
    seen, prepare = [], POLICY_REGISTRY["dqn"].prepare
    monkeypatch.setattr(POLICY_REGISTRY["dqn"], "prepare", lambda self, w: seen.append(w) or prepare(self, w))
    section = dict(type="recorder", target_new_data_count=64, clear_buffer_per_iters=2)
    serial_pipeline(pair(settings={"reward_model": section, "policy.nstep": 3}, reward=7.0), max_env_step=128)
    assert Recorder.calls == [32, 32, "train", 32, 32, "train", "clear"]
    assert torch.equal(seen[-1]["reward"], seen[-1]["obs"][..., 1])
    assert seen[-1]["env_reward"].unique().tolist() == [7]
    with pytest.raises(RunError, match=r"Recorder\.estimate must return a list as long"):
        serial_pipeline(pair(settings={"reward_model": dict(type="recorder", skip=1)}), max_env_step=32)


@pytest.mark.parametrize("kind", ["gail", "pwil", "red", "pdeil", "rnd", "icm"])
def test_our_reward_models_work_in_a_loop_of_the_users_own(kind):
    def steps(side):
        demos = play("Line-v0", toward(side), 8)
        rows = zip(demos.obs, demos.action, demos.next_obs, demos.truncated, strict=True)
        keys = ("obs", "action", "next_obs", "done")
        return [{**dict(zip(keys, map(torch.tensor, row), strict=True)), "reward": torch.zeros(1)} for row in rows]

    play("Line-v0", toward(1), 8).save("expert.npz")
    own = (
        dict(update_per_collect=100, obs_norm=False) if kind in ("rnd", "icm") else dict(expert_data_path="expert.npz")
    )
    model, fresh = (create_reward_model(EasyDict(type=kind, **own), "cpu", None) for _ in range(2))
    model.collect_data(steps(-1))
    model.train()
    model.clear_data()
    fresh.load_state_dict(model.state_dict())
    left, right, again = (
        torch.cat([step["reward"] for step in scorer.estimate(steps(side))])
        for scorer, side in ((model, -1), (model, 1), (fresh, 1))
    )
    assert right.mean() > 2 * left.mean()  # the expert's side, which is also the novel one
    assert torch.equal(right, again)


def test_a_subclass_of_di_engines_policy_is_pointed_to_ours():
    POLICY_REGISTRY.register("mine")(type("Mine", (), {"config": {}, "_forward_learn": None}))
    with pytest.raises(InputError, match=r"docs/extending\.md"):
        serial_pipeline(pair("mine"))


def test_a_run_whose_reward_model_cannot_be_restored_is_not_resumed_with_a_fresh_one():
    unreadable = type("Unreadable", (Recorder,), {"state_dict": lambda _: {"share": Fraction(1, 3)}})
    REWARD_MODEL_REGISTRY.register("unreadable")(unreadable)
    config = pair(settings={"reward_model.type": "unreadable", "policy.learn.resume_training": True})
    serial_pipeline(config, max_env_step=32)
    with pytest.raises(InputError, match="cannot be resumed: the state_dict of Unreadable is more than plain data"):
        serial_pipeline(config, max_env_step=64)
