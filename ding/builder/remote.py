"""Starts the Ray collectors of a run, each with its share of the envs and a policy of its own."""

import copy
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from ding.builder.envs import collecting
from ding.builder.experiment import Experiment
from ding.builder.policies import make_runtime, seeded, tuned_for
from ding.core.spec import EnvSpec
from ding.distributed.cluster import ray_session
from ding.policy.base import Policy
from ding.worker.collector import Collector
from ding.worker.evaluator import quotas
from ding.worker.remote import RemoteSource
from ding.worker.sources import Source


@contextmanager
def remote_source(experiment: Experiment, policy: Policy, round_length: int) -> Iterator[Source]:
    env, count = experiment.env, min(experiment.run.workers or 4, experiment.env.collector_env_num)
    acting = dataclasses.replace(  # a collector's node may have no GPU
        experiment,
        policy=dataclasses.replace(experiment.policy, cuda=False, executor="eager"),
        model=None if experiment.model is None else copy.deepcopy(experiment.model).cpu(),
        rewards=(),
    )
    registered = {name: gym.registry[name] for name in [env.name] if name in gym.registry}
    shares = quotas(env.collector_env_num, count)
    factory = _WorkerFactory(acting, policy.spec, policy.runtime.seed, policy.runtime.shard, shares, registered)
    with (
        ray_session(experiment.run.ray_address) as ray,
        RemoteSource(ray, factory, count, policy, round_length) as source,
    ):
        yield source


@dataclasses.dataclass(frozen=True)
class _WorkerFactory:
    """It is called in a Ray collector's process."""

    experiment: Experiment
    spec: EnvSpec
    seed: int
    shard: str
    shares: list[int]  # how many envs each collector has
    registered: dict[str, Any]  # brings along an env that was registered in the learner's process

    @contextmanager
    def __call__(self, index: int, generation: int) -> Iterator[tuple[Policy, Collector]]:
        gym.registry.update(self.registered)
        env = dataclasses.replace(self.experiment.env, collector_env_num=self.shares[index])
        experiment = dataclasses.replace(self.experiment, env=env)
        runtime = make_runtime(experiment.policy, self.seed, f"{self.shard} of collector {index}.{generation}")
        with seeded(runtime):
            policy = experiment.policy_class(experiment.policy, self.spec, runtime, experiment.model)
        with tuned_for(policy), collecting(experiment, policy, True, first_env=sum(self.shares[:index])) as collector:
            yield policy, collector
