"""The parts of a run that clones demonstrations without actions, which it infers from its own play."""

from collections.abc import Iterator
from contextlib import contextmanager

from ding.builder.envs import collecting
from ding.builder.experiment import Experiment
from ding.builder.from_dataset import DatasetData
from ding.builder.policies import seeded
from ding.builder.run_config import RunConfig
from ding.core.errors import Problems
from ding.distributed import ranks
from ding.policy.base import Policy
from ding.worker.inverse import InferredActions, InverseModel
from ding.worker.sources import Source


class ObservedData(DatasetData):
    state_only = True

    def __init__(self, experiment: Experiment, problems: Problems) -> None:
        super().__init__(experiment, problems)
        if ranks.place.size > 1 or experiment.create.collector == "ray":
            problems.add("bco plays its episodes in one process, so it cannot go with policy.multi_gpu or Ray.")

    def run_config(self) -> RunConfig:
        return self.experiment.run

    @contextmanager
    def source(self, policy: Policy) -> Iterator[Source]:
        experiment, runtime = self.experiment, policy.runtime
        assert experiment.bco is not None
        with seeded(runtime):
            model = InverseModel(experiment.bco, self.spec, runtime)
        with collecting(experiment, policy, training=True) as collector:
            yield InferredActions(collector, model, self._dataset, experiment.policy.epochs)
