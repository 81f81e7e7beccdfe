from types import SimpleNamespace

import numpy as np
import torch

from ding.builder.experiment import bind_experiment
from ding.builder.rewards import reward_mismatches
from ding.data.demos.base import as_steps
from ding.reward_model.comparison.base import ComparisonConfig
from ding.reward_model.exploration.bonus import BonusConfig
from ding.reward_model.imitation.base import ImitationConfig
from ding.utils import REWARD_MODEL_REGISTRY
from tests.helpers import at_random, built, pair, play, policy_cases, toward


def kinds_of(config_class):
    return [
        name
        for name, model in REWARD_MODEL_REGISTRY.items()
        if issubclass(getattr(model, "Config", model), config_class)
    ]


IMITATORS, BONUSES = kinds_of(ImitationConfig), kinds_of(BonusConfig)
COMPARERS = kinds_of(ComparisonConfig)
QUICK = {
    "guided_cost": dict(update_per_collect=5, target_new_data_count=1),
    "preference": dict(
        teacher="env", explore_steps=24, ask_every=32, questions=4, segment_length=4, update_per_collect=5
    ),
    "trex": dict(expert_data_path="expert.npz", num_snippets=64, update_per_collect=1),
    "drex": dict(
        expert_data_path="expert.npz", num_snippets=64, update_per_collect=1, bc_iterations=5, num_trajs_per_bin=1
    ),
    "gail": dict(update_per_collect=5, target_new_data_count=1),
    "airl": dict(update_per_collect=5, target_new_data_count=1),
    "red": dict(update_per_collect=50),
    **{kind: dict(target_new_data_count=1) for kind in BONUSES},
}


def section(kind, quick=True, **settings):
    path = {"expert_data_path": "expert.npz"} if kind in IMITATORS else {}
    return {"type": kind, **path, **(QUICK.get(kind, {}) if quick else {}), **settings}


def record_expert(side=1, continuous=False, episodes=10):
    demos = play("Line-v0", toward(side), episodes, continuous=continuous)
    demos.save("expert.npz")
    return demos


def random_steps(continuous=False, episodes=8):
    """[time, 1, ...], as the collector gives them."""
    return columns(play("Line-v0", at_random, episodes, continuous=continuous))


def columns(demos):
    return {name: column[:, None] for name, column in as_steps(demos).items()}


def tensors(steps):
    return {name: torch.from_numpy(np.ascontiguousarray(column)) for name, column in steps.items()}


def sampler(steps, device="cpu"):
    rows, rng = tensors(steps), np.random.default_rng(0)

    def sample(count, columns=None):
        index = rng.integers(len(steps["obs"]), size=count)
        return {name: column[index, 0].to(device) for name, column in rows.items() if name in (columns or rows)}

    return SimpleNamespace(sample=sample)


def mixer_for(kind, continuous=False, env="Line-v0", extra=None, env_kwargs=None, **settings):
    policy = ("sac" if continuous else "dqn") if kind == "sqil" else "ppo"
    kwargs = {"continuous": continuous} if env_kwargs is None else env_kwargs
    return built(policy, env, {"reward_model": section(kind, **settings), **(extra or {})}, **kwargs)[1]


def fed(mixer, steps, rounds=4):
    """Train on `steps`, and return them as a window."""
    for _ in range(rounds):
        stored = mixer.observe(steps)
        mixer.train(sampler(stored))
    return tensors(stored) | {"expert": torch.arange(len(steps["obs"]))[:, None] % 2 == 0}


def refusals(kind, policy, continuous):
    config = pair(policy, "Line-v0", {"reward_model": section(kind)}, continuous=continuous)
    experiment = bind_experiment(config, demos_exist=False)
    return reward_mismatches(experiment, experiment.env.probe())


def working_pairs():
    cases = [(kind, *case) for kind in IMITATORS + BONUSES for case in policy_cases()]
    return [case for case in cases if not refusals(*case)]
