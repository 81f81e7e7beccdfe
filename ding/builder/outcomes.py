"""Which recorded steps succeeded, and the rewards that `env.success_reward` gives them. It never guesses."""

from dataclasses import replace

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import Packer
from ding.core.spec import EnvSpec
from ding.data.demos.base import Demos
from ding.data.demos.ordering import run_ends
from ding.envs.config import EnvConfig
from ding.envs.goals import goal_functions
from ding.utils.seeding import keeping_global_states


def has_sparse_goals(env: EnvConfig, spec: EnvSpec, demos: Demos) -> bool:
    return _at_goal(env, spec, demos) is not None


def with_outcomes(demos: Demos, env: EnvConfig, spec: EnvSpec) -> Demos:
    """With `is_success` where the file lacks it, if a goal env computes it or the user says that all succeeded."""
    if demos.is_success is not None:
        return demos
    if (at_goal := _at_goal(env, spec, demos)) is not None:
        return replace(demos, is_success=at_goal)
    return replace(demos, is_success=run_ends(demos.episode)) if env.expert_success_rate == 1 else demos


def paid_for_success(demos: Demos, source: str) -> Demos:
    """A step pays 1 if it succeeded. A flag that is true at all of an episode's steps counts at its end alone."""
    if demos.is_success is None:
        raise InputError(
            f"env.success_reward is set, but {source} does not say which of its episodes succeeded. Give it a column "
            "is_success, or set env.expert_success_rate=1 if all did, or set policy.collect.dataset_share=0."
        )
    is_for_episode = np.bincount(demos.episode, ~demos.is_success)[demos.episode] == 0
    paid = demos.is_success & (run_ends(demos.episode) | ~is_for_episode)
    return replace(demos, reward=paid.astype(np.float32), full_returns=None, unrewarded="")


def _at_goal(env: EnvConfig, spec: EnvSpec, demos: Demos) -> np.ndarray | None:
    """Whether each step reached its goal. None unless it is a goal env whose reward takes two values."""
    if spec.copies:
        return None
    with keeping_global_states(), replace(env, success_reward=False).make("train") as made:
        try:
            reward, _ = goal_functions(made, spec.name)
        except InputError:
            return None
    after = Packer(spec.observation_space).fields(demos.next_obs)
    achieved, desired = after["achieved_goal"], after["desired_goal"]
    paid, best = reward(achieved, desired), reward(desired, desired)
    return paid == best if len(np.unique([paid, best])) == 2 else None
