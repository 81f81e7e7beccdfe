"""The config that `imitate` writes: chosen from the env's spaces and the demonstrations, never its name or reward.

There is one recipe for cloning, and one for improving on a clone. There are two for GAIL with SAC, since
what helps a good clone holds back a policy that must find its own way, and a third for teams.
docs/imitation.md has the trials that they rest on.
"""

from typing import Literal, NamedTuple

import numpy as np

from ding.config.files import Tree, merged
from ding.core.observations import has_images
from ding.core.spec import EnvSpec
from ding.model.actions import action_head
from ding.policy.offline.sequence_bc import SequenceBCConfig

Recipe = Literal["keep", "refine", "search", "practise"]

CLONER, IMPROVER = "sequence_bc", "sequence_rl"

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
        reward_model=dict(gradient_penalty=0.3),
    ),
    # Start from nothing. A smoother discriminator keeps a slope far from the expert, and residual blocks learn sooner.
    "search": dict(policy=dict(model=dict(residual_expansion=2)), reward_model=dict(gradient_penalty=1.0)),
}
RECIPES["keep"] = RECIPES["refine"]  # the clone is good enough, so the run ends at its first evaluation
# For a team whose few episodes can be learned by heart, and so say little to a clone or to a plain discriminator.
# An early, poor policy may have a distance of 0 there, so the run does not stop on it, and only its second half counts.
RECIPES["practise"] = dict(
    reward_model=dict(hidden_size=64, hidden_layer_num=2, activation="abs", sparsity=2e-3, gradient_penalty=0.0)
    | dict(action_scale=0.1, progress_weight=1.5, reward_form="logit", learning_rate=3e-3, batch_size=256)
    | dict(agent_ids=False, update_per_collect=8, target_new_data_count=512),
)
_MOST_UPDATES_UNSEEN = {"keep": 500, "refine": 3000, "search": 5000, "practise": 3000}  # between evaluations
_PRACTICE, _PRACTICE_ROUND, _PRACTICE_UPDATES = 480_000, 64, 8  # env steps in all and in a round; updates in a round

# For states alone, with actions that SAC cannot take.
_ON_POLICY = dict(
    model=dict(share_encoder=False),
    learn=dict(epoch_per_collect=5, batch_size=128, learning_rate=1e-3, entropy_weight=0.01),
    collect=dict(discount_factor=0.95),
    eval=dict(evaluator=dict(eval_freq=400)),
)


def policy_type(spec: EnvSpec, recipe: Recipe = "refine") -> str:
    """The policy that GAIL trains."""
    heads = [action_head(spec.action_space[agent]) for agent in spec.agents] or [action_head(spec.action_space)]
    kind, *others = {head.kind if head.bounded else "" for head in heads}
    types = {"discrete": "dqn" if recipe == "practise" else "discrete_sac", "continuous": "sac"}
    return "ppo" if others else types.get(kind, "ppo")


