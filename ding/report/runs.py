"""Finds runs, and groups those that differ only in their seed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ding.config.files import absence_matters, changed_keys, dotted
from ding.core.errors import InputError, describe
from ding.core.fingerprints import Fingerprints, changed_inputs
from ding.utils.files import PathLike, user_path
from ding.utils.run_folder import RunFolder

_NOT_SETTINGS = (
    "exp_name",
    "loggers",
    "env.video_episodes",
    "policy.learn.resume_training",
    "policy.learn.learner.hook.",
    "policy.load_path",
)
_NO_LIMIT = 10**10  # the default of a budget and of `stop_value`, which says nothing about a method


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
    random_return: float | None
    metric: str  # the one that chose its best checkpoint
    final: dict[str, float]  # the last evaluation, or that of the best checkpoint if the return did not choose it

    def line(self, x: str, y: str) -> tuple[np.ndarray, np.ndarray]:
        rows = np.array([(row[x], row[y]) for row in self.evaluations if y in row], float).reshape(-1, 2)
        return rows[:, 0], rows[:, 1]


@dataclass
class Group:
    settings: dict[str, Any]
    runs: list[Run] = field(default_factory=list)
    label: str = ""  # it names the method, so groups of different tasks may share it
    expert_return: float | None = None
    levels: tuple[float, float] | None = None  # the returns of a random policy and of the expert, on its task
    is_paid: bool = True  # whether any method on its task, or the expert, got a reward

    @property
    def task(self) -> str:
        return str(
            next(filter(None, map(self.settings.get, ("env.env_id", "env.make", "env.type", "env.prompts"))), "")
        )

    @property
    def is_offline(self) -> bool:
        """Whether it learned without env steps, as cloning does."""
        return all(run.evaluations[-1]["train_iter"] and not run.evaluations[-1]["env_step"] for run in self.runs)

    @property
    def metrics(self) -> list[str]:
        """What was measured of all its runs. The return of an env that pays nothing is left out."""
        names = dict.fromkeys(["return", "expert_distance", "success_rate", self.runs[0].metric])
        found = [name for name in names if all(name in run.final for run in self.runs)]
        return found if self.is_paid or len(found) == 1 else found[1:]

    def finals(self, metric: str = "return") -> np.ndarray:
        """One value a seed."""
        return np.array([run.final[metric] for run in self.runs])

    @property
    def normalised(self) -> np.ndarray | None:
        """The final returns, on a scale from a random policy's, 0, to the expert's, 1."""
        if self.levels is None:
            return None
        return (self.finals() - self.levels[0]) / (self.levels[1] - self.levels[0])


def find_groups(
    folders: Sequence[PathLike], experts: Mapping[str, float] | None = None
) -> tuple[list[Group], list[str]]:
    """And a note on each run that is left out. `experts` gives the expert's return on some tasks."""
    files: dict[Path, RunFolder] = {}
    for folder in (user_path(given) for given in folders):
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
        files |= {run.path.resolve(): run for run in RunFolder.below(folder)}
    groups: list[Group] = []
    notes = []
    for file in files.values():
        try:
            run = _read(file)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            notes.append(f"{file.history} is left out: {error if isinstance(error, InputError) else describe(error)}")
            continue
        group = _group_for(run, groups)
        if twin := next((other for other in group.runs if other.seed == run.seed), None):
            notes.append(f"{run.folder} is left out: it has the settings and the seed of {twin.folder}.")
        else:
            group.runs.append(run)
    if not groups:
        raise InputError("\n".join([f"There is no finished run in {', '.join(map(str, folders))}.", *notes]))
    _label(groups)
    _set_levels(groups, experts or {})
    return sorted(groups, key=lambda group: group.task), notes


def _group_for(run: Run, groups: list[Group]) -> Group:
    """One with the run's settings, that learned from the same data, wherever it lay. A new one is added to `groups`."""
    alike = []
    for group in groups:
        changed, first = changed_keys(group.runs[0].settings, run.settings).keys(), group.runs[0]
        has_same_data = not any(changed_inputs(other.inputs, run.inputs) for other in group.runs)
        if has_same_data and changed <= run.inputs.keys() & first.inputs.keys():
            return group
        alike += [] if changed else [group]
    groups.append(Group(dict(run.settings)))
    for group in [*alike, groups[-1]] if alike else ():  # only the content of a file tells these apart
        inputs = (group.runs or [run])[0].inputs
        group.settings["data"] = "+".join(digests[0][:8] for digests in inputs.values())
    return groups[-1]


