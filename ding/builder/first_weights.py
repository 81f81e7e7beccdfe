"""The weights that training starts from: a checkpoint's, or a clone of the expert."""

import copy
import dataclasses

from ding.builder.experiment import Experiment
from ding.compat.weights import load_weights
from ding.core.errors import InputError
from ding.core.spec import EnvSpec
from ding.core.types import RingPlan
from ding.data.demos.base import Demos
from ding.data.demos.checks import load_for_env
from ding.data.demos.loading import DemoInput
from ding.data.replay.expert_mix import one_env, recorded_replay
from ding.policy.base import Policy
from ding.policy.config import PolicyConfig
from ding.policy.warm_start import clone
from ding.utils.checkpoint import read_checkpoint
from ding.utils.log import logger


def load_reference(policy: Policy) -> None:
    """The frozen policy that this one is to stay near, if its config names one."""
    if path := policy.config.reference_checkpoint:
        policy.reference = type(policy)(policy.config, policy.spec, policy.runtime, copy.deepcopy(policy.user_model))
        load_weights(policy.reference, read_checkpoint(path), path)


def set_first_weights(experiment: Experiment, policy: Policy, to_clone: Demos | None) -> None:
    if (path := experiment.run.start_from) is not None:
        load_weights(policy, read_checkpoint(path), path, for_training=True)
    if to_clone is not None:
        logger.info("Cloned the expert, to a loss of %.3g.", _clone(policy, to_clone))


def _clone(policy: Policy, demos: Demos) -> float:
    config, runtime, plan = policy.config, policy.runtime, policy.replay_plan(1, on_policy=False)
    if not isinstance(plan, RingPlan):
        plan = RingPlan(capacity=0, warm_up=0, length=1, windows=0)
    plan = dataclasses.replace(plan, windows=config.batch_size)
    expert = recorded_replay(one_env(demos), plan, runtime.rng("cloning"), runtime.tensor)
    for start in range(0, len(demos), rows := max(2**18 // demos.obs[0].size, 1)):  # statistics take float64 copies
        policy.encoder.update(runtime.tensor(demos.obs[start : start + rows]))
    return clone(policy, (window for _ in range(config.clone_updates) for window in expert.draws()))


def demos_to_clone(path: DemoInput | None, key: str, spec: EnvSpec, config: PolicyConfig) -> Demos:
    return load_for_env(required_path(path, key), spec, columns=config.columns, trust_pickle=config.trust_pickle)


def required_path(path: DemoInput | None, key: str) -> DemoInput:
    if path is None:
        raise InputError(f"{key} is missing. It is the file of recorded steps to learn from.")
    return path
