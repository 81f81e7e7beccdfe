"""The one place where concrete parts are put together."""

import copy
import dataclasses
import numbers
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import torch
from gymnasium.vector.utils import batch_space

from ding.accel.cpu import tuned_cpu
from ding.accel.runtime import Runtime
from ding.compat.model import adapt
from ding.compat.weights import load_weights
from ding.data.demos import Demos
from ding.data.expert_replay import expert_replay
from ding.data.fit import load_for_task
from ding.data.replay import make_replay, step_bytes
from ding.entry.build_rewards import build_mixer, load_reward_inputs, reward_mismatches
from ding.entry.experiment import Experiment
from ding.envs.config import Role
from ding.envs.manager import EnvManager, ManagerType
from ding.pipeline import loop
from ding.pipeline.checkpoints import periodic
from ding.pipeline.job import Job
from ding.policy.base import Policy
from ding.policy.bc import BCConfig
from ding.policy.ppo import PPOPolicy
from ding.policy.warm_start import clone
from ding.reward_model import diagnostics
from ding.reward_model.imitation import ImitationModel
from ding.reward_model.mixer import Mixer
from ding.utils import ranks
from ding.utils.checkpoint import read_checkpoint
from ding.utils.cluster import ray_session
from ding.utils.errors import InputError, Problems
from ding.utils.files import require_writable
from ding.utils.log import logger
from ding.utils.memory import require_room
from ding.utils.registry import POLICY_REGISTRY
from ding.utils.seeding import seed_globals, stream
from ding.utils.types import Columns, RingPlan
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluate, evaluation_seeds, quotas
from ding.worker.remote import RemoteSource
from ding.worker.sources import DemoSource, EnvSource, Source


class Outcome(NamedTuple):
    policy: Policy
    reached_stop_value: bool


def run_training(experiment: Experiment, seed: int, on_policy: bool, dynamic_seed: bool = True) -> Outcome:
    with ranks.joined(experiment.run.multi_gpu, experiment.policy.cuda):
        return _train(experiment, seed, on_policy, dynamic_seed)


def _train(experiment: Experiment, seed: int, on_policy: bool, dynamic_seed: bool) -> Outcome:
    """Build everything that can be refused, and only then start envs and make the folder."""
    policy, mixer = build_learners(experiment, seed)
    runtime, run, config = policy.runtime, experiment.run, experiment.policy
    require_writable(run.exp_name)

    round_length = config.round_length(experiment.env.collector_env_num)
    plan = policy.replay_plan(round_length, on_policy or config.on_policy)
    if on_policy and isinstance(plan, RingPlan):
        logger.warning("%r cannot learn from one rollout, so it keeps its replay.", experiment.create.policy_type)
    if isinstance(plan, RingPlan):
        size = plan.capacity * step_bytes(policy.task, frames_shared=bool(policy.encoder.images))
        require_room(size, f"policy.other.replay_buffer.replay_buffer_size is {plan.capacity:,}, which")
    replay = mixer.wrap(make_replay(plan, runtime.rng("replay"), runtime.tensor, pixels=bool(policy.encoder.images)))

    with ExitStack() as stack:
        stack.enter_context(_tuned_for(policy))
        _set_first_weights(experiment, policy, mixer)
        source: Source
        if isinstance(config, BCConfig):
            demos = _demos_to_clone(policy, config.data_path, "policy.collect.data_path")
            updates = config.epochs * config.split(len(demos))[1]
            source, run = DemoSource(demos), dataclasses.replace(run, max_train_iter=min(run.max_train_iter, updates))
        elif experiment.create.collector == "ray":
            count = min(run.workers or 4, experiment.env.collector_env_num)
            specs = {name: gym.registry[name] for name in [experiment.env.name] if name in gym.registry}
            station = partial(_station, experiment, runtime.seed, runtime.shard, count, dynamic_seed, specs)
            ray = stack.enter_context(ray_session(run.ray_address))
            source = stack.enter_context(RemoteSource(ray, station, count, policy, round_length))
        else:
            collector = stack.enter_context(collecting(experiment, policy, training=True, dynamic_seed=dynamic_seed))
            source = EnvSource(collector, round_length, runtime.clock)
        job = Job(
            config=run,
            pair=experiment.as_pair(),
            source=source,
            replay=replay,
            policy=policy,
            reward_model=mixer,
            evaluate=stack.enter_context(evaluating(experiment, policy)),
            stop_value=experiment.env.stop_value,
            diagnostics=diagnostics.Diagnostics(mixer) if mixer.learned else None,
        )
        with loop.monitor_for(job) as monitor:
            loop.train(job, monitor)
    return Outcome(policy, monitor.solved)


def build_learners(experiment: Experiment, seed: int, shard: str = "") -> tuple[Policy, Mixer]:
    """Raises one `InputError` for all that disagrees with the env or the machine."""
    seed, problems = checked_seed(seed), Problems(experiment.source)
    with problems.caught():
        task = experiment.env.probe()
    problems.raise_any()

    overflows = experiment.policy.overflows(experiment.env.collector_env_num)
    for problem in (*experiment.policy.mismatches(task), *overflows, *reward_mismatches(experiment, task)):
        problems.add(problem)
    with problems.caught():
        runtime = _runtime(experiment, seed, shard or ranks.place.shard)
    reward_inputs = load_reward_inputs(experiment, task, problems)
    problems.raise_any()

    seed_globals(runtime.seed)
    with tuned_cpu(0), torch.enable_grad():  # the number of threads changes an orthogonal initialisation's last bits
        kind = str(experiment.create.policy_type)
        own = None if experiment.model is None else adapt(experiment.model, kind, task, runtime.device)
        policy = POLICY_REGISTRY[kind](experiment.policy, task, runtime, own)
        random_steps = _random_steps(experiment, policy) if experiment.rewards else {}
        mixer = build_mixer(experiment, policy, reward_inputs, random_steps)
    if runtime.shard:  # all processes start from the same weights, but their envs must not share noise
        seed_globals(int(runtime.rng("globals").integers(2**32)))
    return policy, mixer


