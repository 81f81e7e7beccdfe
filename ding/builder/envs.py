"""Starts a run's envs, each set with its own seeds and actor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ding.accel.runtime import Runtime
from ding.builder.experiment import Experiment
from ding.builder.simulators import borrowed, on_host, policy_player, random_steps_in
from ding.core.errors import InputError, RunError, describe
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.data.demos.base import Demos, first_steps
from ding.data.demos.checks import fit_to_env
from ding.envs.config import EnvConfig, Role
from ding.envs.manager import EnvManager, EpisodeSeeds, ManagerType
from ding.envs.rendering import picture
from ding.model.actions import action_head
from ding.policy.base import Policy
from ding.reward_model import diagnostics
from ding.utils.seeding import keeping_global_states, stream
from ding.worker.batched import Player
from ding.worker.collector import Collector
from ding.worker.distance import ExpertDistance
from ding.worker.evaluator import Evaluator, Outcome, evaluate, evaluate_in_simulator, evaluation_seeds
from ding.worker.random_play import RandomActor
from ding.worker.recorder import record_episodes, record_in_simulator, record_steps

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
    if policy.spec.copies:
        raise InputError(f"The env {policy.spec.name} is a vector env, but DAgger, BCO and Ray need a single one.")
    manager = "base" if experiment.create.manager == "native" else experiment.create.manager
    with _start(experiment.env, manager, count, seeds, "train" if training else "record") as envs:
        yield Collector(envs, partial(policy.act, explore=training or policy.stochastic), policy.runtime.timer)


def simulator_seeds(runtime: Runtime) -> Callable[[], int]:
    """Of each reset of a simulator for training."""
    return partial(_first_seed, "training", runtime.rng("envs"))


def record_policy(experiment: Experiment, policy: Policy, count: int, by_episode: bool) -> Demos:
    """So many of its steps, or of its episodes."""
    limit = experiment.env.max_eval_steps
    if not policy.spec.copies:
        with collecting(experiment, policy, training=False) as collector:
            return record_episodes(collector, count, limit) if by_episode else record_steps(collector, count)
    with borrowed(experiment.env) as simulator:
        player, rng = policy_player(simulator, policy, policy.stochastic), policy.runtime.rng("envs")
        wave = count if by_episode else min(simulator.count, -(-count // (policy.spec.horizon or 100)))
        parts = [record_in_simulator(player, int(rng.integers(2**30, 2**31 - wave)), wave, limit)]
        while not by_episode and sum(map(len, parts)) < count:
            parts.append(record_in_simulator(player, int(rng.integers(2**30, 2**31 - wave)), wave, limit))
    return Demos.concatenate(parts) if by_episode else first_steps(Demos.concatenate(parts), count)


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

    def first_seed(final: bool) -> int:
        use = "final evaluation" if final else "evaluation"
        return _first_seed(use, stream(seed, use)) if config.seeding == "separate" else seed

    episodes, limit = config.n_evaluator_episode, config.max_eval_steps
    if policy.spec.copies and not film:
        with borrowed(config) as simulator:
            player = policy_player(simulator, policy, explore=False)
            yield lambda final=False: evaluate_in_simulator(player, first_seed(final), episodes, limit, distance, final)
        return

    def play(final: bool = False) -> Outcome:
        envs.seeds = evaluation_seeds(first_seed(final), count)
        return evaluate(collector, episodes, limit, distance, config.info_metric, final)

    seeds = evaluation_seeds(first_seed(False), count)
    with _start(config, manager, count, seeds, "film" if film else "evaluate") as envs:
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
    config, count = experiment.env, spec.copies or min(episodes, experiment.env.collector_env_num)
    legal = RandomActor(spec, count, seed).made_legal

    def actor(obs: np.ndarray, **mask: np.ndarray) -> Columns:
        return {"action": legal(act(obs), obs, **mask)}

    if spec.copies:
        with borrowed(config) as simulator:
            demos = record_in_simulator(Player(simulator, on_host(actor)), seed, episodes, config.max_eval_steps)
    else:
        with _start(config, _plain(experiment), count, evaluation_seeds(seed, count), "train") as envs:
            demos = record_episodes(Collector(envs, actor), episodes, config.max_eval_steps)
    return fit_to_env(demos, spec, "The episodes")


def random_steps_of(experiment: Experiment, spec: EnvSpec, run_seed: int) -> Columns:
    """A uniformly random policy's, for comparison. They are neither trained on nor counted."""
    count = 2 if experiment.env.evaluates and experiment.rewards else 1  # the simulator may allow only one instance
    seed = int(stream(run_seed, "random steps").integers(2**31, 2**32))
    if spec.copies:
        return random_steps_in(experiment.env, spec, seed, diagnostics.ROWS)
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
