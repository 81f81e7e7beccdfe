"""Puts the parts of a training run together, and hands them to the loop."""

import copy
import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym

from ding.builder.envs import collecting, evaluating, tuned_for
from ding.builder.experiment import Experiment
from ding.builder.first_weights import demos_to_clone, set_first_weights
from ding.builder.learners import build_learners
from ding.core.types import RingPlan
from ding.data.replay.ring import make_replay, step_bytes
from ding.distributed import ranks
from ding.distributed.cluster import ray_session
from ding.pipeline import loop
from ding.pipeline.job import Job
from ding.policy.base import Policy
from ding.policy.offline.bc import BCConfig
from ding.reward_model import diagnostics
from ding.utils.files import require_writable
from ding.utils.log import logger
from ding.utils.memory import require_room
from ding.worker.collector import Collector
from ding.worker.evaluator import quotas
from ding.worker.remote import RemoteSource
from ding.worker.sources import DemoSource, EnvSource, Source


class Outcome(NamedTuple):
    policy: Policy
    reached_stop_value: bool


def run_training(experiment: Experiment, seed: int, on_policy: bool, dynamic_seed: bool = True) -> Outcome:
    with ranks.joined(experiment.run.multi_gpu, experiment.policy.cuda):
        return _train(experiment, seed, on_policy, dynamic_seed)


def _train(experiment: Experiment, seed: int, on_policy: bool, dynamic_seed: bool) -> Outcome:
    """Build everything that can be refused, and only then start envs and make the folder."""
    policy, mixer = build_learners(experiment, seed)
    runtime, run, config = policy.runtime, experiment.run, experiment.policy
    require_writable(run.exp_name)

    round_length = config.round_length(experiment.env.collector_env_num)
    plan = policy.replay_plan(round_length, on_policy or config.on_policy)
    if on_policy and isinstance(plan, RingPlan):
        logger.warning("%r cannot learn from one rollout, so it keeps its replay.", experiment.create.policy_type)
    if isinstance(plan, RingPlan):
        size = plan.capacity * step_bytes(policy.spec, frames_shared=bool(policy.encoder.images))
        require_room(size, f"policy.other.replay_buffer.replay_buffer_size is {plan.capacity:,}, which")
    replay = mixer.wrap(make_replay(plan, runtime.rng("replay"), runtime.tensor, pixels=bool(policy.encoder.images)))

    with ExitStack() as stack:
        stack.enter_context(tuned_for(policy))
        set_first_weights(experiment, policy, mixer)
        source: Source
        if isinstance(config, BCConfig):
            demos = demos_to_clone(policy, config.data_path, "policy.collect.data_path")
            updates = config.epochs * config.split(len(demos))[1]
            source, run = DemoSource(demos), dataclasses.replace(run, max_train_iter=min(run.max_train_iter, updates))
        elif experiment.create.collector == "ray":
            source = stack.enter_context(_remote_source(experiment, policy, round_length, dynamic_seed))
        else:
            collector = stack.enter_context(collecting(experiment, policy, training=True, dynamic_seed=dynamic_seed))
            source = EnvSource(collector, round_length, runtime.clock)
        job = Job(
            config=run,
            pair=experiment.as_pair(),
            source=source,
            replay=replay,
            policy=policy,
            reward_model=mixer,
            evaluate=stack.enter_context(evaluating(experiment, policy)),
            stop_value=experiment.env.stop_value,
            diagnostics=diagnostics.Diagnostics(mixer) if mixer.learned else None,
        )
        with loop.monitor_for(job) as monitor:
            loop.train(job, monitor)
    return Outcome(policy, monitor.solved)


@contextmanager
def _remote_source(experiment: Experiment, policy: Policy, round_length: int, dynamic_seed: bool) -> Iterator[Source]:
    runtime, env = policy.runtime, experiment.env
    count = min(experiment.run.workers or 4, env.collector_env_num)
    specs = {name: gym.registry[name] for name in [env.name] if name in gym.registry}
    if experiment.model is not None:  # a collector's node may have no GPU
        experiment = dataclasses.replace(experiment, model=copy.deepcopy(experiment.model).cpu())
    worker_factory = partial(_worker_factory, experiment, runtime.seed, runtime.shard, count, dynamic_seed, specs)
    with (
        ray_session(experiment.run.ray_address) as ray,
        RemoteSource(ray, worker_factory, count, policy, round_length) as source,
    ):
        yield source


@contextmanager
def _worker_factory(
    experiment: Experiment,
    seed: int,
    shard: str,
    workers: int,
    dynamic_seed: bool,
    specs: dict[str, Any],
    index: int,
    generation: int,
) -> Iterator[tuple[Policy, Collector]]:
    """In a Ray collector's process. `specs` bring along an env that was registered in the learner's."""
    gym.registry.update(specs)
    shares = quotas(experiment.env.collector_env_num, workers)
    env = dataclasses.replace(experiment.env, collector_env_num=shares[index])
    acting = dataclasses.replace(experiment.policy, cuda=False, executor="eager")
    experiment = dataclasses.replace(experiment, env=env, policy=acting, rewards=())
    policy, _ = build_learners(experiment, seed, f"{shard} of collector {index}.{generation}")
    with collecting(experiment, policy, True, dynamic_seed, first_env=sum(shares[:index])) as collector:
        yield policy, collector
