"""Puts the parts of a training run together."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from ding.builder.envs import film_again, play_episodes
from ding.builder.experiment import Experiment
from ding.builder.feeds import FEEDS, Feed
from ding.builder.inputs import Inputs, read_inputs
from ding.builder.learners import build_learners, set_first_weights, tuned_for
from ding.builder.run_config import RunConfig, within
from ding.builder.simulators import with_its_count
from ding.config.files import Tree
from ding.core.errors import InputError, RunError
from ding.core.fingerprints import Fingerprints
from ding.envs.sole import keeping_simulator
from ding.reward_model.base import RunServices
from ding.reward_model.mixer import Mixer
from ding.utils.checkpoint import read_checkpoint
from ding.utils.files import require_writable
from ding.utils.run_folder import RunFolder


@dataclass(frozen=True)
class Job:
    """A run that is ready to train, and has yet to be given a folder."""

    experiment: Experiment
    fingerprints: Fingerprints  # of the files that it learns from
    policy: Any  # a Policy, or a language model's
    reward_model: Mixer
    feed: Feed

    @cached_property
    def config(self) -> RunConfig:
        """The run's settings, with `max_train_iter` lowered to the feed's own number of updates, if it has one."""
        return within(self.experiment.run, self.feed.updates, None)

    @cached_property
    def pair(self) -> tuple[Tree, Tree]:
        """Every setting, in plain values."""
        return self.experiment.as_pair()

    def buffers(self) -> Iterator[Tensor]:
        """The running statistics of the policy and of the reward models, which no gradient changes."""
        for part in (self.policy.model, *self.policy.training_state.values()):
            yield from part.buffers() if isinstance(part, nn.Module) else ()
        yield from self.reward_model.shared_tensors()

    def services(self, folder: RunFolder, resources: ExitStack) -> RunServices:
        spare_env = cache(lambda index: resources.enter_context(self.experiment.env.make("train", index)))

        def film(env: int, episode: int, before: np.ndarray, during: np.ndarray) -> Any:
            if self.feed.seeds is None:
                raise RunError("An episode of a vector env cannot be played again, to be filmed. Use a single env.")
            return film_again(spare_env(env), self.feed.seeds(env, episode), before, during)

        return RunServices(folder, resources, film, partial(play_episodes, self.experiment, self.policy.spec))


def build_job(experiment: Experiment, seed: int | None, resources: ExitStack, inputs: Inputs | None = None) -> Job:
    """Its envs are entered into `resources`. `inputs` are the experiment's, if they have been read already."""
    require_writable(experiment.run.exp_name)
    experiment = _with_layers_of_its_start(experiment)
    resources.enter_context(keeping_simulator())
    inputs = inputs or read_inputs(experiment)
    experiment = with_its_count(experiment, inputs.spec) if inputs.spec else experiment
    learners = build_learners(experiment, seed, inputs)
    with tuned_for(policy := learners.policy):
        feed = FEEDS[experiment.kind](learners, resources)
        set_first_weights(learners)
    fingerprints = learners.inputs.fingerprints | (policy.fingerprints if experiment.kind == "prompts" else {})
    return Job(experiment, fingerprints, policy, learners.mixer, feed)


def _with_layers_of_its_start(experiment: Experiment) -> Experiment:
    run = experiment.run
    if path := next(iter(RunFolder(run.exp_name).checkpoints().values())) if experiment.resumes else run.start_from:
        with suppress(InputError):  # a checkpoint that cannot be read is reported later
            return experiment.with_networks_of(read_checkpoint(path))
    return experiment
