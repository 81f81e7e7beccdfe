from contextlib import nullcontext
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation

from ding.compat.env import UserEnvConfig
from ding.core.spec import EnvSpec
from ding.data import load_demos
from ding.entry import collect_episodic_demo_data, serial_pipeline
from ding.envs import DingEnvWrapper
from ding.envs.manager import EnvManager
from ding.envs.presets import CartPoleConfig, GymnasiumConfig
from ding.model.moments import RunningMoments
from ding.reward_model.imitation.base import StepFeatures
from ding.utils import InputError, RunError
from ding.worker.evaluator import evaluation_seeds
from tests.helpers import pair, result


def normalized(*_):
    return NormalizeObservation(gym.make("CartPole-v1"))


class Lazy(DingEnvWrapper):
    def __init__(self, cfg):
        super().__init__(gym.make("CartPole-v1"))

    def reset(self):
        self._env = normalized()
        return super().reset()


@pytest.mark.parametrize(
    ("config", "warnings"),
    [
        (CartPoleConfig(wrappers=("NormalizeObservation", "FlattenObservation")), 1),
        (GymnasiumConfig(env_id="Normalized-v0"), 1),
        (UserEnvConfig(maker=lambda _: DingEnvWrapper(normalized()), lists=[[{}], [{}]]), 1),
        (UserEnvConfig(maker=Lazy), 1),
        (CartPoleConfig(wrappers=("NormalizeReward",)), 0),
    ],
)
def test_a_wrapper_that_normalises_observations_is_refused_wherever_it_is(config, warnings, caplog, monkeypatch):
    monkeypatch.setitem(gym.registry, "Normalized-v0", gym.envs.registration.EnvSpec("Normalized-v0", normalized))

    def start(config):
        config.probe()
        with EnvManager.start(config, "base", 2, evaluation_seeds(0, 2), "train") as envs:
            envs.reset()
            envs.reset()

    start(replace(config, strict=False))  # as a run that a release stored has it
    assert caplog.text.count("set policy.obs_norm=True") == warnings
    with pytest.raises((InputError, RunError), match=r"set policy\.obs_norm=True") if warnings else nullcontext():
        start(config)


def test_evaluations_and_recordings_have_the_reward_from_before_it_was_normalised():
    wrappers = ["NormalizeReward", dict(type="ClipReward", max_reward=2)]
    config = pair(settings={"env.wrappers": wrappers}, reward=70.0)
    weights = serial_pipeline(config, max_train_iter=1).eval_mode.state_dict()
    assert result()["eval_value"] == result()["best"]["return"] == 210
    collect_episodic_demo_data(config, 0, 2, "played.npz", state_dict=weights)
    assert load_demos("played.npz").episode_returns.tolist() == [210, 210]
    with pytest.raises(InputError, match="training episodes cannot judge"):
        serial_pipeline(pair(settings={"env.wrappers": wrappers, "env.evaluator_env_num": 0}))


def columns(scale, seed=0):
    """Two that vary, then four that are constant but for rounding."""
    noise = np.random.default_rng(seed).normal(size=(6, 500))
    signal = [scale * noise[0], scale * (1 + 0.05 * noise[1])]
    constant = [0 * noise[2], 1000 + 0 * noise[3], 1000 + 6e-5 * noise[4], 1e-16 * noise[5]]
    return torch.tensor(np.array(signal + constant).T, dtype=torch.float32)


@pytest.mark.parametrize("scale", [1, 5e-7, 1e-11])
def test_columns_are_standardised_at_any_scale_and_constants_are_only_centred(scale):
    moments = RunningMoments(6)
    for rows in columns(scale).split(100):
        moments.update(rows)
    assert moments(columns(scale))[:, :2].std(0).tolist() == pytest.approx([1, 1], abs=0.01)
    assert moments.std[2:].tolist() == [1] * 4


def test_a_tiny_column_beside_a_large_one_is_standardised():
    (moments := RunningMoments(2)).update(torch.tensor([[100, 5e-7], [-100, -5e-7]]))
    assert moments.std.tolist() == pytest.approx([100, 5e-7], rel=1e-6, abs=0)


@pytest.mark.parametrize("state_only", [False, True])
def test_imitation_sees_the_same_features_at_any_scale(state_only):
    def features(scale):
        expert, random = (
            dict(obs=columns(width, seed), next_obs=columns(width, seed + 1), action=torch.arange(500) % 2)
            | {"terminated": torch.zeros(500, dtype=torch.bool)}
            for width, seed in [(scale, 0), (3 * scale, 2)]
        )
        step_features = StepFeatures(EnvSpec("any", gym.spaces.Box(-9, 9, (6,)), gym.spaces.Discrete(2)), state_only)
        step_features.fit(expert, random, floor=0.5)
        return step_features(expert)

    torch.testing.assert_close(features(5e-7), features(1), atol=1e-4, rtol=0)
    assert features(1)[:, [2, 3, 4, 5, *([8, 9, 10, 11] if state_only else [])]].abs().max() < 1e-3
