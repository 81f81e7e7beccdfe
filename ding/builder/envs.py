"""Starts a run's envs, each set with its own seeds and actor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ding.accel.runtime import Runtime
from ding.builder.experiment import Experiment
from ding.core.errors import InputError, RunError, describe
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.data.demos.base import Demos
from ding.data.demos.checks import fit_to_env
from ding.envs.config import EnvConfig, Role
from ding.envs.manager import EnvManager, EpisodeSeeds, ManagerType
from ding.envs.rendering import picture
from ding.model.actions import action_head
from ding.policy.base import Policy
from ding.reward_model import diagnostics
from ding.utils.seeding import keeping_global_states, stream
from ding.worker.collector import Collector
from ding.worker.distance import ExpertDistance
from ding.worker.evaluator import Evaluator, Outcome, evaluate, evaluation_seeds
from ding.worker.random_play import RandomActor
from ding.worker.recorder import record_episodes

_LOWEST_SEEDS = {"evaluation": 2**27, "final evaluation": 2**28, "training": 2**29}
"""Each use has the seeds from its own up to the next one's, so no two uses share a start, whatever the runs' seeds.

Users' own seeds lie below these, those of recordings from 2**30 up, and those of random play from 2**31.
"""


def _first_seed(use: str, rng: np.random.Generator) -> int:
    return int(rng.integers(lowest := _LOWEST_SEEDS[use], 3 * lowest // 2))


def collecting_seeds(experiment: Experiment, runtime: Runtime, training: bool, first_env: int = 0) -> EpisodeSeeds:
    """With `dynamic_seed`, each episode has its own seed. Else env i has seed + i."""
    rng, is_separate = runtime.rng("envs"), training and experiment.env.seeding == "separate"
    first = _first_seed("training", rng) if is_separate else int(rng.integers(2**30, 2**31))
    if experiment.dynamic_seed:
        return evaluation_seeds(first, experiment.env.collector_env_num)
    return lambda env, _: runtime.seed + first_env + env


@contextmanager
def collecting(experiment: Experiment, policy: Policy, training: bool, first_env: int = 0) -> Iterator[Collector]:
    seeds, count = collecting_seeds(experiment, policy.runtime, training, first_env), experiment.env.collector_env_num
    with _start(experiment.env, experiment.create.manager, count, seeds, "train" if training else "record") as envs:
        yield Collector(envs, partial(policy.act, explore=training or policy.stochastic), policy.runtime.timer)


@contextmanager
def evaluating(
    experiment: Experiment, policy: Policy, film: bool = False, distance: ExpertDistance | None = None
) -> Iterator[Evaluator]:
    """Episodes that are filmed are played one after another, so that none is filmed and not counted."""
    config = experiment.env
    if not config.n_evaluator_episode:
        raise InputError("env.n_evaluator_episode is 0, so there is no episode to evaluate on. Set it to 1 or more.")
    count = 1 if film else min(max(config.evaluator_env_num, 1), config.n_evaluator_episode)
    seed, manager = policy.runtime.seed, "base" if film else _plain(experiment)

    def seeds(use: str) -> EpisodeSeeds:
        return evaluation_seeds(_first_seed(use, stream(seed, use)) if config.seeding == "separate" else seed, count)

    def play(final: bool = False) -> Outcome:
        envs.seeds = seeds("final evaluation" if final else "evaluation")
        return evaluate(
            collector, config.n_evaluator_episode, config.max_eval_steps, distance, config.info_metric, final
        )

    with _start(config, manager, count, seeds("evaluation"), "film" if film else "evaluate") as envs:
        collector = Collector(envs, partial(policy.act, explore=False))
        yield play


def film_again(env: gym.Env, seed: int, before: np.ndarray, during: np.ndarray) -> tuple[list[Any], Any, float]:
    """An episode's frames after the actions `before`, its last observation, and the frames a second."""
    env.unwrapped.render_mode, frames = "rgb_array", []
    head = action_head(env.action_space)
    with keeping_global_states():
        env.reset(seed=seed)
        for step, action in enumerate([*before, *during]):
            obs = env.step(head.single(action))[0]
            if step >= len(before):
                frames.append(picture(env))
    return frames, obs, env.metadata.get("render_fps") or 30


def play_episodes(experiment: Experiment, spec: EnvSpec, act: Callable[..., Any], episodes: int, seed: int) -> Demos:
    """Of an actor other than the policy. Their steps are not counted."""
    count = min(episodes, experiment.env.collector_env_num)
    with _start(experiment.env, _plain(experiment), count, evaluation_seeds(seed, count), "train") as envs:
        legal = RandomActor(spec, count, seed).made_legal
        collector = Collector(envs, lambda obs, **mask: {"action": legal(act(obs), obs, **mask)})
        return fit_to_env(record_episodes(collector, episodes, experiment.env.max_eval_steps), spec, "The episodes")


def random_steps_of(experiment: Experiment, spec: EnvSpec, run_seed: int) -> Columns:
    """A uniformly random policy's, for comparison. They are neither trained on nor counted."""
    count = 2 if experiment.env.evaluates and experiment.rewards else 1  # the simulator may allow only one instance
    seed = int(stream(run_seed, "random steps").integers(2**31, 2**32))
    with _start(experiment.env, _plain(experiment), count, evaluation_seeds(seed, count), "train") as envs:
        return Collector(envs, RandomActor(spec, count, seed)).collect(diagnostics.ROWS // count)


def _start(config: EnvConfig, manager: ManagerType, count: int, seeds: EpisodeSeeds, role: Role) -> EnvManager:
    """One env has been made and closed before, so a failure here is likely to come of having several."""
    config.require_same_env()
    try:
        return EnvManager.start(config, manager, count, seeds, role)
    except InputError:
        raise
    except Exception as error:  # a user's env can raise anything
        cause = (
            str(error) if isinstance(error, RunError) else f"The env {config.name} cannot be made: {describe(error)}"
        )
        hint = " If it allows only one instance at a time, set env.collector_env_num=1 and env.evaluator_env_num=0."
        raise RunError(cause.rstrip(".") + "." + hint) from error


def _plain(experiment: Experiment) -> ManagerType:
    """Only collection may use another library's envs."""
    return "subprocess" if experiment.create.manager == "subprocess" else "base"
