"""Short runs of the cloner, which have no folder and leave nothing behind."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from ding.builder.experiment import Experiment
from ding.builder.inputs import Inputs
from ding.builder.job import Job, build_job
from ding.builder.learners import tuned_for
from ding.imitation.design import Score
from ding.pipeline.loop import play_round
from ding.pipeline.meter import Meter
from ding.utils.log import quietly
from ding.utils.seeding import keeping_global_states

_WIDTH, _LEAST_UPDATES, _SHARE = 128, 1200, 0.4


def shortened(experiment: Experiment, steps: int, **changes: Any) -> Experiment:
    """A narrower cloner, which trains for a part of the time that `steps` recorded steps get."""
    config, whole = experiment.policy, experiment.policy.total_updates(steps)
    updates = min(max(round(_SHARE * whole), _LEAST_UPDATES), whole)
    policy = replace(config, updates=updates, width=min(config.width, _WIDTH), **changes)
    return replace(experiment, policy=policy, run=replace(experiment.run, resume=False, start_from=None))


@contextmanager
def trained(experiment: Experiment, seed: int | None, inputs: Inputs) -> Iterator[Job]:
    with ExitStack() as stack:
        stack.enter_context(keeping_global_states())
        stack.enter_context(quietly())  # the run itself says all that a trial would
        job = build_job(experiment, seed, stack, inputs)
        stack.enter_context(tuned_for(job.policy))
        meter = Meter(clock := job.policy.runtime.clock)
        while clock.train_iter < experiment.policy.updates:
            play_round(job, meter)
        meter.require_finite()
        yield job


def score_of(job: Job) -> Score | None:
    """On the episodes that choose checkpoints, never on the final ones. None in a run that plays none."""
    with tuned_for(job.policy), keeping_global_states():
        return Score.of(job.feed.judge.evaluate()) if job.feed.judge.evaluate else None
