"""Builds a run's policy and reward models, once all that could refuse them has been checked."""

from typing import Any

from ding.builder.data import Data
from ding.builder.experiment import Experiment
from ding.builder.from_corrections import CorrectedData
from ding.builder.from_dataset import DatasetData
from ding.builder.from_envs import EnvData
from ding.builder.from_observations import ObservedData
from ding.builder.from_prompts import PromptData
from ding.builder.from_replayed import ReplayedData
from ding.builder.policies import device_mismatches, make_runtime, seeded
from ding.core.errors import Problems
from ding.core.types import DataKind
from ding.distributed import ranks
from ding.policy.datasets import ReplayedSettings
from ding.reward_model.mixer import Mixer

DATA_KINDS: dict[DataKind, type[Data]] = {"envs": EnvData, "dataset": DatasetData, "prompts": PromptData}


def _kind(experiment: Experiment) -> type[Data]:
    if experiment.corrections:
        return CorrectedData
    if experiment.bco:
        return ObservedData
    if isinstance(experiment.policy, ReplayedSettings) and experiment.policy.replays_dataset:
        return ReplayedData
    return DATA_KINDS[experiment.policy_class.data]


def read_data(experiment: Experiment) -> Data:
    """The kind that the policy declares. Raises one `InputError` for all that disagrees with it or with the machine."""
    problems = Problems(experiment.source)
    data = _kind(experiment)(experiment, problems)
    for problem in device_mismatches(experiment.policy, experiment.device):
        problems.add(problem)
    problems.raise_any()
    return data


def build_learners(experiment: Experiment, seed: int | None, data: Data | None = None) -> tuple[Any, Mixer]:
    data = data or read_data(experiment)
    seed = (experiment.run.seed or 0) if seed is None else seed
    runtime = make_runtime(experiment.policy, seed, ranks.place.shard, experiment.model)
    with seeded(runtime):
        policy = data.make_policy(runtime)
        return policy, data.make_mixer(policy)
