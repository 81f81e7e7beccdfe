"""Starts the Ray collectors of a run, each with its share of the envs and a policy of its own."""

import copy
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym

from ding.accel.runtime import Runtime
from ding.builder.envs import collecting, collecting_seeds
from ding.builder.experiment import Experiment
from ding.builder.learners import make_runtime, seeded, tuned_for
from ding.compat.env import UserEnvConfig
from ding.core.spec import EnvSpec
from ding.distributed.cluster import ray_session
from ding.envs.manager import EpisodeSeeds
from ding.policy.base import Policy
from ding.policy.team.policy import make_policy
from ding.worker.collector import Collector
from ding.worker.evaluator import quotas
from ding.worker.remote import RemoteSource
from ding.worker.sources import Source


@contextmanager
def remote_source(experiment: Experiment, policy: Policy) -> Iterator[tuple[Source, EpisodeSeeds]]:
    """The source, and the seeds of its envs' episodes."""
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
        RemoteSource(ray, factory, count, policy, experiment.round_length) as source,
    ):
        yield source, factory.seeds()


@dataclasses.dataclass(frozen=True)
class _WorkerFactory:
    """Builds one collector, with its policy and envs. It is sent to that collector's process, and called there."""

    experiment: Experiment
    spec: EnvSpec
    seed: int
    shard: str
    shares: list[int]  # how many envs each collector has
    registered: dict[str, Any]  # brings along an env that was registered in the learner's process

    def _share(self, index: int, generation: int) -> tuple[Experiment, Runtime, int]:
        """A collector's settings and random streams, and the place of its first env among all."""
        env, first_env = self.experiment.env, sum(self.shares[:index])
        env = env.starting_at(first_env) if isinstance(env, UserEnvConfig) else env
        env = dataclasses.replace(env, collector_env_num=self.shares[index])
        runtime = make_runtime(self.experiment.policy, self.seed, f"{self.shard} of collector {index}.{generation}")
        return dataclasses.replace(self.experiment, env=env), runtime, first_env

    def seeds(self) -> EpisodeSeeds:
        """The seeds that the collectors give their episodes. A collector that replaces a dead one has others."""
        by_env = []
        for index, count in enumerate(self.shares):
            experiment, runtime, first_env = self._share(index, 0)
            seeds = collecting_seeds(experiment, runtime, True, first_env)
            by_env += [partial(seeds, env) for env in range(count)]
        return lambda env, episode: by_env[env](episode)

    @contextmanager
    def __call__(self, index: int, generation: int) -> Iterator[tuple[Policy, Collector]]:
        gym.registry.update(self.registered)
        experiment, runtime, first_env = self._share(index, generation)
        with seeded(runtime):
            policy = make_policy(experiment.policy_class, experiment.policy, self.spec, runtime, experiment.model)
        with tuned_for(policy), collecting(experiment, policy, True, first_env) as collector:
            yield policy, collector
