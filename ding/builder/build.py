"""Puts the parts of a training run together."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ding.builder.experiment import Experiment
from ding.builder.job import Job
from ding.builder.kept_demos import with_demos_in
from ding.builder.learners import build_learners, read_data
from ding.builder.policies import tuned_for
from ding.utils.files import require_writable


@contextmanager
def build_job(experiment: Experiment, seed: int | None, resuming: bool) -> Iterator[Job]:
    """Everything that can be refused is built before envs are started. They are closed when the block ends."""
    require_writable(experiment.run.exp_name)
    data = read_data(experiment)
    policy, mixer = build_learners(experiment, seed, data)
    replay = data.make_replay(policy, mixer)
    with tuned_for(policy):
        data.set_first_weights(policy, mixer, resuming)
    config, pair = data.run_config(), experiment.as_pair()
    with data.source(policy) as source, data.evaluation(policy, mixer) as (evaluate, diagnostics):
        yield Job(
            config=config,
            pair=pair,
            keep_demos=lambda folder: pair[0].update(with_demos_in(folder, experiment).as_pair()[0]),
            inputs=data.fingerprints(),
            source=source,
            replay=replay,
            policy=policy,
            reward_model=mixer,
            evaluate=evaluate,
            held_out_errors=data.held_out_errors(policy, mixer),
            film=data.filming(policy),
            open_rewards=partial(data.open_rewards, mixer),
            eval_metric=getattr(experiment.env, "eval_metric", None),
            stop_value=experiment.env.stop_value,
            levels=data.levels(),
            diagnostics=diagnostics,
            export=partial(data.export, policy),
        )
