"""Saves the demonstrations that a run was given in memory, so that its saved config can name them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ding.builder.experiment import Experiment
from ding.config.settings import parse_demos, settings_of
from ding.core.fingerprints import digest
from ding.data.demos.base import Demos, as_steps, episode_lengths


def with_demos_in(folder: Path, experiment: Experiment, save: bool = True) -> Experiment:
    """The same experiment, with the path of a file in `folder` for each `Demos`."""

    def kept(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(kept, value))
        if not isinstance(value, Demos):
            return value
        # The name follows the content, so that no other demonstrations are written over.
        file = folder / f"demos_{digest([*as_steps(value).values(), episode_lengths(value)])[:8]}.npz"
        if save:
            value.save(file)
        return file

    def with_paths(section: Any) -> Any:
        names = [name for name, declared in settings_of(type(section)).items() if declared.parse is parse_demos]
        return replace(section, **{name: kept(getattr(section, name)) for name in names})

    rewards = tuple(entry._replace(config=with_paths(entry.config)) for entry in experiment.rewards)
    return replace(experiment, policy=with_paths(experiment.policy), rewards=rewards)
