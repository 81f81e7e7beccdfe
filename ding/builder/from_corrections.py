"""The parts of a run that learns from an expert's labels for the states that it reaches itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ding.builder.envs import collecting
from ding.builder.from_envs import EnvData
from ding.builder.run_config import RunConfig, within
from ding.policy.base import Policy
from ding.worker.corrections import CorrectedSource
from ding.worker.sources import Source

LABELS_FILE = "expert_labels.npz"


class CorrectedData(EnvData):
    def run_config(self) -> RunConfig:
        """After each collection come the updates that the policy would make on a file of all the labels so far."""
        plan, envs = self.experiment.corrections, self.experiment.env.collector_env_num
        rows = -(-plan.steps_a_round // envs) * envs
        updates = sum(self.experiment.policy.total_updates(rows * count) for count in range(1, plan.rounds + 1))
        return within(self.experiment.run, updates, None)

    @contextmanager
    def source(self, policy: Policy) -> Iterator[Source]:
        experiment, runtime = self.experiment, policy.runtime
        with collecting(experiment, policy, training=False) as collector:
            rng = runtime.rng("corrections")
            self._source = CorrectedSource(
                collector, experiment.corrections, experiment.policy.epochs, runtime.clock, rng
            )
            yield self._source

    def export(self, policy: Policy, folder: Path) -> None:
        if (demos := self._source.labelled()) is not None:
            demos.save(folder / LABELS_FILE)
