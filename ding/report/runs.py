"""Finds runs, and groups those that differ only in their seed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ding.config.files import absence_matters, changed_keys, dotted
from ding.core.errors import InputError, describe
from ding.core.fingerprints import Fingerprints, changed_inputs
from ding.report.statistics import Estimate, estimate
from ding.utils.files import RESULT_VERSION, PathLike, require_known_version, user_path

_NOT_SETTINGS = (
    "exp_name",
    "loggers",
    "policy.learn.resume_training",
    "policy.learn.learner.hook.",
    "policy.load_path",
)


@dataclass(frozen=True)
class Run:
    folder: Path
    seed: int
    settings: dict[str, Any]
    evaluations: list[dict[str, float]]
    seconds: dict[str, float]
    expert_return: float | None
    scores: dict[str, dict[str, list[float]]]  # by reward model, then by whose steps
    inputs: Fingerprints

    def line(self, x: str, y: str = "return") -> tuple[np.ndarray, np.ndarray]:
        """Cloning takes no env steps, so its updates stand for them."""
        x = "train_iter" if x == "env_step" and not self.evaluations[-1][x] else x
        rows = np.array([(row[x], row[y]) for row in self.evaluations if y in row], float).reshape(-1, 2)
        return rows[:, 0], rows[:, 1]


@dataclass
class Group:
    settings: dict[str, Any]
    runs: list[Run] = field(default_factory=list)
    label: str = ""

    @property
    def task(self) -> str:
        return str(next(filter(None, map(self.settings.get, ("env.env_id", "env.type", "env.prompts"))), ""))

    @property
    def final(self) -> Estimate:
        return estimate(np.array([run.evaluations[-1]["return"] for run in self.runs]))

    @property
    def expert_return(self) -> float | None:
        return self.runs[0].expert_return


def find_groups(folders: Sequence[PathLike]) -> tuple[list[Group], list[str]]:
    """And a note on each run that is left out."""
    files: dict[Path, Path] = {}
    for folder in (user_path(given) for given in folders):
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
        files |= {file.resolve(): file for file in sorted(folder.rglob("history.json"))}
    groups: list[Group] = []
    notes = []
    for file in files.values():
        try:
            run = _read(file)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            notes.append(f"{file} is left out: {error if isinstance(error, InputError) else describe(error)}")
            continue
        group = _group_for(run, groups)
        if twin := next((other for other in group.runs if other.seed == run.seed), None):
            notes.append(f"{run.folder} is left out: it has the settings and the seed of {twin.folder}.")
        else:
            group.runs.append(run)
    if not groups:
        raise InputError("\n".join([f"There is no finished run in {', '.join(map(str, folders))}.", *notes]))
    _label(groups)
    return sorted(groups, key=lambda group: group.task), notes


def _group_for(run: Run, groups: list[Group]) -> Group:
    """One with the run's settings, that learned from the same data. A new one is added to `groups`."""
    alike = [group for group in groups if not changed_keys(group.runs[0].settings, run.settings)]
    for group in alike:
        if not any(changed_inputs(other.inputs, run.inputs) for other in group.runs):
            return group
    groups.append(Group(dict(run.settings)))
    for group in [*alike, groups[-1]] if alike else ():  # only the content of a file tells these apart
        inputs = (group.runs or [run])[0].inputs
        group.settings["data"] = "+".join(digests[0][:8] for digests in inputs.values())
    return groups[-1]


def differing_keys(groups: Sequence[Group]) -> list[str]:
    """Those with two values among the groups that have them, types first."""
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    values = {
        key: {repr(g.settings.get(key)) for g in groups if key in g.settings or absence_matters(key)} for key in keys
    }
    return sorted((key for key in keys if len(values[key]) > 1), key=lambda key: not key.endswith(".type"))


def _read(file: Path) -> Run:
    content = json.loads(file.read_bytes())
    require_known_version(content["format_version"], RESULT_VERSION, "it")
    if not file.with_name("result.json").exists():
        raise InputError("the run has not finished.")
    types = {key: value for key, value in dotted(content["create_config"]).items() if key.endswith("type") and value}
    settings = {k: v for k, v in (types | dotted(content["main_config"])).items() if not k.startswith(_NOT_SETTINGS)}
    if "reward_model.expert_model_path" in settings:  # its recording lies in the run's own folder
        settings = {key: value for key, value in settings.items() if value != content["main_config"]["exp_name"]}
    evaluations = [{name: float(value) for name, value in row.items()} for row in content["evaluations"]]
    if not evaluations or not all({"env_step", "train_iter", "seconds", "return"} <= row.keys() for row in evaluations):
        raise InputError("it holds no evaluations.")
    extras = content.get("expert_return"), content.get("scores", {}), content.get("inputs", {})
    return Run(file.parent, int(content["seed"]), settings, evaluations, dict(content["seconds"]), *extras)


def _label(groups: list[Group]) -> None:
    """By the fewest settings that tell the groups apart."""

    def kinds(keys: list[str]) -> int:
        return len({repr([group.settings.get(key) for key in keys]) for group in groups})

    chosen: list[str] = []
    for key in [*differing_keys(groups), *(key for group in groups for key in group.settings)]:
        chosen += [key] if kinds([*chosen, key]) > kinds(chosen) else []
    for group in groups:
        said = {key: group.settings[key] for key in chosen if key in group.settings}
        parts = [
            str(value) if key.endswith((".type", "env_id")) else f"{key.rpartition('.')[2]}={value}"
            for key, value in said.items()
        ]
        group.label = ", ".join(parts) or " + ".join(
            str(group.settings[key]) for key in ("policy.type", "reward_model.type") if key in group.settings
        )
