"""Makes a run's policy and reward models from its seed, and gives the policy its first weights."""

import copy
import numbers
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from ding.accel.cpu import tuned_cpu
from ding.accel.runtime import Runtime
from ding.builder.envs import random_steps_of
from ding.builder.experiment import Experiment, device_for
from ding.builder.inputs import Inputs, read_inputs
from ding.builder.rewards import build_mixer
from ding.compat.weights import load_weights
from ding.core.errors import InputError
from ding.core.types import Columns, RingPlan
from ding.data.replay.recorded import Recorded, one_env
from ding.distributed import ranks
from ding.envs.absent import AbsentEnvConfig
from ding.llm.model import LanguageModel
from ding.policy.base import Policy
from ding.policy.improving.sequence_rl import SequenceRLPolicy
from ding.policy.team.policy import make_policy
from ding.policy.warm_start import clone
from ding.reward_model import diagnostics
from ding.reward_model.mixer import Mixer
from ding.utils.checkpoint import read_checkpoint
from ding.utils.log import logger
from ding.utils.seeding import seed_globals


@dataclass(frozen=True)
class Learners:
    """A policy and its reward models, and what they were made from."""

    experiment: Experiment
    inputs: Inputs
    policy: Any  # a Policy, or a language model's
    mixer: Mixer
    random_steps: Columns  # a uniformly random policy's, if a reward model needed them


def build_learners(experiment: Experiment, seed: int | None, inputs: Inputs | None = None) -> Learners:
    inputs = inputs or read_inputs(experiment, training=False)
    config, random_steps = experiment.policy, {}
    runtime = make_runtime(config, experiment.run.seed_or(seed), ranks.place.shard, experiment.model)
    with seeded(runtime):
        if experiment.kind == "prompts":
            model = LanguageModel(config, runtime.device, experiment.model, experiment.tokenizer, experiment.env.chat)
            policy = experiment.policy_class(config, model, runtime)
        else:
            policy = make_policy(experiment.policy_class, config, inputs.spec, runtime, experiment.model)
            random_steps = play_at_random(experiment, inputs, runtime.seed) if experiment.rewards else {}
        mixer = build_mixer(experiment, policy, inputs.of_rewards, random_steps)
    return Learners(experiment, inputs, policy, mixer, random_steps)


def play_at_random(experiment: Experiment, inputs: Inputs, seed: int) -> Columns:
    """Without an env, some of the dataset stands in."""
    if isinstance(experiment.env, AbsentEnvConfig) and inputs.dataset:
        return {name: column[: diagnostics.ROWS] for name, column in one_env(inputs.dataset).items()}
    return random_steps_of(experiment, inputs.spec, seed)


def make_runtime(config: Any, seed: int, shard: str = "", model: Any = None) -> Runtime:
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    if config.cuda is True and not torch.cuda.is_available():
        cause = "there is no GPU" if torch.version.cuda or torch.version.hip else "this build of torch has no CUDA"
        logger.warning("policy.cuda is True, but %s: using the CPU.", cause)
    return Runtime(int(seed), device_for(config, model), config.executor, shard=shard)


@contextmanager
def seeded(runtime: Runtime) -> Iterator[None]:
    """The networks that the block makes get the same first weights in every process of a run."""
    seed_globals(runtime.seed)
    with tuned_cpu(0), torch.enable_grad():  # the number of threads changes an orthogonal initialisation's last bits
        yield
    if runtime.shard:  # their envs must not share noise
        seed_globals(int(runtime.rng("globals").integers(2**32)))


def tuned_for(policy: Any) -> AbstractContextManager[None]:
    """With as many threads as suit a model of its size."""
    return tuned_cpu(sum(parameter.numel() for parameter in policy.model.parameters()))


def load_into(policy: Any, state: Mapping[str, Any], source: object, for_training: bool = False) -> None:
    """The weights of a checkpoint or a `state_dict`. `source` names it in messages."""
    if policy.data == "prompts":
        policy.load_weights(state, source)
    else:
        load_weights(policy, state, source, for_training)


def set_first_weights(learners: Learners) -> None:
    """A new run may start from a checkpoint, or as a clone. Any run may stay near another policy, or the expert."""
    experiment, policy, demos = learners.experiment, learners.policy, learners.inputs.to_clone
    config, runtime = experiment.policy, policy.runtime
    if experiment.kind != "prompts" and (path := config.reference_checkpoint):
        reference = make_policy(experiment.policy_class, config, policy.spec, runtime, copy.deepcopy(policy.user_model))
        load_weights(reference, read_checkpoint(path), path)
        policy.stay_near(reference)
    for learner, steps in policy.learners(one_env(demos)) if demos and config.has_cloning_term else ():
        learner.expert_steps = Recorded(steps, None, runtime.rng("cloning term"), runtime.tensor).minibatches
    if experiment.resumes:
        return
    if (path := experiment.run.start_from) is not None:
        load_into(policy, read_checkpoint(path), path, for_training=True)
    for learner, steps in policy.learners(one_env(demos)) if demos and config.clone_updates != 0 else ():
        logger.info("Cloned the expert, to a loss of %.3g.", _clone(learner, steps))


def _clone(policy: Policy, steps: Columns) -> float:
    if isinstance(policy, SequenceRLPolicy):
        return policy.start_from(next(Recorded(steps, None, policy.rng, policy.runtime.tensor).draws()))
    config, runtime, plan = policy.config, policy.runtime, policy.replay_plan(1, on_policy=False)
    if not isinstance(plan, RingPlan):
        plan = RingPlan(capacity=0, warm_up=0, length=1, windows=0)
    expert = Recorded(steps, replace(plan, windows=config.batch_size), runtime.rng("cloning"), runtime.tensor)
    obs = steps["obs"][:, 0]
    for start in range(0, len(obs), rows := max(2**18 // obs[0].size, 1)):  # statistics take float64 copies
        policy.encoder.update(runtime.tensor(obs[start : start + rows]))
    return clone(policy, (window for _ in range(config.clone_updates) for window in expert.draws()))
