"""Builds a run's policy and reward models, once all that could refuse them has been checked."""

import numbers

import torch

from ding.accel.cpu import tuned_cpu
from ding.accel.runtime import Runtime
from ding.builder.envs import random_steps_of
from ding.builder.experiment import Experiment
from ding.builder.rewards import build_mixer, load_reward_inputs, reward_mismatches
from ding.core.errors import InputError, Problems
from ding.core.registry import POLICY_REGISTRY
from ding.distributed import ranks
from ding.policy.base import Policy
from ding.reward_model.mixer import Mixer
from ding.utils.log import logger
from ding.utils.seeding import seed_globals


def build_learners(experiment: Experiment, seed: int, shard: str = "") -> tuple[Policy, Mixer]:
    """Raises one `InputError` for all that disagrees with the env or the machine."""
    seed, problems = checked_seed(seed), Problems(experiment.source)
    with problems.caught():
        spec = experiment.env.probe()
    problems.raise_any()

    overflows = experiment.policy.overflows(experiment.env.collector_env_num)
    for problem in (*experiment.policy.mismatches(spec), *overflows, *reward_mismatches(experiment, spec)):
        problems.add(problem)
    with problems.caught():
        runtime = _runtime(experiment, seed, shard or ranks.place.shard)
    reward_inputs = load_reward_inputs(experiment, spec, problems)
    problems.raise_any()

    seed_globals(runtime.seed)
    with tuned_cpu(0), torch.enable_grad():  # the number of threads changes an orthogonal initialisation's last bits
        kind = str(experiment.create.policy_type)
        policy = POLICY_REGISTRY[kind](experiment.policy, spec, runtime, experiment.model)
        random_steps = random_steps_of(experiment, policy) if experiment.rewards else {}
        mixer = build_mixer(experiment, policy, reward_inputs, random_steps)
    if runtime.shard:  # all processes start from the same weights, but their envs must not share noise
        seed_globals(int(runtime.rng("globals").integers(2**32)))
    return policy, mixer


def checked_seed(seed: int) -> int:
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    return int(seed)


def device_for(cuda: bool) -> torch.device:
    if cuda and not torch.cuda.is_available():
        logger.warning("policy.cuda is True, but there is no GPU: using the CPU.")
    return torch.device("cuda" if cuda and torch.cuda.is_available() else "cpu")


def _runtime(experiment: Experiment, seed: int, shard: str) -> Runtime:
    config, device = experiment.policy, device_for(experiment.policy.cuda)
    on_gpu = device.type == "cuda"
    if config.executor == ("onnx" if on_gpu else "cuda_graph"):
        needs = "runs on the CPU: set policy.cuda=False" if on_gpu else "needs a GPU, and policy.cuda=True"
        raise InputError(f"policy.executor is {config.executor!r}, which {needs}.")
    return Runtime(seed, device, config.executor, shard=shard)
