"""The one place where concrete parts are put together."""

import numbers
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch

from ding.accel.cpu import tuned_cpu
from ding.accel.runtime import Runtime
from ding.data.fit import fit_to_task
from ding.data.formats import load_demos
from ding.data.replay import make_replay
from ding.entry.experiment import Experiment
from ding.envs.manager import EnvManager
from ding.pipeline import loop
from ding.pipeline.checkpoint import read_checkpoint, restore
from ding.pipeline.folder import RunFolder
from ding.pipeline.monitor import Monitor
from ding.policy.base import Policy
from ding.reward_model.base import RewardModel
from ding.utils.errors import InputError, Problems
from ding.utils.files import require_writable
from ding.utils.log import logger
from ding.utils.registry import POLICY_REGISTRY, REWARD_MODEL_REGISTRY
from ding.utils.seeding import seed_globals
from ding.utils.types import RingPlan
from ding.worker.collector import Collector
from ding.worker.evaluator import evaluate, evaluation_seeds


def run_training(experiment: Experiment, seed: int, on_policy: bool, dynamic_seed: bool = True) -> Policy:
    """Build everything that can be refused, and only then start envs and make the folder."""
    policy, reward_model = build_learners(experiment, seed)
    runtime, run = policy.runtime, experiment.run
    if run.start_from is not None:
        state = read_checkpoint(run.start_from)
        restore(policy.learn_mode if "last_iter" in state else policy.collect_mode, state, run.start_from)
    require_writable(run.exp_name)

    round_length = experiment.policy.round_length(experiment.env.collector_env_num)
    plan = policy.replay_plan(round_length, on_policy or experiment.policy.on_policy)
    if on_policy and isinstance(plan, RingPlan):
        logger.warning("%r cannot learn from one rollout, so it keeps its replay.", experiment.create.policy_type)
    replay = make_replay(plan, runtime.rng("replay"), runtime.tensor)

    with ExitStack() as stack:
        collector = stack.enter_context(collecting(experiment, policy, explore=True, dynamic_seed=dynamic_seed))
        evaluator = stack.enter_context(evaluating(experiment, policy))
        folder = RunFolder(run.exp_name, experiment.as_pair(), policy, reward_model)
        with Monitor(run, folder, policy, collector, evaluator, experiment.env.stop_value) as monitor:
            loop.train(collector, round_length, replay, policy, reward_model, monitor)
    return policy


def build_learners(experiment: Experiment, seed: int) -> tuple[Policy, RewardModel]:
    """Raises one `InputError` for all that disagrees with the env or the machine."""
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed must be a whole number that is not negative, not {seed!r}.")
    problems = Problems(experiment.source)
    with problems.caught():
        task = experiment.env.probe()
    problems.raise_any()

    for problem in experiment.policy.mismatches(task):
        problems.add(problem)
    with problems.caught():
        runtime = _runtime(experiment, int(seed))
    if experiment.reward is not None:
        with problems.caught():
            path = experiment.reward.demos_path
            demos = fit_to_task(load_demos(path), task, str(path))
    problems.raise_any()

    seed_globals(runtime.seed)
    with tuned_cpu(0):  # the number of threads changes an orthogonal initialisation's last bits
        policy = POLICY_REGISTRY[experiment.create.policy_type](experiment.policy, task, runtime)
    if experiment.reward is None:
        return policy, RewardModel()
    return policy, REWARD_MODEL_REGISTRY[experiment.reward_type](experiment.reward, task, runtime, demos)


def _runtime(experiment: Experiment, seed: int) -> Runtime:
    config = experiment.policy
    on_gpu = config.cuda and torch.cuda.is_available()
    if config.cuda and not on_gpu:
        logger.warning("policy.cuda is True, but there is no GPU: using the CPU.")
    if config.executor == ("onnx" if on_gpu else "cuda_graph"):
        needs = "runs on the CPU: set policy.cuda=False" if on_gpu else "needs a GPU, and policy.cuda=True"
        raise InputError(f"policy.executor is {config.executor!r}, which {needs}.")
    return Runtime(seed, torch.device("cuda" if on_gpu else "cpu"), config.executor)


@contextmanager
def collecting(experiment: Experiment, policy: Policy, explore: bool, dynamic_seed: bool = True) -> Iterator[Collector]:
    """With `dynamic_seed`, each episode has its own seed, far from those of evaluation. Else env i has seed + i."""
    seed, count = policy.runtime.seed, experiment.env.collector_env_num
    offset = int(policy.runtime.rng("envs").integers(2**30, 2**31))
    seeds = evaluation_seeds(offset, count) if dynamic_seed else lambda env, _: seed + env
    with EnvManager.start(experiment.env, experiment.create.manager, count, seeds) as envs, _tuned_for(policy):
        yield Collector(envs, partial(policy.act, explore=explore))


@contextmanager
def evaluating(experiment: Experiment, policy: Policy) -> Iterator[Callable[[], list[float]]]:
    config = experiment.env
    count = min(config.evaluator_env_num, config.n_evaluator_episode)
    seeds = evaluation_seeds(policy.runtime.seed, count)
    with EnvManager.start(config, experiment.create.manager, count, seeds) as envs, _tuned_for(policy):
        collector = Collector(envs, partial(policy.act, explore=False))
        yield partial(evaluate, collector, config.n_evaluator_episode, config.max_eval_steps)


@contextmanager
def _tuned_for(policy: Policy) -> Iterator[None]:
    with tuned_cpu(sum(parameter.numel() for parameter in policy.model.parameters())), torch.enable_grad():
        yield
