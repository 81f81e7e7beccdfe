"""The config that `imitate` writes: chosen from the env's spaces and the demonstrations, never its name or reward.

There are two recipes, both GAIL with SAC, since what helps a good clone holds back a policy that must find its own way.
docs/imitation.md has the trials that they rest on.
"""

from typing import Literal

import numpy as np
from gymnasium.spaces import Discrete

from ding.config.files import Tree, merged
from ding.core.observations import has_images
from ding.core.spec import EnvSpec

Recipe = Literal["refine", "search"]


MATCHED = 0.05
"""The `expert_distance` at which a policy counts as the expert's match."""

GOOD_CLONE = 0.6
"""The greatest `expert_distance` of a clone that is worth refining."""

_STOP_VALUES: dict[str | None, float] = {"expert_distance": MATCHED, "success_rate": 1.0}
_ROUND = 40  # env steps

RECIPES: dict[Recipe, Tree] = {
    # Start as a clone and stay near it. A sharp discriminator tells small departures apart.
    "refine": dict(
        policy=dict(warm_start=dict(updates=4000, lr_decay=True), learn=dict(cloning_weight=1.0)),
        reward_model=dict(gradient_penalty=0.3, expert_share=0.5),
    ),
    # Start from nothing. A smoother discriminator keeps a slope far from the expert, and one critic is quicker.
    "search": dict(policy=dict(model=dict(twin_critic=False)), reward_model=dict(gradient_penalty=1.0)),
}


def policy_type(spec: EnvSpec) -> str:
    return "discrete_sac" if isinstance(spec.action_space, Discrete) else "sac"


def imitation_config(
    recipe: Recipe, spec: EnvSpec, lengths: np.ndarray, budget: int | None, metric: str | None
) -> Tree:
    """The main config, less what names the env and the files. `lengths` are those of the demonstrations."""
    pixels = has_images(spec.observation_space)
    budget = (50_000 if pixels else 300_000) if budget is None else budget
    warm_up, updates_a_round = min(2000, budget // 10), 10 if pixels else 20
    updates = max((budget - warm_up) * updates_a_round // _ROUND, 1)
    # A refined policy is often near enough to stop the run, so it must not get there by a few lucky episodes.
    episodes = int(np.clip(6000 // lengths.mean(), 16 if recipe == "refine" else 6, 100))
    shared = dict(
        label="imitate",
        final_policy="best",
        max_env_step=budget,
        env=dict(
            collector_env_num=8,
            evaluator_env_num=min(episodes, 8),
            n_evaluator_episode=episodes,
            max_eval_steps=spec.horizon or max(4 * int(lengths.max()), 200),
            eval_metric=metric,
            stop_value=_STOP_VALUES.get(metric, 1e10),
        ),
        policy=dict(
            random_collect_size=warm_up,
            obs_norm=not pixels,
            nstep=3,
            model=dict(actor_head_hidden_size=128, critic_head_hidden_size=128, norm_type="LN"),
            learn=dict(
                update_per_collect=updates_a_round,
                batch_size=32 if pixels else 128,
                learning_rate=1e-3,
                lr_decay_updates=round(1.3 * updates),
                target_theta=0.01,
                discount_factor=round(float(np.clip(1 - 1 / lengths.mean(), 0.9, 0.98)), 3),
                alpha=0.04,
            ),
            collect=dict(n_sample=_ROUND),
            eval=dict(evaluator=dict(eval_freq=int(np.clip(updates // 10, 1, 3000 if recipe == "refine" else 5000)))),
            other=dict(replay_buffer=dict(replay_buffer_size=30_000 if pixels else 300_000)),
        ),
        reward_model=dict(type="gail", scale_absorbing_reward=True, update_per_collect=20, target_new_data_count=200),
    )
    config = merged(shared, RECIPES[recipe])
    if recipe == "refine" and isinstance(spec.action_space, Discrete) and not pixels:
        config["policy"]["warm_start"]["weight_decay"] = 0.01  # else a cross-entropy learns the expert's slips by heart
    return config
