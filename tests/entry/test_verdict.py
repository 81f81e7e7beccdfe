"""A verdict says "matches" only where the evidence could have shown a failure."""

import gymnasium as gym
import numpy as np
import pytest

from ding.core.spec import EnvSpec
from ding.entry import imitate, load_policy, record_demos
from ding.envs.manager import EnvManager
from ding.envs.presets import GymnasiumConfig
from ding.imitation.verdict import verdict_on
from ding.worker.collector import Collector
from ding.worker.distance import ExpertDistance
from ding.worker.evaluator import evaluate, evaluation_seeds
from ding.worker.random_play import RandomActor
from tests.entry.test_imitate import CLONED, line
from tests.helpers import result
from tests.reward_model.helpers import record_expert


class Errand(gym.Env):
    """A cue, a walk of ten steps, and then a choice of door, which no observation shows. Nothing says who succeeded."""

    observation_space, action_space = gym.spaces.Box(-1, 10, (2,)), gym.spaces.Discrete(3)

    def __init__(self, hidden=False):
        self.hidden = hidden

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.place = int(self.np_random.integers(2)), 0
        return np.float32([0 if self.hidden else 2 * self.cue - 1, 0]), {}

    def step(self, action):
        is_choice = self.place == 10
        self.place = self.place if is_choice else max(self.place + (1 if action == 2 else -1), 0)
        return np.float32([0, self.place]), 0.0, is_choice, False, {}


gym.register("Errand-v0", Errand, max_episode_steps=30)

ALL_ALIKE = dict(played=1, shown=1, by_chance=1, known_starts=1, known_shown=1, demos=10)


def verdict(right, demos=30, hidden=False, shown_cue=None):
    """On a script that walks as the demonstrator does, and takes the cued door in the share `right` of episodes."""
    env, rng = gym.make("Errand-v0", hidden=hidden), np.random.default_rng(0)
    shown = record_demos(env, lambda obs: env.unwrapped.cue if obs[1] == 10 else 2, demos)
    if shown_cue is not None:
        seeds = [seed for seed in range(50) if env.reset(seed=seed) and env.unwrapped.cue == shown_cue][:demos]
        parts = [record_demos(env, lambda obs: shown_cue if obs[1] == 10 else 2, 1, seed=seed) for seed in seeds]
        shown = type(shown).concatenate(parts)
    config, spec = (
        GymnasiumConfig(env_id="Errand-v0", env_kwargs={"hidden": hidden}),
        EnvSpec("", *(env.observation_space, env.action_space)),
    )

    def act(obs):
        cue = envs._envs.envs[0].unwrapped.cue if shown_cue is None else shown_cue
        return {"action": np.array([2 if obs[0, 1] < 10 else cue if rng.random() < right else 1 - cue])}

    with EnvManager.start(config, "base", 1, evaluation_seeds(1000, 1)) as envs:
        distance = ExpertDistance(shown, Collector(envs, RandomActor(spec, 1, 0)).collect(300), spec, 60)
        final = evaluate(Collector(envs, act), 60, 100, distance, with_evidence=True)
    found = {"evidence": final.evidence, "eval_value_raw": final.returns, "random_distance": distance.of_random_play}
    return verdict_on(found | final.measures)


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        (dict(right=1), "matches"),
        (dict(right=0.75), "partial"),
        (dict(right=0.5), "failed"),
        (dict(right=0.5, hidden=True), "unknown"),
        (dict(right=1, demos=3, shown_cue=1), "unknown"),  # it always takes the one door that it was shown
        (dict(right=1, demos=12, shown_cue=1), "unknown"),
    ],
)
def test_the_wrong_door_is_seen_where_the_distance_is_zero(case, outcome):
    found = verdict(**case)
    assert found["expert_distance"] < 0.05
    assert found["outcome"] == outcome
    assert bool(found["advice"]) == (outcome != "matches")


@pytest.mark.parametrize(
    ("successes", "episodes", "shown", "distance", "outcome"),
    [
        (20, 100, (0.2, 50), 0, "matches"),
        (2, 10, (0.2, 50), 0, "unknown"),  # the same rate, from too few episodes to rule out half of it
        (33, 100, (1 / 3, 3), 0, "unknown"),
        (16, 100, (1.0, 3), 0, "failed"),
        (50, 100, (1.0, 3), 0, "unknown"),
        (40, 100, (1.0, 10), 0, "partial"),
        (90, 100, (0.28, 25), 0.9, "exceeds"),
        (25, 100, (0.0, 206), 0, "exceeds"),
        (40, 100, 0.95, 0, "partial"),
        (95, 100, None, 0.5, "matches"),
        (40, 100, None, 0, "unknown"),
        (50, 100, None, 0.95, "unknown"),
        (10, 100, None, 0.95, "failed"),
    ],
)
def test_success_is_judged_against_the_demonstrators_own(successes, episodes, shown, distance, outcome):
    evidence = dict(distance_interval=[distance] * 2, endings=ALL_ALIKE)
    found = dict(success_rate=successes / episodes, expert_distance=distance, random_distance=1, evidence=evidence)
    if isinstance(shown, tuple):
        found["expert_success_rate"], found["expert_episodes"] = shown
    given = shown if isinstance(shown, float) else None
    assert verdict_on(found | {"eval_value_raw": [0] * episodes}, given)["outcome"] == outcome


@pytest.mark.parametrize(("demos", "outcome"), [(10, "matches"), (3, "unknown")])
def test_scattered_starts_need_no_demonstration_each_if_many_end_alike(demos, outcome):
    endings = ALL_ALIKE | dict(known_starts=0.6, known_shown=0.6, demos=demos)
    found = dict(expert_distance=0, random_distance=1, evidence=dict(distance_interval=[0, 0], endings=endings))
    assert verdict_on(found | {"eval_value_raw": [0] * 30})["outcome"] == outcome


def test_the_interval_is_wilsons():
    """By hand, with z = 1.645: (0.2 + 0.0135 -+ 1.645 * sqrt(0.0016 + 0.0000677)) / 1.0271."""
    evidence = dict(distance_interval=[0, 0], endings=ALL_ALIKE)
    found = dict(success_rate=0.2, expert_distance=0, random_distance=1, evidence=evidence, eval_value_raw=[0] * 100)
    assert verdict_on(found)["success_interval"] == pytest.approx([0.1425, 0.2733], abs=1e-4)


def test_without_episodes_it_is_unknown():
    assert verdict_on({"held_out": {"action_error": 0.0}})["outcome"] == "unknown"


def test_it_is_on_the_policy_in_the_result_and_on_the_policy_that_is_loaded():
    policy = imitate(line(True), record_expert(continuous=True), max_env_step=160, exp_name="run", settings=CLONED)
    assert policy.verdict == result()["verdict"] == load_policy("run").verdict
    assert policy.verdict["outcome"] == "matches"
    assert load_policy("run/ckpt/iteration_0.pth.tar").verdict is None
