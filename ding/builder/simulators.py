"""A run whose envs are one simulator: where its steps are kept, and how others borrow it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ding.builder.experiment import Experiment
from ding.core.errors import InputError
from ding.core.spec import EnvSpec
from ding.core.types import Columns, ReplayPlan, RingPlan, RolloutPlan
from ding.envs.batched import native_simulator
from ding.envs.config import EnvConfig
from ding.envs.simulator import REPORTS, Simulator
from ding.envs.sole import keeping_simulator
from ding.policy.base import Policy
from ding.reward_model.mixer import Mixer
from ding.worker.batched import Player, TensorActor
from ding.worker.collector import stack
from ding.worker.random_play import RandomActor


def with_its_count(experiment: Experiment, spec: EnvSpec) -> Experiment:
    """A simulator may have been made with a number of envs of its own."""
    return (
        replace(experiment, env=replace(experiment.env, collector_env_num=spec.copies)) if spec.copies else experiment
    )


def collects_in_simulator(experiment: Experiment, spec: EnvSpec) -> bool:
    return bool(spec.copies) or experiment.create.manager == "native"


@contextmanager
def borrowed(config: EnvConfig) -> Iterator[Simulator]:
    """The one that the config makes."""
    config.require_same_env()
    with keeping_simulator():
        simulator = config.simulator()
        assert simulator is not None
        simulator.uses_masks, simulator.metric = config.use_action_mask, config.info_metric
        yield simulator


@contextmanager
def training_simulator(experiment: Experiment, spec: EnvSpec) -> Iterator[Simulator]:
    if spec.copies:
        with borrowed(experiment.env) as simulator:
            yield simulator
    else:
        with closing((simulator := native_simulator(experiment.env, spec)).env):
            yield simulator


def require_rollouts(plan: ReplayPlan, experiment: Experiment) -> None:
    count, wanted = experiment.env.collector_env_num, experiment.policy.n_sample
    if isinstance(plan, RolloutPlan) and experiment.round_length == 1 and wanted < count:
        raise InputError(
            f"policy.collect.n_sample is {wanted}, but one step of the env's {count} copies gives more. Set it to the "
            f"steps of a whole rollout, such as {24 * count}, and policy.learn.batch_size to a quarter of that."
        )


def need_of_host(plan: ReplayPlan, policy: Policy, mixer: Mixer) -> str | None:
    """What keeps a run's steps from staying on the device, if anything does."""
    needs = {
        "priorities": isinstance(plan, RingPlan) and plan.priority,
        "max_use": isinstance(plan, RingPlan) and plan.most_uses,
        "hindsight replay": getattr(policy.config, "hindsight", None),
        **{f"the reward model {term.name}": not term.takes_tensors for term in mixer.learned},
    }
    return next((name for name, is_needed in needs.items() if is_needed), None)


def on_host(actor: Callable[..., Columns]) -> TensorActor:
    """For an actor of arrays that has no memory."""

    def act(obs: torch.Tensor, **given: torch.Tensor) -> dict[str, torch.Tensor]:
        decision = actor(obs.cpu().numpy(), **{name: column.cpu().numpy() for name, column in given.items()})
        return {"action": torch.from_numpy(np.array(decision["action"])).to(obs.device)}

    return act


def policy_player(simulator: Simulator, policy: Policy, explore: bool, timer: Any = None) -> Player:
    return Player(simulator, partial(policy.act.on_tensors, explore=explore), timer)


def random_steps_in(config: EnvConfig, spec: EnvSpec, seed: int, rows: int) -> Columns:
    """So many real steps, of its first two envs."""
    with borrowed(config) as simulator:
        player, count = Player(simulator, on_host(RandomActor(spec, simulator.count, seed))), min(simulator.count, 2)
        player.reset(seed % 2**31)
        own: list[list[Columns]] = [[] for _ in range(count)]
        while min(map(len, own)) < rows // count:
            step = {name: column[:count].cpu().numpy().copy() for name, column in player.step().items()}
            is_real = step.pop("is_real", np.ones(count, bool))
            for env in np.flatnonzero(is_real):
                own[env].append({name: step[name][env] for name in step if name not in REPORTS})
    return {name: column.swapaxes(0, 1) for name, column in stack([stack(s[: rows // count]) for s in own]).items()}
