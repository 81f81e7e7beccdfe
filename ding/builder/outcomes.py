"""Which recorded steps succeeded, and the rewards that `env.success_reward` gives them. It never guesses."""

from dataclasses import replace

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import Packer
from ding.core.spec import EnvSpec
from ding.data.demos.base import Demos, marked
from ding.data.demos.ordering import run_ends
from ding.envs.config import EnvConfig
from ding.envs.goals import goal_functions
from ding.utils.seeding import keeping_global_states


def at_goal(demos: Demos, env: EnvConfig, spec: EnvSpec) -> np.ndarray | None:
    """Whether each step's `next_obs` is at its goal. None unless it is a goal env whose reward takes two values."""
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


def with_outcomes(demos: Demos, env: EnvConfig, spec: EnvSpec) -> Demos:
    """With `is_success` where the file lacks it, if a goal env computes it or the user says that all succeeded."""
    if demos.is_success is not None:
        return demos
    if demos.unknown_next_obs is None and (reached := at_goal(demos, env, spec)) is not None:
        return replace(demos, is_success=reached)
    return replace(demos, is_success=run_ends(demos.episode)) if env.expert_success_rate == 1 else demos


def paid_for_success(demos: Demos, env: EnvConfig, spec: EnvSpec, source: str) -> Demos:
    """A step pays 1 if it succeeded. One that did, and of which nothing later is known, ends its episode."""
    flags, is_last = with_outcomes(demos, env, spec).is_success, marked(demos, "unknown_next_obs")
    if flags is None:
        raise InputError(
            f"env.success_reward is set, but {source} does not say which of its episodes succeeded. Give it a column "
            "is_success, or set env.expert_success_rate=1 if all did, or set policy.collect.dataset_share=0."
        )
    if env.success_reward == "goal" and (reached := at_goal(demos, env, spec)) is not None:
        paid = reached & ~is_last  # hindsight replay needs each reward to be that of its own goals
    else:
        is_for_episode = np.bincount(demos.episode, ~flags)[demos.episode] == 0  # such a flag counts at the end alone
        paid = flags & (run_ends(demos.episode) | ~is_for_episode)
    ends = paid & is_last & run_ends(demos.episode)
    flagged = replace(demos, terminated=demos.terminated | ends, truncated=demos.truncated & ~ends)
    return replace(flagged, reward=paid.astype(np.float32), full_returns=None, unrewarded="")