def scores_by_method(groups: Sequence[Group]) -> dict[str, list[np.ndarray]]:
    """Each method's normalised scores, by task and then by seed. Empty unless several tasks have such scores.

    A method that was not run on all those tasks is left out, since its mean would be of other tasks.
    """
    scored = [(group, scores) for group in groups if (scores := group.normalised) is not None]
    tasks = sorted({group.task for group, _ in scored})
    return {
        label: [scores for group, scores in scored if group.label == label]
        for label in dict.fromkeys(group.label for group in groups)
        if len(tasks) > 1 and sorted(group.task for group, _ in scored if group.label == label) == tasks
    }


def differing_keys(groups: Sequence[Group]) -> list[str]:
    """Those with two values among the groups that have them, types first."""
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    values = {
        key: {repr(g.settings.get(key)) for g in groups if key in g.settings or absence_matters(key)} for key in keys
    }
    return sorted((key for key in keys if len(values[key]) > 1), key=lambda key: not key.endswith(".type"))


def _read(folder: RunFolder) -> Run:
    content = folder.read_history()
    if not folder.result.exists():
        raise InputError("the run has not finished.")
    types = {key: value for key, value in dotted(content["create_config"]).items() if key.endswith("type") and value}
    settings = {k: v for k, v in (types | dotted(content["main_config"])).items() if not k.startswith(_NOT_SETTINGS)}
    if "reward_model.expert_model_path" in settings:  # its recording lies in the run's own folder
        settings = {key: value for key, value in settings.items() if value != content["main_config"]["exp_name"]}
    evaluations = [{name: float(value) for name, value in row.items()} for row in content["evaluations"]]
    if not evaluations or not all({"env_step", "train_iter", "seconds", "return"} <= row.keys() for row in evaluations):
        raise InputError("it holds no evaluations.")
    extras = content.get("expert_return"), content.get("scores", {}), content["inputs"]
    metric, final = content["eval_metric"], evaluations[-1]
    result = folder.read_result()
    final = final if metric == "return" else result["best"]
    if metric == "return" or content["main_config"].get("final_policy") == "best":  # as measured on fresh episodes
        fresh: dict[str, Any] = result | {"return": result.get("eval_value")}
        final = {name: value if fresh.get(name) is None else fresh[name] for name, value in final.items()}
    judging = content.get("random_return"), metric, final
    return Run(folder.path, int(content["seed"]), settings, evaluations, dict(content["seconds"]), *extras, *judging)


def _set_levels(groups: list[Group], experts: Mapping[str, float]) -> None:
    """All methods on a task share one scale, from whichever of its runs measured the two ends."""
    if unknown := experts.keys() - (tasks := {group.task for group in groups}):
        raise InputError(f"--expert-return names {min(unknown)!r}, but the tasks are: {', '.join(sorted(tasks))}.")
    for task in tasks:
        members = [group for group in groups if group.task == task]
        runs = [run for group in members for run in group.runs]
        random = [run.random_return for run in runs if run.random_return is not None]
        expert = [run.expert_return for run in runs if run.expert_return is not None]
        expert = [experts[task]] if task in experts else expert
        is_paid = any(expert) or any(row["return"] for run in runs for row in run.evaluations)
        for group in members:
            group.is_paid = is_paid
            group.expert_return = experts.get(task, group.runs[0].expert_return)
            if random and expert and is_paid:
                low, high = float(np.mean(random)), max(expert)
                group.levels = (low, high) if high > low else None


def _label(groups: list[Group]) -> None:
    """By the `label` key or else their types, and the fewest other settings that tell a task's groups apart."""
    for label in {group.settings.get("label") for group in groups}:
        alike = [group for group in groups if group.settings.get("label") == label]
        chosen = _telling_keys(alike, with_types=not label)
        for group in alike:
            said = {key: value for key in chosen if (value := group.settings.get(key, _NO_LIMIT)) != _NO_LIMIT}
            parts = [f"{key.rpartition('.')[2]}={value}".removeprefix("type=") for key, value in said.items()]
            types = [str(group.settings[key]) for key in ("policy.type", "reward_model.type") if key in group.settings]
            group.label = ", ".join(filter(None, [label, *parts])) or " + ".join(types)


def _telling_keys(groups: list[Group], with_types: bool) -> list[str]:
    def kinds(keys: list[str]) -> int:
        return len({repr([group.task, *(group.settings.get(key) for key in keys)]) for group in groups})

    differing = differing_keys(groups)
    chosen = [key for key in differing if with_types and re.fullmatch(r"(policy|reward_model(\.\d+)?)\.type", key)]
    for key in [*differing, *(key for group in groups for key in group.settings)]:
        chosen += [key] if kinds([*chosen, key]) > kinds(chosen) else []
    return chosen
