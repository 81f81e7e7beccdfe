"""What measures a policy while it trains: episodes of its env, or prompts that are held out."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ding.builder.envs import evaluating
from ding.builder.learners import Learners, play_at_random
from ding.builder.outcomes import with_outcomes
from ding.core.errors import InputError
from ding.core.types import Batch
from ding.data.demos.base import Demos, episode_lengths
from ding.data.demos.ordering import run_ends
from ding.llm.collector import HeldOut, encode
from ding.reward_model import diagnostics
from ding.utils.seeding import keeping_global_states
from ding.worker.distance import FEW_POINTS, POINTS, ExpertDistance
from ding.worker.evaluator import Evaluator, Outcome, mean_return


class Diagnostics(Protocol):
    def __call__(self, window: Batch) -> dict[str, float]:
        """Scalars to log after an evaluation. `window` is the latest that was trained on, or empty."""

    def summary(self) -> dict[str, object]:
        """Plain values, for `history.json`."""


@dataclass(frozen=True)
class Judge:
    evaluate: Evaluator | None  # None in a run without evaluator envs
    diagnostics: Diagnostics | None
    levels: dict[str, float | None] = field(default_factory=dict)  # what the expert and random play achieve
    film: Callable[[Path], None] | None = None  # writes videos of evaluation episodes into a folder
    held_out_errors: Callable[[], dict[str, float]] | None = None  # on recorded steps that are not trained on
    shown_returns: Sequence[float] = ()  # of the demonstrations, unless those were cut sooner than evaluations are


def judge_by_env(run: Learners, demos: Demos | None, resources: ExitStack) -> Judge:
    """`demos` are those that the policy is to resemble."""
    env, random_steps, distance, evaluate = run.experiment.env, run.random_steps, None, None
    if env.evaluates and demos:
        with keeping_global_states():
            random_steps = random_steps or play_at_random(run.experiment, run.inputs, run.policy.runtime.seed)
        by_return = random_steps["env_reward"].any() if env.eval_metric is None else env.eval_metric == "return"
        points = FEW_POINTS if by_return else POINTS
        distance = ExpertDistance(demos, random_steps, run.inputs.spec, env.n_evaluator_episode, points)
    elif env.eval_metric == "expert_distance":
        raise InputError("env.eval_metric is 'expert_distance', but this run has no demonstrations to measure from.")
    if env.evaluates:
        evaluate = resources.enter_context(evaluating(run.experiment, run.policy, distance=distance))

    if demos and env.success_reward:
        demos = with_outcomes(demos, env, run.inputs.spec)
    returns, successes = (demos.episode_returns, demos.success) if demos else ((), None)
    levels = {
        "random_return": mean_return(random_steps) if random_steps else None,
        "random_distance": distance.of_random_play if distance else None,
        "expert_return": float(np.mean(returns)) if len(returns) else None,
        "expert_success_rate": None if successes is None else float(np.mean(successes)),
        "expert_episodes": None if successes is None else len(successes),
    }
    of_rewards = diagnostics.Diagnostics(run.mixer) if run.mixer.learned else None
    film = partial(_film, run) if env.video_episodes else None
    is_fair = demos and _has_limit(demos, min(run.inputs.spec.horizon or env.max_eval_steps, env.max_eval_steps))
    return Judge(evaluate, of_rewards, levels, film, shown_returns=list(returns) if is_fair else ())


def _has_limit(demos: Demos, limit: int) -> bool:
    """Whether their episodes may have had that time limit. Returns under two different ones cannot be compared."""
    lengths, was_cut = episode_lengths(demos), (demos.truncated & ~demos.terminated)[run_ends(demos.episode)]
    return lengths[was_cut].max() >= limit - 1 if was_cut.any() else True


def judge_by_prompts(run: Learners) -> Judge:
    """This is also where every prompt is checked, against the model and the reward functions."""
    inputs, model, budget = run.inputs, run.policy.language_model, run.experiment.policy.max_completion_length
    rows = inputs.prompts + inputs.held_out_prompts
    prompts = encode(rows, model, run.experiment.env, budget)
    model.keep_padding_apart([prompt.ids for prompt in prompts])
    for term in run.mixer.terms:
        verifier: Any = term.model
        verifier.check(rows)
    held_out = HeldOut(prompts[len(inputs.prompts) :], run.policy, run.mixer)
    return Judge(lambda final=False: Outcome(held_out.evaluate()), held_out)


def evaluate_once(run: Learners, video_folder: Path | None) -> list[float]:
    """The returns of a final evaluation, outside any run."""
    if run.experiment.kind == "prompts":
        return judge_by_prompts(run).evaluate().returns  # type: ignore[misc]
    env = replace(run.experiment.env, replay_path=video_folder or run.experiment.env.replay_path)
    with evaluating(replace(run.experiment, env=env), run.policy, film=env.replay_path is not None) as evaluate:
        return evaluate(final=True).returns


def _film(run: Learners, folder: Path) -> None:
    env = replace(run.experiment.env, replay_path=folder, n_evaluator_episode=run.experiment.env.video_episodes)
    with evaluating(replace(run.experiment, env=env), run.policy, film=True) as evaluate:
        evaluate()
