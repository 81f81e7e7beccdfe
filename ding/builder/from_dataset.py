"""The parts of a run that learns from a file of steps. Its env is stepped only to evaluate the policy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from ding.builder.first_weights import demos_to_clone
from ding.builder.from_envs import EnvData, fingerprint_of
from ding.builder.run_config import RunConfig, within
from ding.core.fingerprints import Fingerprints
from ding.data.demos.base import Demos
from ding.policy.base import Policy
from ding.worker.sources import DemoSource, Source

_KEY = "policy.collect.data_path"


class DatasetData(EnvData):
    @cached_property
    def _dataset(self) -> Demos:
        """Only training needs it: the policy can be evaluated without the file."""
        config = self.experiment.policy
        return demos_to_clone(config.data_path, _KEY, self.spec, config)

    def fingerprints(self) -> Fingerprints:
        dataset = self._dataset
        return super().fingerprints() | {_KEY: fingerprint_of(self.experiment.policy.data_path, dataset)}

    def demonstrations(self) -> Demos:
        return self._dataset

    def run_config(self) -> RunConfig:
        return within(self.experiment.run, self.experiment.policy.total_updates(len(self._dataset)), None)

    @contextmanager
    def source(self, policy: Policy) -> Iterator[Source]:
        yield DemoSource(self._dataset)
