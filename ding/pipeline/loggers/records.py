"""What the loggers share: the forms in which they keep a run."""

from collections import defaultdict
from typing import Any

from ding.config.files import dotted
from ding.pipeline.callback import Metrics


def settings_of(trainer: Any) -> dict[str, Any]:
    """Every setting by its dotted key, with the types of the create config."""
    main, create = trainer.config
    return {key: value for key, value in dotted(create).items() if key.endswith(".type") and value} | dotted(main)


def step_of(trainer: Any) -> int:
    """The run's place on a chart: its env steps, or its updates if it learns from a dataset."""
    return trainer.env_step or trainer.train_iter


def by_group(scalars: Metrics) -> dict[str, Metrics]:
    """`learner/loss` is `loss` in the group `learner`."""
    groups: defaultdict[str, Metrics] = defaultdict(dict)
    for key, value in scalars.items():
        group, _, name = key.partition("/")
        groups[group][name] = value
    return groups
