"""Starts a run's envs, each set with its own seeds and actor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from gymnasium.vector.utils import batch_space

from ding.accel.cpu import tuned_cpu
from ding.builder.experiment import Experiment
from ding.core.types import Columns
from ding.envs.config import Role
from ding.envs.manager import EnvManager, ManagerType
from ding.policy.base import Policy
from ding.reward_model import diagnostics
from ding.utils.seeding import stream
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluate, evaluation_seeds


@contextmanager
def collecting(
    experiment: Experiment, policy: Policy, training: bool, dynamic_seed: bool = True, first_env: int = 0
) -> Iterator[Collector]:
    """With `dynamic_seed`, each episode has its own seed, far from those of evaluation. Else env i has seed + i."""
    seed, count = policy.runtime.seed, experiment.env.collector_env_num
    offset = int(policy.runtime.rng("envs").integers(2**30, 2**31))
    seeds = evaluation_seeds(offset, count) if dynamic_seed else lambda env, _: seed + first_env + env
    role: Role = "train" if training else "record"
    with EnvManager.start(experiment.env, experiment.create.manager, count, seeds, role) as envs, tuned_for(policy):
        yield Collector(envs, partial(policy.act, explore=training or policy.stochastic), policy.runtime.timer)


@contextmanager
def evaluating(experiment: Experiment, policy: Policy, film: bool = False) -> Iterator[Callable[[], list[float]]]:
    """Episodes that are filmed are played one after another, so that none is filmed and not counted."""
    config = experiment.env
    count = 1 if film else min(config.evaluator_env_num, config.n_evaluator_episode)
    seeds, manager = evaluation_seeds(policy.runtime.seed, count), "base" if film else _plain(experiment)
    with EnvManager.start(config, manager, count, seeds, "film" if film else "evaluate") as envs, tuned_for(policy):
        collector = Collector(envs, partial(policy.act, explore=False))
        yield partial(evaluate, collector, config.n_evaluator_episode, config.max_eval_steps)


def random_steps_of(experiment: Experiment, policy: Policy) -> Columns:
    """A uniformly random policy's, for comparison. They are neither trained on nor counted."""
    seed = int(stream(policy.runtime.seed, "random steps").integers(2**31, 2**32))
    actions = batch_space(policy.spec.action_space, 2)
    actions.seed(seed)
    with EnvManager.start(experiment.env, _plain(experiment), 2, evaluation_seeds(seed, 2), "train") as envs:
        return Collector(envs, lambda _: {"action": actions.sample()}).collect(diagnostics.ROWS // 2)


def _plain(experiment: Experiment) -> ManagerType:
    """Only collection may use another library's envs."""
    return "subprocess" if experiment.create.manager == "subprocess" else "base"


@contextmanager
def tuned_for(policy: Policy) -> Iterator[None]:
    with tuned_cpu(sum(parameter.numel() for parameter in policy.model.parameters())), torch.enable_grad():
        yield