def cloning_config(spec: EnvSpec, lengths: np.ndarray, metric: str | None) -> Tree:
    """The main config of `CLONER`, less its design and what names the env and the files. No `metric` means no env."""
    rows = 64 if has_images(spec.observation_space) else 256
    policy: Tree = dict(learn=dict(batch_size=-(-rows // (len(spec.agents) or 1))))
    policy["eval"] = dict(evaluator=dict(eval_freq=10**9))  # its weights are at their best when its rate has fallen
    env = _evaluation(spec, lengths, int(np.clip(30_000 // lengths.mean(), 20, 100)), metric) if metric else {}
    return dict(label="imitate", env=env, policy=policy)


class Goal(NamedTuple):
    """Of a run that improves on its clone."""

    by_success: bool  # it trains on the env's flag, and not on its reward
    replays: bool  # the demonstrations say what their steps were worth
    relabels: bool  # by hindsight replay
    replays_failures: bool = False


def improving_config(
    spec: EnvSpec, lengths: np.ndarray, clone: SequenceBCConfig, goal: Goal, budget: float | None
) -> Tree:
    """The main config of `IMPROVER`, less its clone's design and what names the env and the files."""
    pixels, horizon = has_images(spec.observation_space), spec.horizon or int(lengths.max())
    played, is_flow = clone.actions_played, clone.head == "flow"
    is_coarse = played > 1 and not is_flow  # a mean of a few people's plans, which has far to go
    # An actor moves its amounts only a short way from those that it copies, which must then not be failures.
    is_held_back = goal.replays_failures and action_head(spec.action_space).kind in ("continuous", "hybrid")
    if budget is None:
        budget = 50_000 if pixels else np.clip(500 * horizon, 100_000, 200_000)
    warm_up, updates_a_round = int(min(2000, budget // 10)), 5 if pixels else 10 if is_flow else 20
    updates = max(int(budget - warm_up) * updates_a_round // _ROUND, 1)

    episodes = int(np.clip(15_000 // horizon, 15, 100))
    env = _evaluation(spec, lengths, episodes, "return") | dict(collector_env_num=spec.copies or 4)
    if goal.by_success:
        env |= dict(success_reward="goal" if goal.relabels else True, eval_metric="success_rate", stop_value=1.0)
    if is_flow and played > 1 and not spec.copies:
        env |= dict(collector_env_num=1, evaluator_env_num=1)  # it samples for all envs when one has no action left
    policy = dict(
        random_collect_size=warm_up,
        nstep=max(2 * played, 3),
        discount_factor=round(float(np.clip(1 - 2 / horizon, 0.9, 0.99)), 3),
        warm_start=dict(batch_size=clone.batch_size),
        learn=dict(
            update_per_collect=updates_a_round * _round(spec) // _ROUND,
            batch_size=32 if pixels else 128,
            learning_rate_policy=round(1e-3 / played**0.5, 5),
            lr_decay_updates=round(1.2 * updates),
            waiting_updates=updates // 6 if is_flow else min(2000, updates // 10),
            selectivity=2.0 * (played > 1 or is_held_back),
            reach=0.45 if is_coarse else 0.3,
            bootstrap_replayed=not is_coarse,
            least_value=0.0 if goal.by_success else None,
        ),
        collect=dict(n_sample=_round(spec), dataset_share=0.5 * goal.replays, noise_sigma=0.2 if is_coarse else None),
        eval=dict(evaluator=dict(eval_freq=max(updates // 6, 1))),
        other=dict(
            replay_buffer=dict(replay_buffer_size=30_000 if pixels else 300_000),
            her=dict(her_strategy="future" if goal.relabels else None),
        ),
    )
    return dict(
        label="improve", final_policy="best", start_margin=1.0, max_env_step=int(budget), env=env, policy=policy
    )


def _round(spec: EnvSpec) -> int:
    """In env steps. A vector env takes at least one in each of its copies."""
    return -(-_ROUND // spec.copies) * spec.copies if spec.copies else _ROUND


def _evaluation(spec: EnvSpec, lengths: np.ndarray, episodes: int, metric: str | None) -> Tree:
    return dict(
        evaluator_env_num=min(episodes, 8),
        n_evaluator_episode=episodes,
        max_eval_steps=spec.horizon or max(4 * int(lengths.max()), 200),
        eval_metric=metric,
    )


def imitation_config(
    recipe: Recipe, spec: EnvSpec, lengths: np.ndarray, budget: int | None, metric: str | None
) -> Tree:
    """The main config, less what names the env and the files. `lengths` are those of the demonstrations."""
    pixels = has_images(spec.observation_space)
    if policy_type(spec, recipe) == "dqn":
        return _practising_config(spec, lengths, _PRACTICE if budget is None else budget, metric)
    budget = (50_000 if pixels else 300_000) if budget is None else budget
    warm_up, updates_a_round = min(2000, budget // 10), 10 if pixels else 20
    updates = max((budget - warm_up) * updates_a_round // _ROUND, 1)
    # A refined policy is often near enough to stop the run, so it must not get there by a few lucky episodes.
    # Long episodes give most room for one fall in five, which sixteen of them often miss.
    fewest = 6 if recipe == "search" else 40 if lengths.mean() > 500 else 16
    episodes = int(np.clip(6000 // lengths.mean(), fewest, 100))
    shared = dict(
        label="imitate",
        final_policy="best",
        best_from=updates // 2 if recipe == "practise" else 0,
        max_env_step=budget,
        env=dict(
            collector_env_num=spec.copies or 8,
            stop_value=1e10 if recipe == "practise" else _STOP_VALUES.get(metric, 1e10),
            **_evaluation(spec, lengths, episodes, metric),
        ),
        policy=dict(
            random_collect_size=warm_up,
            obs_norm=not pixels,
            nstep=3,
            model=dict(actor_head_hidden_size=128, critic_head_hidden_size=128, norm_type="LN", twin_critic=False),
            learn=dict(
                update_per_collect=updates_a_round * _round(spec) // _ROUND,
                batch_size=32 if pixels else 128,
                learning_rate=1e-3,
                lr_decay_updates=round(1.3 * updates),
                target_theta=0.01,
                discount_factor=round(
                    float(np.clip(1 - 1 / lengths.mean(), 0.9, 0.99 if recipe == "search" else 0.98)), 3
                ),
                alpha=0.04,
            ),
            collect=dict(n_sample=_round(spec)),
            eval=dict(evaluator=dict(eval_freq=int(np.clip(updates // 10, 1, _MOST_UPDATES_UNSEEN[recipe])))),
            other=dict(replay_buffer=dict(replay_buffer_size=30_000 if pixels else 300_000)),
        ),
        reward_model=dict(type="gail", update_per_collect=20, target_new_data_count=200),
    )
    if policy_type(spec) == "ppo":
        own = dict(obs_norm=not pixels, collect=dict(n_sample=max(1024, 16 * spec.copies)))
        return shared | dict(policy=merged(_ON_POLICY, own), reward_model=dict(type="gail"))
    config = merged(shared, RECIPES[recipe])
    if "warm_start" in config["policy"] and policy_type(spec) == "discrete_sac" and not pixels:
        config["policy"]["warm_start"]["weight_decay"] = 0.01  # else a cross-entropy learns the expert's slips by heart
    return config


def _practising_config(spec: EnvSpec, lengths: np.ndarray, budget: int, metric: str | None) -> Tree:
    """Q-learning, which on such a team's task learns in far fewer steps than SAC or PPO does."""
    warm_up = min(2000, budget // 10)
    updates = max((budget - warm_up) * _PRACTICE_UPDATES // _PRACTICE_ROUND, 1)
    policy = dict(
        random_collect_size=warm_up,
        obs_norm=True,
        nstep=5,
        discount_factor=round(float(np.clip(1 - 5 / lengths.mean(), 0.8, 0.98)), 3),
        model=dict(encoder_hidden_size_list=[128, 128], head_layer_num=0, dueling=False),
        learn=dict(update_per_collect=_PRACTICE_UPDATES, batch_size=128, learning_rate=2e-3, lr_decay_updates=updates),
        collect=dict(n_sample=_PRACTICE_ROUND),
        eval=dict(evaluator=dict(eval_freq=int(np.clip(updates // 10, 1, _MOST_UPDATES_UNSEEN["practise"])))),
        other=dict(
            eps=dict(type="linear", end=0.05, decay=max(budget / 12, 1)), replay_buffer=dict(replay_buffer_size=200_000)
        ),
    )
    episodes = int(np.clip(2500 // lengths.mean(), 16, 100))
    env = dict(collector_env_num=32, **_evaluation(spec, lengths, episodes, metric))
    own = dict(label="imitate", final_policy="best", best_from=updates // 2, max_env_step=budget)
    return merged(own | dict(env=env, policy=policy, reward_model=dict(type="gail")), RECIPES["practise"])
