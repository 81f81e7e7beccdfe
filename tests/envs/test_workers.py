import multiprocessing
import os
import resource
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from ding.builder.experiment import bind_experiment
from ding.envs.manager import EnvManager
from ding.envs.presets import CartPoleConfig
from ding.utils import ENV_REGISTRY, RunError
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluation_seeds

CONFIG = """
import enum
import gymnasium as gym
import numpy as np
from ding.envs import DingEnvWrapper
from ding.utils import ENV_REGISTRY

class Pay(enum.Enum):
    HIGH = 3.0

class Flat(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)
    def __init__(self, pay):
        self.pay = pay
    def reset(self, *, seed=None, options=None):
        return np.zeros(1), {}
    def step(self, action):
        return np.zeros(1), self.pay.value * (self.pay is Pay.HIGH), False, False, {}

gym.register("Inner-v0", Flat, max_episode_steps=2)
gym.register("Outer-v0", lambda pay: gym.make("Inner-v0", pay=pay, disable_env_checker=True))

@ENV_REGISTRY.register("own")
class Own(DingEnvWrapper):
    def __init__(self, cfg):
        super().__init__(gym.make("Outer-v0", disable_env_checker=True, **cfg.env_kwargs))

double = lambda env: gym.wrappers.TransformReward(env, lambda reward: 2 * reward)
main_config = dict(env=dict(env_id="Outer-v0", env_kwargs=dict(pay=Pay.HIGH), wrappers=[double]))
create_config = dict(env=dict(type="%s"), policy=dict(type="dqn"))
"""


@pytest.mark.parametrize(
    ("method", "kind"), [("spawn", "own"), pytest.param("forkserver", "gymnasium", marks=pytest.mark.exhaustive)]
)
def test_what_a_config_file_defines_reaches_workers_that_are_not_forked(method, kind, monkeypatch):
    context = multiprocessing.get_context(method)
    monkeypatch.setattr(multiprocessing, "get_context", lambda _=None: context)
    Path("c.py").write_text(CONFIG % kind)
    try:
        with EnvManager.start(bind_experiment("c.py").env, "subprocess", 1, evaluation_seeds(0, 1)) as envs:
            steps = Collector(envs, lambda _: {"action": np.zeros(1, int)}).collect(2)
    finally:
        del ENV_REGISTRY["own"], gym.registry["Inner-v0"], gym.registry["Outer-v0"]
    assert (steps["env_reward"].tolist(), steps["truncated"].tolist()) == ([[6], [6]], [[False], [True]])


def test_an_env_that_cannot_be_made_in_a_worker_says_why():
    owner = os.getpid()
    config = CartPoleConfig(wrappers=(lambda env: env if os.getpid() == owner else 1 / 0,))
    with pytest.raises(RunError, match=r"(?s)CartPole-v0 \(index \d\).*process of its own: ZeroDivisionError"):
        EnvManager.start(config, "subprocess", 2, evaluation_seeds(0, 2))
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("spare", [1, 12])
def test_too_few_file_handles_are_one_line_and_leave_no_workers(spare):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    CartPoleConfig().probe()
    os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + spare, limits[1]))
    try:
        with pytest.raises(RunError, match=r"^There are too few file handles to start 8 .*ulimit -n.*$"):
            EnvManager.start(CartPoleConfig(), "subprocess", 8, evaluation_seeds(0, 8))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not multiprocessing.active_children()
