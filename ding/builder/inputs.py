"""Reads all that a run learns from, and checks it against the config. Nothing is started or written here."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ding.builder.experiment import Experiment
from ding.builder.rewards import RewardInputs, read_reward_inputs, reward_mismatches
from ding.config.settings import parse_demos, settings_of
from ding.core.errors import InputError, Problems
from ding.core.fingerprints import Fingerprints, digest, fingerprint
from ding.core.spec import EnvSpec
from ding.data.demos.base import Demos, as_steps, episode_lengths
from ding.data.demos.checks import fit_to_env
from ding.data.demos.loading import DemoInput, load_demos, missing_files, name_of
from ding.data.demos.time_limits import with_unknown_limit
from ding.distributed import ranks
from ding.envs.absent import AbsentEnvConfig
from ding.llm.prompts import Row
from ding.policy.team.policy import mismatches
from ding.utils.files import existing_file, user_path
from ding.utils.log import logger
from ding.utils.run_folder import RunFolder

DATASET, TO_CLONE = "policy.collect.data_path", "policy.warm_start.data_path"


@dataclass(frozen=True, kw_only=True)
class Inputs:
    spec: Any = None  # an EnvSpec. A language model has its own, once it is loaded.
    dataset: Demos | None = None  # what `policy.collect.data_path` holds
    to_clone: Demos | None = None  # for a warm start or a cloning term
    of_rewards: RewardInputs = field(default_factory=dict)
    prompts: list[Row] = field(default_factory=list)
    held_out_prompts: list[Row] = field(default_factory=list)
    fingerprints: Fingerprints = field(default_factory=dict)  # a resumed run, or another seed's, must have the same

    @property
    def demonstrations(self) -> Demos | None:
        """Those that a reward model or a cloning loss draws the policy towards."""
        return next((found for found in self.of_rewards.values() if isinstance(found, Demos)), self.to_clone)


def read_inputs(experiment: Experiment, training: bool = True, known: Inputs | None = None) -> Inputs:
    """Raises one `InputError` for all that does not fit. Without `training`, only what acting needs is read.

    `known` has the spec, any dataset and the reward models' inputs, where those have been read already.
    """
    problems = Problems(experiment.source)
    problems.add(*_mismatches(experiment))
    if experiment.kind == "prompts":
        problems.raise_any()
        return _read_prompts(experiment)

    config, dataset = experiment.policy, known.dataset if known else None
    with problems.caught():
        if isinstance(experiment.env, AbsentEnvConfig) and not known:
            spec, dataset = _without_env(experiment)
        else:
            spec = known.spec if known else experiment.env.probe()
        problems.add(*mismatches(config, spec, is_new=training and not experiment.resumes))
        problems.add(*config.overflows(spec.copies or experiment.env.collector_env_num))
        problems.add(*reward_mismatches(experiment, spec))
        of_rewards = known.of_rewards if known else read_reward_inputs(experiment, spec, problems)
    problems.raise_any()
    if not training:
        return Inputs(spec=spec, dataset=dataset, of_rewards=of_rewards)

    has_dataset = experiment.kind != "envs" and (experiment.kind != "corrections" or config.data_path is not None)
    if has_dataset and dataset is None:
        state_only = experiment.kind == "observations"
        dataset = _fitted(_load(experiment, config.data_path, DATASET, state_only), spec, config.data_path, state_only)
    return _completed(experiment, Inputs(spec=spec, dataset=dataset, of_rewards=of_rewards))


def _completed(experiment: Experiment, inputs: Inputs) -> Inputs:
    """With the demonstrations to clone, and the fingerprints."""
    config, to_clone, key = experiment.policy, None, TO_CLONE
    if (path := config.clone_path) is None and (path := getattr(config, "data_path", None)) is not None:
        key = DATASET
    has_started_warm = experiment.resumes and missing_files(path)  # and can go on without that file
    if config.has_cloning_term or (config.clone_updates != 0 and not has_started_warm):
        shown = [
            inputs.of_rewards.get(name) for name, _, of in experiment.rewards if not getattr(of, "state_only", False)
        ]
        known = (found for found in (*shown, inputs.dataset) if isinstance(found, Demos) and config.clone_path is None)
        to_clone = next(known, None) or _fitted(_load(experiment, path, key), inputs.spec, path)

    read = {
        f"{key}.{name}": (path, inputs.of_rewards.get(key))
        for key, _, reward in experiment.rewards
        for name, path in reward.input_files.items()
    }
    read |= {DATASET: (config.data_path, inputs.dataset)} if inputs.dataset else {}
    read |= {key: (path, to_clone)} if to_clone and path is not None and key not in read else {}
    read |= {"the reference policy": (existing_file(path), None)} if (path := config.reference_checkpoint) else {}
    return replace(inputs, to_clone=to_clone, fingerprints={key: _fingerprint(*found) for key, found in read.items()})


def _mismatches(experiment: Experiment) -> Iterator[str]:
    """Between the kind of run, the machine and the rest of the config."""
    config, kind, is_shared = experiment.policy, experiment.kind, ranks.place.size > 1
    if config.executor == ("native" if experiment.device.type == "cuda" else "cuda_graph"):
        needs = (
            "runs on the CPU: set policy.cuda=False"
            if config.executor == "native"
            else "needs a GPU, and policy.cuda=True"
        )
        yield f"policy.executor is {config.executor!r}, which {needs}."
    if kind == "prompts" and config.resamples and is_shared:
        yield "policy.collect.resample_tied_groups cannot go with policy.multi_gpu, whose ranks keep in step."
    if kind == "observations" and (is_shared or experiment.create.collector == "ray"):
        yield "bco plays its episodes in one process, so it cannot go with policy.multi_gpu or Ray."
    if kind in ("corrections", "observations") and experiment.policy_class.sample_format == "episodes":
        yield "policy.type needs whole episodes, but DAgger and bco shuffle their steps. Use 'bc'."
    if kind == "envs and dataset" and isinstance(experiment.env, AbsentEnvConfig):
        yield "env.type is missing, but this policy steps an env."
    if kind == "offline" and config.priority:
        yield "policy.priority cannot be set in an offline run, which draws from its dataset uniformly."
    for key, name, reward in experiment.rewards:
        if kind == "offline" and (reward.needs.new_steps or reward.needs.action_probabilities):
            yield f"{key}.type {name!r} learns from the policy's own steps, and an offline run takes none."
        if kind == "envs and dataset" and reward.needs.expert_share:
            yield f"{key}.type {name!r} mixes expert steps into each batch, as {DATASET} does. Use one of them."


def _read_prompts(experiment: Experiment) -> Inputs:
    """Prompts that come from Python may be drawn anew each time, so only files have fingerprints."""
    prompts, held_out = experiment.env.read()
    given = {f"env.{name}": getattr(experiment.env, name) for name in ("prompts", "eval_prompts")}
    paths = {key: user_path(value) for key, value in given.items() if isinstance(value, str | os.PathLike)}
    fingerprints = {key: fingerprint(path) for key, path in paths.items() if path.is_file()}
    return Inputs(prompts=prompts, held_out_prompts=held_out, fingerprints=fingerprints)


def _without_env(experiment: Experiment) -> tuple[EnvSpec, Demos]:
    """The spaces are then those of the dataset."""
    demos = _load(experiment, path := experiment.policy.data_path, DATASET)
    spec = experiment.env.with_spaces_of(demos.obs, demos.action).probe()
    logger.info("There is no env, so the policy acts in %s. env.action_space can set that.", spec.action_space)
    return spec, _fitted(demos if spec.horizon else with_unknown_limit(demos, name_of(path)), spec, path)


def _load(experiment: Experiment, path: DemoInput | None, key: str, state_only: bool = False) -> Demos:
    if path is None:
        raise InputError(f"{key} is missing. It is the file of recorded steps to learn from.")
    config = experiment.policy
    demos = load_demos(path, columns=config.columns, trust_pickle=config.trust_pickle, state_only=state_only)
    return demos.first_episodes(count) if (count := getattr(config, "first_episodes", None)) else demos


def _fitted(demos: Demos, spec: EnvSpec, path: DemoInput, state_only: bool = False) -> Demos:
    return fit_to_env(demos, spec, name_of(path), state_only)


def _fingerprint(source: Any, content: object) -> list[str]:
    demos = getattr(content, "demos", content)  # they may come with ranks
    arrays = as_steps(demos).values() if isinstance(demos, Demos) else ()
    paths = source if isinstance(source, tuple) else (source,)
    return fingerprint(*paths, arrays=arrays) if all(isinstance(path, Path) for path in paths) else [digest(arrays)]


def with_demos_in(folder: Path, experiment: Experiment, save: bool = True) -> Experiment:
    """The same experiment, with a file in `folder` for each `Demos` that it holds, which a saved config can name."""

    def kept(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(kept, value))
        if not isinstance(value, Demos):
            return value
        file = RunFolder(folder).kept_demos(digest([*as_steps(value).values(), episode_lengths(value)]))
        if save:
            value.save(file)
        return file

    def with_paths(section: Any) -> Any:
        names = [name for name, declared in settings_of(type(section)).items() if declared.parse is parse_demos]
        return replace(section, **{name: kept(getattr(section, name)) for name in names})

    rewards = tuple(entry._replace(config=with_paths(entry.config)) for entry in experiment.rewards)
    return replace(experiment, policy=with_paths(experiment.policy), rewards=rewards)
