"""The parts of a run that learns from a file of steps. Its env, if it has one, may be stepped only to evaluate."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from ding.builder.first_weights import required_path
from ding.builder.from_envs import EnvData, fingerprint_of
from ding.builder.run_config import RunConfig, within
from ding.core.fingerprints import Fingerprints
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.data.demos.base import Demos, as_steps
from ding.data.demos.checks import fit_to_env
from ding.data.demos.loading import load_demos, name_of
from ding.data.demos.time_limits import with_unknown_limit
from ding.envs.absent import AbsentEnvConfig
from ding.policy.base import Policy
from ding.reward_model.diagnostics import ROWS
from ding.utils.log import logger
from ding.worker.sources import DemoSource, Source

KEY = "policy.collect.data_path"


class FileData(EnvData):
    """Only training needs the file: the policy can be evaluated without it."""

    state_only = False

    def _read(self) -> Demos:
        config = self.experiment.policy
        options = {"columns": config.columns, "trust_pickle": config.trust_pickle, "state_only": self.state_only}
        return load_demos(required_path(config.data_path, KEY), **options)

    @cached_property
    def _dataset(self) -> Demos:
        return self._fitted(self._read(), self.spec)

    def _fitted(self, demos: Demos, spec: EnvSpec) -> Demos:
        return fit_to_env(demos, spec, name_of(self.experiment.policy.data_path), self.state_only)

    def _probe(self) -> EnvSpec:
        if not isinstance(env := self.experiment.env, AbsentEnvConfig):
            return super()._probe()
        demos = self._read()
        spec = env.with_spaces_of(demos.obs, demos.action).probe()
        source = name_of(self.experiment.policy.data_path)
        self._dataset = self._fitted(demos if spec.horizon else with_unknown_limit(demos, source), spec)
        logger.info("There is no env, so the policy acts in %s. env.action_space can set that.", spec.action_space)
        return spec

    def _play_at_random(self, policy: Policy) -> Columns:
        """Without an env, some of the dataset stands in for random play."""
        if not isinstance(self.experiment.env, AbsentEnvConfig):
            return super()._play_at_random(policy)
        return {name: column[:ROWS, None] for name, column in as_steps(self._dataset).items()}

    def fingerprints(self) -> Fingerprints:
        dataset = self._dataset
        return super().fingerprints() | {KEY: fingerprint_of(self.experiment.policy.data_path, dataset)}


class DatasetData(FileData):
    """For a policy that is shown the whole file in each round, and reads no reward."""

    def demonstrations(self) -> Demos:
        return self._dataset

    def run_config(self) -> RunConfig:
        return within(self.experiment.run, self.experiment.policy.total_updates(len(self._dataset)), None)

    @contextmanager
    def source(self, policy: Policy) -> Iterator[Source]:
        yield DemoSource(self._dataset)
