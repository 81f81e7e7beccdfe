"""The parts of a run that learns from an expert's labels for the states that it reaches itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from ding.builder.envs import collecting
from ding.builder.first_weights import demos_to_clone
from ding.builder.from_dataset import KEY
from ding.builder.from_envs import EnvData, fingerprint_of
from ding.builder.run_config import RunConfig, within
from ding.core.fingerprints import Fingerprints
from ding.data.demos.base import Demos, as_steps
from ding.policy.base import Policy
from ding.worker.corrections import CorrectedSource
from ding.worker.sources import Source

LABELS_FILE = "expert_labels.npz"


class CorrectedData(EnvData):
    @cached_property
    def _given(self) -> Demos | None:
        """The demonstrations that it starts from."""
        config = self.experiment.policy
        return None if config.data_path is None else demos_to_clone(config.data_path, KEY, self.spec, config)

    def fingerprints(self) -> Fingerprints:
        path = self.experiment.policy.data_path
        return super().fingerprints() | ({} if path is None else {KEY: fingerprint_of(path, self._given)})

    def run_config(self) -> RunConfig:
        """After each collection come the updates that the policy would make on a file of all the labels so far."""
        plan, envs = self.experiment.corrections, self.experiment.env.collector_env_num
        rows, given = -(-plan.steps_a_round // envs) * envs, len(self._given or ())
        updates = sum(self.experiment.policy.total_updates(given + rows * count) for count in range(1, plan.rounds + 1))
        return within(self.experiment.run, updates, None)

    @contextmanager
    def source(self, policy: Policy) -> Iterator[Source]:
        experiment, runtime = self.experiment, policy.runtime
        with collecting(experiment, policy, training=False) as collector:
            rng, given = runtime.rng("corrections"), as_steps(self._given) if self._given else {}
            self._source = CorrectedSource(
                collector, experiment.corrections, experiment.policy.epochs, runtime.clock, rng, given
            )
            yield self._source

    def export(self, policy: Policy, folder: Path) -> None:
        if (demos := self._source.labelled()) is not None:
            demos.save(folder / LABELS_FILE)