def _set_first_weights(experiment: Experiment, policy: Policy, mixer: Mixer) -> None:
    config, run = experiment.policy, experiment.run
    if isinstance(policy, PPOPolicy) and (path := policy.config.reference_path) and policy.config.kl_beta:
        policy.reference = type(policy)(policy.config, policy.task, policy.runtime, copy.deepcopy(policy.own))
        load_weights(policy.reference, read_checkpoint(path), path)
    if run.resume and periodic(run.exp_name):
        return
    if run.start_from is not None:
        load_weights(policy, read_checkpoint(run.start_from), run.start_from, for_training=True)
    if config.clone_updates:
        models = [term.model for term in mixer.terms if not term.frozen]
        loaded = [model.demos for model in models if isinstance(model, ImitationModel) and not model.config.state_only]
        if config.clone_path is not None or not loaded:
            loaded = [_demos_to_clone(policy, config.clone_path, "policy.warm_start.data_path")]
        logger.info("Cloned the expert, to a loss of %.3g.", _clone(policy, loaded[0]))


def _clone(policy: Policy, demos: Demos) -> float:
    config, runtime, plan = policy.config, policy.runtime, policy.replay_plan(1, on_policy=False)
    if not isinstance(plan, RingPlan):
        plan = RingPlan(capacity=0, warm_up=0, length=1, windows=0)
    plan = dataclasses.replace(plan, windows=config.batch_size)
    expert = expert_replay(demos, plan, runtime.rng("cloning"), runtime.tensor)
    policy.encoder.update(runtime.tensor(demos.obs))
    return clone(policy, (window for _ in range(config.clone_updates) for window in expert.draws()))


def _demos_to_clone(policy: Policy, path: Path | None, key: str) -> Demos:
    if path is None:
        raise InputError(f"{key} is missing. It is the file of demonstrations to clone.")
    return load_for_task(path, policy.task, trust_pickle=policy.config.trust_pickle)


def _random_steps(experiment: Experiment, policy: Policy) -> Columns:
    """A uniformly random policy's, for comparison. They are neither trained on nor counted."""
    seed = int(stream(policy.runtime.seed, "random steps").integers(2**31, 2**32))
    actions = batch_space(policy.task.action_space, 2)
    actions.seed(seed)
    with EnvManager.start(experiment.env, _plain(experiment), 2, evaluation_seeds(seed, 2), "train") as envs:
        return Collector(envs, lambda _: {"action": actions.sample()}).collect(diagnostics.ROWS // 2)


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


@contextmanager
def collecting(
    experiment: Experiment, policy: Policy, training: bool, dynamic_seed: bool = True, first_env: int = 0
) -> Iterator[Collector]:
    """With `dynamic_seed`, each episode has its own seed, far from those of evaluation. Else env i has seed + i."""
    seed, count = policy.runtime.seed, experiment.env.collector_env_num
    offset = int(policy.runtime.rng("envs").integers(2**30, 2**31))
    seeds = evaluation_seeds(offset, count) if dynamic_seed else lambda env, _: seed + first_env + env
    role: Role = "train" if training else "record"
    with EnvManager.start(experiment.env, experiment.create.manager, count, seeds, role) as envs, _tuned_for(policy):
        yield Collector(envs, partial(policy.act, explore=training or policy.stochastic), policy.runtime.timer)


@contextmanager
def _station(
    experiment: Experiment,
    seed: int,
    shard: str,
    workers: int,
    dynamic_seed: bool,
    specs: dict[str, Any],
    index: int,
    generation: int,
) -> Iterator[tuple[Policy, Collector]]:
    """In a Ray collector's process. `specs` bring along an env that was registered in the learner's."""
    gym.registry.update(specs)
    shares = quotas(experiment.env.collector_env_num, workers)
    env = dataclasses.replace(experiment.env, collector_env_num=shares[index])
    acting = dataclasses.replace(experiment.policy, cuda=False, executor="eager")
    experiment = dataclasses.replace(experiment, env=env, policy=acting, rewards=())
    policy, _ = build_learners(experiment, seed, f"{shard} of collector {index}.{generation}")
    with collecting(experiment, policy, True, dynamic_seed, first_env=sum(shares[:index])) as collector:
        yield policy, collector


@contextmanager
def evaluating(experiment: Experiment, policy: Policy, film: bool = False) -> Iterator[Callable[[], list[float]]]:
    """Episodes that are filmed are played one after another, so that none is filmed and not counted."""
    config = experiment.env
    count = 1 if film else min(config.evaluator_env_num, config.n_evaluator_episode)
    seeds, manager = evaluation_seeds(policy.runtime.seed, count), "base" if film else _plain(experiment)
    with EnvManager.start(config, manager, count, seeds, "film" if film else "evaluate") as envs, _tuned_for(policy):
        collector = Collector(envs, partial(policy.act, explore=False))
        yield partial(evaluate, collector, config.n_evaluator_episode, config.max_eval_steps)


def _plain(experiment: Experiment) -> ManagerType:
    """Only collection may use another library's envs."""
    return "subprocess" if experiment.create.manager == "subprocess" else "base"


@contextmanager
def _tuned_for(policy: Policy) -> Iterator[None]:
    with tuned_cpu(sum(parameter.numel() for parameter in policy.model.parameters())), torch.enable_grad():
        yield
