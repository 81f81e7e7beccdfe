import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from ding.compat.env import UserEnvConfig
from ding.core.observations import Packer
from ding.envs import BaseEnv, BaseEnvTimestep
from ding.envs.manager import EnvManager
from ding.envs.presets import GymnasiumConfig
from ding.utils import InputError, RunError
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluation_seeds
from tests.helpers import built

PAIR = np.float32([1, 2])
IMAGE = Box(0, 255, (8, 9, 3), np.uint8)
NESTED = Dict(a=Box(-9, 9, (1,)), b=Tuple([Discrete(3, start=1), Box(-9, 9, (2,))]))


class Scripted(gym.Env):
    """Returns `start` from reset, and `answer` from step number `at` on. Until then it behaves."""

    def __init__(self, space=None, start=None, answer=None, at=1):
        self.observation_space, self.action_space = space or Box(-9, 9, (2,)), Discrete(2)
        self.start, self.answer, self.at, self.time = start, answer, at, 0

    def reset(self, *, seed=None, options=None):
        return (self.observation_space.sample(), {}) if self.start is None else self.start

    def step(self, action):
        self.time += 1
        return self.answer if self.time >= self.at else (self.observation_space.sample(), 0.0, False, False, {})


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Scripted-v0", Scripted, max_episode_steps=1000)
    monkeypatch.setitem(gym.registry, spec.id, spec)


def collect(kind, length=1, config=None, **script):
    config = config or GymnasiumConfig(env_id="Scripted-v0", env_kwargs=script)
    with EnvManager.start(config, kind, 1, evaluation_seeds(0, 1)) as envs:
        return Collector(envs, lambda _: {"action": np.zeros(1, int)}).collect(length)


@pytest.mark.parametrize(
    ("space", "obs", "packed"),
    [
        (Box(-9, 9, (1,)), 3, [3]),
        (Box(-9, 9, (2,)), [[1], [2]], [1, 2]),
        (Box(-9, 9, (2, 2)), np.arange(4), [[0, 1], [2, 3]]),
        (Discrete(3), np.array([2.0]), 2),
        (Box(0, 9, (2,), np.uint8), np.int64([1, 2]), [1, 2]),
        (IMAGE, np.full((1, 8, 9, 3), 7.5), np.full((8, 9, 3), 7).tolist()),
        (NESTED, dict(a=5, b=[[3], (1, 2)], extra=None), [5, 3, 1, 2]),
    ],
)
def test_an_observation_with_one_reading_is_read_alike_everywhere(space, obs, packed):
    assert Packer(space).pack_one(obs)[0].tolist() == packed
    for kind in ("base", "subprocess"):
        steps = collect(kind, space=space, start=(obs, {}), answer=(obs, 1, False, False, {}))
        assert steps["obs"][0, 0].tolist() == steps["next_obs"][0, 0].tolist() == packed


@pytest.mark.parametrize("kind", ["base", "subprocess"])
def test_a_reward_and_flags_may_be_arrays_of_one_value_at_any_step(kind):
    steps = collect(kind, 3, answer=(PAIR, np.float32([2.5]), np.array([True]), None, None), at=3)
    assert steps["env_reward"].tolist() == [[0], [0], [2.5]]
    assert steps["terminated"].tolist() == [[False], [False], [True]]
    assert not steps["truncated"].any()


@pytest.mark.parametrize(
    ("space", "obs", "message"),
    [
        (Box(-9, 9, (2,)), np.zeros(3, np.float32), r"observation has shape \(3,\), not \(2,\)"),
        (Box(-9, 9, (2,)), 1.0, r"observation has shape \(\), not \(2,\)"),
        (Box(-9, 9, (2,)), [1, None], r"observation is \[1, None\], not numbers"),
        (Box(-9, 9, (2, 3)), np.zeros((3, 2)), r"shape \(3, 2\), not \(2, 3\)"),
        (IMAGE, np.zeros((3, 8, 9), np.uint8), r"shape \(3, 8, 9\), not \(8, 9, 3\)"),
        (IMAGE, np.full((8, 9, 3), 0.5), "holds 0.5"),
        (IMAGE, np.full((8, 9, 3), 256), "holds 256"),
        (Discrete(3), 3, r"is 3, which is outside Discrete\(3\)"),
        (Discrete(3), np.int64(-1), "is -1, which is outside"),
        (Discrete(3), 1.5, "holds 1.5"),
        (MultiDiscrete([3, 2], start=[0, 4]), np.array([1, 1]), r"is \[1, 1\], which is outside"),
        (NESTED, dict(a=[0], b=(0, PAIR)), "part b.0 is 0, which is outside"),
        (NESTED, dict(a=[0]), r"part b is missing: there is only the keys \['a'\]"),
        (NESTED, dict(a=PAIR, b=(1, PAIR)), r"part a has shape \(2,\), not \(1,\)"),
    ],
)
def test_any_other_observation_is_an_error_at_the_start_and_much_later(space, obs, message):
    with pytest.raises(InputError, match=message):
        Packer(space).pack_one(obs)
    with pytest.raises(RunError, match=rf"Scripted-v0 \(index 0\).* from reset: .*{message}"):
        collect("base", space=space, start=(obs, {}))
    with pytest.raises(RunError, match=rf"Scripted-v0 \(index 0\).* from step: .*{message}"):
        collect("base", 40, space=space, answer=(obs, 0.0, False, False, {}), at=40)


@pytest.mark.parametrize("kind", ["base", "subprocess"])
@pytest.mark.parametrize(
    ("script", "message"),
    [
        (dict(answer=(1.0, 0.0, False, False, {})), r"observation has shape \(\), not \(2,\)"),
        (dict(answer=(PAIR, None, False, False, {})), "reward is None, not a single number"),
        (dict(answer=(PAIR, PAIR, False, False, {})), r"reward has shape \(2,\), not \(\)"),
        (dict(answer=(PAIR, 0.0, PAIR > 1, False, {})), r"`terminated` has shape \(2,\), not \(\)"),
        (dict(answer=(PAIR, 0.0, False, {})), "unlike the older Gym"),
        (dict(start=PAIR), r"reset returned array.*not \(observation, info\)"),
    ],
)
def test_both_managers_name_the_env_and_the_field(kind, script, message):
    with pytest.raises(RunError, match=rf"(?s)Scripted-v0 \(index 0\).*{message}"):
        collect(kind, **script)


def test_a_base_env_is_checked_too():
    class Wide(BaseEnv):
        observation_space, action_space = Box(-9, 9, (2,)), Discrete(2)

        def __init__(self, cfg):
            pass

        def seed(self, seed):
            pass

        def reset(self):
            return [[1, 2]]

        def step(self, action):
            return BaseEnvTimestep(np.zeros(3), 0.0, False, {})

    with pytest.raises(RunError, match=r"Wide \(index 0\).* from step: the observation has shape \(3,\), not \(2,\)"):
        collect("base", config=UserEnvConfig(maker=Wide))


def test_a_policy_refuses_a_discrete_observation_out_of_range():
    policy, _ = built("dqn", "Match-v0")
    assert policy.compute_single_action(6)[0] in (-1, 0)
    with pytest.raises(InputError, match=r"Match-v0.* is 7, which is outside Discrete\(2, start=5\)"):
        policy.compute_single_action(7)
