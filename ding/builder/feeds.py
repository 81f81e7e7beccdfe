"""The kinds of run. Each is one function, which says where steps come from, where they are kept, and what judges.

What a function opens, it enters into `resources`, which is closed with the run.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ding.builder.envs import collecting, simulator_seeds
from ding.builder.judges import Judge, judge_by_env, judge_by_prompts
from ding.builder.learners import Learners, seeded
from ding.builder.outcomes import paid_for_success
from ding.builder.remote import remote_source
from ding.builder.run_config import UNLIMITED
from ding.builder.simulators import (
    collects_in_simulator,
    need_of_host,
    policy_player,
    require_rollouts,
    training_simulator,
)
from ding.core.errors import InputError
from ding.core.observations import Packer
from ding.core.types import Columns, ReplayPlan, RingPlan
from ding.data.demos.base import Demos, as_steps, known_transitions, require_rewards
from ding.data.demos.loading import name_of
from ding.data.replay.hindsight import Goals, Hindsight
from ding.data.replay.on_device import device_replay
from ding.data.replay.recorded import Mixed, Recorded, held_out_rows, one_env
from ding.data.replay.ring import Replay, RingReplay, make_replay, step_bytes
from ding.envs.goals import goal_functions
from ding.envs.manager import EpisodeSeeds
from ding.llm.collector import LatestGroups, PromptSource, encode
from ding.policy.datasets import DEFAULT_EPOCHS
from ding.policy.offline.held_out import held_out_errors
from ding.policy.value.dqfd import DemonstrationLosses
from ding.utils.log import logger
from ding.utils.memory import require_room
from ding.utils.run_folder import RunFolder
from ding.utils.seeding import keeping_global_states
from ding.worker.batched import SimulatorSource
from ding.worker.corrections import CorrectedSource
from ding.worker.inverse import InferredActions, InverseModel
from ding.worker.sources import EnvSource, Paused, Source


@dataclass(frozen=True)
class Feed:
    source: Source
    replay: Replay
    judge: Judge
    updates: int | None = None  # after which its data is used up
    seeds: EpisodeSeeds | None = None  # of the training episodes, by which one can be played again
    first_evaluation: int = 0  # in updates
    export: Callable[[RunFolder], object] | None = None  # writes what a finished run leaves beside its checkpoints


def from_envs(run: Learners, resources: ExitStack) -> Feed:
    """The policy learns from the steps that it takes."""
    experiment, policy = run.experiment, run.policy
    if collects_in_simulator(experiment, policy.spec) and experiment.create.collector != "ray":
        return _from_simulator(run, resources)
    replay = run.mixer.wrap(_own_replay(run))
    source: Source
    if experiment.create.collector == "ray":
        source, seeds = resources.enter_context(remote_source(experiment, policy))
    else:
        collector = resources.enter_context(collecting(experiment, policy, training=True))
        source, seeds = EnvSource(collector, experiment.round_length, policy.runtime.clock), collector.envs.seeds
    return Feed(source, replay, judge_by_env(run, run.inputs.demonstrations, resources), seeds=seeds)


def _from_simulator(run: Learners, resources: ExitStack) -> Feed:
    """Tensors on the policy's device stay there, unless a part of the run needs them on the host."""
    experiment, policy, runtime, plan = run.experiment, run.policy, run.policy.runtime, _plan(run)
    require_rollouts(plan, experiment)
    simulator = resources.enter_context(training_simulator(experiment, policy.spec))
    stays = simulator.format.is_torch and simulator.device.type == runtime.device.type
    if stays and (need := need_of_host(plan, policy, run.mixer)):
        stays = False
        logger.info("The steps of each round are copied to the host, for %s.", need)
    replay = device_replay(plan, runtime.rng("replay"), runtime.tensor) if stays else _own_replay(run)
    player, seeds = policy_player(simulator, policy, True, runtime.timer), simulator_seeds(runtime)
    pays_success = experiment.env.success_reward
    source = SimulatorSource(player, experiment.round_length, runtime.clock, seeds, pays_success, to_host=not stays)
    return Feed(source, run.mixer.wrap(replay), judge_by_env(run, run.inputs.demonstrations, resources))


def from_demonstrations(run: Learners, resources: ExitStack) -> Feed:
    """The policy is shown the whole file in each round, and reads no reward."""
    demos, runtime = _dataset(run), run.policy.runtime
    _show(run, steps := one_env(demos))
    replay = Recorded(steps, None, runtime.rng("replay"), runtime.tensor)
    updates = run.experiment.policy.total_updates(len(demos))
    # A policy that takes its scales from the episodes cannot act before it has, and must not become `ckpt_best`.
    first = run.experiment.run.eval_freq if run.policy.sample_format == "episodes" else 0
    return Feed(Source(), replay, judge_by_env(run, demos, resources), updates, first_evaluation=first)


def from_offline_steps(run: Learners, resources: ExitStack) -> Feed:
    """The policy draws from recorded steps and their rewards, and takes none of its own."""
    config, budget = run.experiment.policy, run.experiment.run.max_train_iter
    demos, steps = _rewarded_steps(run)
    if (share := config.held_out_share) is None:
        share = 0 if run.experiment.env.evaluates else 0.1
    errors = None
    if (held := held_out_rows(demos.episode, share)).any():
        marks = {"episode": demos.episode[:, None], "expert": np.zeros((len(demos), 1), bool)}
        errors = partial(_errors_on, run, {name: column[held] for name, column in (steps | marks).items()})
        steps = {name: column[~held] for name, column in steps.items()}

    replay = run.mixer.wrap(_recorded(run, steps, _hindsight(run)))
    _show(run, steps, to_rewards=True)
    epochs = config.epochs or (DEFAULT_EPOCHS if budget >= UNLIMITED else None)
    judge = replace(judge_by_env(run, run.inputs.demonstrations, resources), held_out_errors=errors)
    return Feed(Source(), replay, judge, epochs and epochs * max(len(steps["obs"]) // config.batch_size, 1))


def from_envs_and_dataset(run: Learners, resources: ExitStack) -> Feed:
    """The policy draws from recorded steps alone while it is pretrained, and then from its own steps too."""
    config, clock, (_, steps) = run.experiment.policy, run.policy.runtime.clock, _rewarded_steps(run)
    feed = from_envs(run, resources)
    assert isinstance(feed.replay, RingReplay)
    # An expert's action, which DQfD clones, suits only the real goal.
    recorded = _recorded(run, steps, None if isinstance(config, DemonstrationLosses) else feed.replay.hindsight)
    _show(run, steps)

    def is_pretraining() -> bool:
        return clock.train_iter < config.pretraining

    replay = Mixed(feed.replay, recorded, config.dataset_share, is_pretraining)
    return replace(feed, source=Paused(feed.source, is_pretraining), replay=replay)


def from_corrections(run: Learners, resources: ExitStack) -> Feed:
    """An expert labels the states that the policy reaches. After each collection, it trains on all labels so far."""
    experiment, runtime, given = run.experiment, run.policy.runtime, run.inputs.dataset
    config, plan, envs = experiment.policy, experiment.corrections, experiment.env.collector_env_num
    collector = resources.enter_context(collecting(experiment, run.policy, training=False))
    first = as_steps(given) if given else {}
    source = CorrectedSource(collector, plan, config.epochs, runtime.clock, runtime.rng("corrections"), first)
    rows = -(-plan.steps_a_round // envs) * envs
    updates = sum(config.total_updates(len(given or ()) + rows * count) for count in range(1, plan.rounds + 1))

    def export(folder: RunFolder) -> None:
        if (labelled := source.labelled()) is not None:
            labelled.save(folder.expert_labels)

    return Feed(
        source, _own_replay(run), judge_by_env(run, run.inputs.demonstrations, resources), updates, export=export
    )


def from_observations(run: Learners, resources: ExitStack) -> Feed:
    """The policy clones demonstrations that have no actions, and infers those from its own play."""
    experiment, policy, demos = run.experiment, run.policy, _dataset(run)
    assert experiment.bco is not None
    with seeded(policy.runtime):
        model = InverseModel(experiment.bco, policy.spec, policy.runtime)
    collector = resources.enter_context(collecting(experiment, policy, training=True))
    source = InferredActions(collector, model, demos, experiment.policy.epochs)
    return Feed(source, _own_replay(run), judge_by_env(run, demos, resources))


def from_prompts(run: Learners, resources: ExitStack) -> Feed:
    """A language model learns from its own completions of prompts."""
    policy, config, judge = run.policy, run.experiment.policy, judge_by_prompts(run)
    prompts = encode(run.inputs.prompts, policy.language_model, run.experiment.env, config.max_completion_length)
    source = PromptSource(prompts, policy.language_model, config, policy.runtime, run.mixer)
    return Feed(source, LatestGroups(policy.runtime), judge, export=lambda folder: policy.export(folder.model))


FEEDS: dict[str, Callable[[Learners, ExitStack], Feed]] = {
    "envs": from_envs,
    "dataset": from_demonstrations,
    "offline": from_offline_steps,
    "envs and dataset": from_envs_and_dataset,
    "corrections": from_corrections,
    "observations": from_observations,
    "prompts": from_prompts,
}
"""By `Experiment.kind`."""


def _dataset(run: Learners) -> Demos:
    assert run.inputs.dataset is not None
    return run.inputs.dataset


def _plan(run: Learners) -> ReplayPlan:
    experiment = run.experiment
    return run.policy.replay_plan(experiment.round_length, experiment.on_policy or experiment.policy.on_policy)


def _own_replay(run: Learners) -> Replay:
    """The one that the policy asks for."""
    experiment, policy, plan, has_images = run.experiment, run.policy, _plan(run), bool(run.policy.encoder.images)
    replay = make_replay(plan, policy.runtime.rng("replay"), policy.runtime.tensor, pixels=has_images)
    if isinstance(plan, RingPlan) and isinstance(replay, RingReplay):
        if experiment.on_policy:
            logger.warning("%r cannot learn from one rollout, so it keeps its replay.", experiment.create.policy_type)
        size = plan.capacity * step_bytes(policy.spec, frames_shared=has_images)
        require_room(size, f"policy.other.replay_buffer.replay_buffer_size is {plan.capacity:,}, which")
        replay.hindsight = _hindsight(run)
    return replay


def _hindsight(run: Learners) -> Hindsight | None:
    if (plan := getattr(run.experiment.policy, "hindsight", None)) is None:
        return None
    with keeping_global_states(), run.experiment.env.make("train") as env:
        functions = goal_functions(env, (spec := run.inputs.spec).name)
    return Hindsight(plan, Goals(spec.name, Packer(spec.observation_space), *functions))


def _rewarded_steps(run: Learners) -> tuple[Demos, Columns]:
    """The dataset's steps that can be given a target, and the same with the columns that reward models add."""
    config, mixer, recorded = run.experiment.policy, run.mixer, _dataset(run)
    source = name_of(config.data_path)
    if recorded.agent_rewards is not None and (env := run.experiment.env).shares_reward:
        reward = (np.sum if env.team_reward == "sum" else np.mean)(recorded.agent_rewards, 1)
        recorded = replace(recorded, reward=reward, agent_rewards=None)
    if run.experiment.env.success_reward:
        recorded = paid_for_success(recorded, run.experiment.env, run.inputs.spec, source)
    try:
        demos = known_transitions(recorded, config.ignore_done)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    if len(mixer.learned) < len(mixer.terms):  # the env's reward is part of the policy's
        advice = (
            "If they have another name, give it in policy.columns. Or let a reward_model label the steps, such as "
            "type 'pwil' with a few demonstrations."
        )
        is_paid = require_rewards(demos, source, advice).any()
        if not is_paid and require_rewards(recorded, source, advice).any():
            raise InputError(
                f"{source} pays only at the last steps of episodes, and says neither what followed those nor that "
                "the episodes terminated. Add next_obs, or a column `terminated`."
            )
        if config.is_offline and not is_paid:
            logger.warning("Every reward in %s is 0.", source)
    steps = mixer.annotator()(one_env(demos))
    needs = [entry.config.needs for entry in run.experiment.rewards]
    if not run.experiment.resumes and any(need.own_steps_only and not need.expert_share for need in needs):
        reward = mixer.rewards(run.policy.runtime.batch(next(_parts(steps))))["reward"]
        if (share := (reward == 0).float().mean().item()) > 0.5:
            raise InputError(
                f"The reward model pays nothing for {share:.0%} of the steps in {source}. It pays an episode for only "
                "as long as one of the expert's lasts, so cut any longer ones into such parts."
            )
    return demos, steps


def _recorded(run: Learners, steps: Columns, hindsight: Hindsight | None) -> Recorded:
    plan, runtime = run.policy.replay_plan(run.experiment.round_length, on_policy=False), run.policy.runtime
    assert isinstance(plan, RingPlan)
    return Recorded(steps, plan, runtime.rng("dataset"), runtime.tensor, hindsight)


def _show(run: Learners, steps: Columns, to_rewards: bool = False) -> None:
    """A new run's normaliser sees the dataset once. So do the reward models of an offline run, which then label it."""
    for part in () if run.experiment.resumes else _parts(steps):
        run.policy.observe(part)
        if to_rewards:
            run.mixer.show(part)


def _errors_on(run: Learners, held_out: Columns) -> dict[str, float]:
    parts = [run.policy.runtime.batch(part) for part in _parts(held_out)]
    scored = [part | run.mixer.rewards(part) for part in parts]
    if run.policy.spec.agents:
        on_host = ({name: column.cpu().numpy() for name, column in part.items()} for part in scored)
        shares = [share for part in on_host for share in run.policy.learners(part)]
        errors = [held_out_errors(learner, learner.runtime.batch(steps)) for learner, steps in shares]
    else:
        errors = [held_out_errors(run.policy, part) for part in scored]
    return {name: torch.cat([part[name] for part in errors]).mean().item() for name in errors[0]}


def _parts(steps: Columns) -> Iterator[Columns]:
    """A few million values of observations at a time."""
    rows = min(max(2**22 // steps["obs"][0].size, 1), 20_000)
    for start in range(0, len(steps["obs"]), rows):
        yield {name: column[start : start + rows] for name, column in steps.items()}
