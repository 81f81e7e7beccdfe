"""The entries that take an expert, or its demonstrations."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.rewards import reward_mismatches
from ding.builder.run_config import within
from ding.config.files import ConfigInput
from ding.config.settings import parse_demos
from ding.core.errors import InputError, Problems
from ding.data.demos.loading import DemoInput
from ding.entry.applications import record_to_file
from ding.entry.training import train
from ding.envs.sole import keeping_simulator
from ding.imitation.choice import Imitation, ImitationTrainer
from ding.pipeline.callback import Callback
from ding.policy.base import Policy
from ding.policy.team.policy import mismatches
from ding.reward_model.imitation.base import ImitationConfig
from ding.reward_model.saved import require_same_spaces
from ding.utils.files import PathLike
from ding.utils.log import logger
from ding.utils.run_folder import RunFolder


@keeping_simulator()
def imitate(
    env: str | Callable[[], gym.Env] | None,
    demos: DemoInput,
    *,
    seed: int | None = None,
    max_env_step: float | None = None,
    exp_name: PathLike | None = None,
    state_only: bool = False,
    improve: bool = False,
    settings: Mapping[str, Any] | None = None,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Learn to act as the demonstrations do, and return the policy that came nearest, without the env's reward.

    `env` is an id, a function that makes a Gymnasium or PettingZoo env, or None to use the demonstrations alone.
    Adversarial training, where that is chosen, ends when it matches the expert, or after `max_env_step` steps: by
    default 300,000, or 50,000 with images. Pass the policy's state back to each call of `compute_single_action`.
    With `state_only`, the demonstrations need no actions.
    With `improve`, it goes on past the demonstrator by RL, on the env's success flag if it has one, or else its reward.
    `settings` are dotted config keys that override its choices, as in `{"reward_model.episodes": 2}`.
    """
    given = {
        key: value for key, value in dict(max_env_step=max_env_step, exp_name=exp_name).items() if value is not None
    }
    imitation = Imitation(env, demos, state_only, {**given, **(settings or {})}, improve)
    with ImitationTrainer(imitation, seed, callbacks) as trainer:
        return trainer.run()


@keeping_simulator()
def serial_pipeline_gail(
    input_cfg: ConfigInput,
    expert_cfg: ConfigInput | None,
    seed: int | None = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    collect_data: bool = True,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Record an expert into the reward model's demonstration file, then imitate it.

    The expert's weights are `reward_model.expert_model_path`, or else its own config's `policy.load_path`.
    With `collect_data=False`, the file is used as it is, and `expert_cfg` is not read.
    """
    experiment = bind_experiment(input_cfg, None, model, demos_exist=not collect_data)
    within(experiment.run, max_train_iter, max_env_step)  # a wrong limit is refused before anything is recorded
    _imitation_config(experiment)
    if collect_data:
        experiment = record_expert(experiment, expert_cfg, seed)
    return train(experiment, seed, max_train_iter, max_env_step, callbacks).policy


def _imitation_config(experiment: Experiment) -> ImitationConfig:
    config = next((entry.config for entry in experiment.rewards if isinstance(entry.config, ImitationConfig)), None)
    if config is None:
        raise InputError("This entry function needs a reward_model that imitates, such as type 'gail'.")
    return config


def record_expert(experiment: Experiment, expert: Experiment | ConfigInput | None, seed: int | None) -> Experiment:
    """Into the file of the run's imitation model. Returns the experiment, with a recording that is its run's alone."""
    config, run = _imitation_config(experiment), experiment.run
    if not isinstance(file := config.demos_path, Path):
        raise InputError(
            "reward_model.expert_data_path must be the one file to record into, or set collect_data=False."
        )
    file = experiment.began_with(f"{experiment.key_of(config)}.expert_data_path") or file
    if experiment.resumes and file.exists():
        logger.info("The run goes on with the recording that it began with, %s.", file)
        return experiment if file == config.demos_path else experiment.with_reward(config, expert_data_path=file)
    if expert is None:
        raise InputError("expert_cfg is missing. To use demonstrations that exist, set collect_data=False.")
    expert = expert if isinstance(expert, Experiment) else bind_experiment(expert, with_reward_model=False)
    _require_recordable(experiment, expert := in_units_of(experiment, expert))

    is_in_folder = file.resolve().parent == run.exp_name.resolve()
    if is_in_folder and not run.resume:
        run = dataclasses.replace(run, exp_name=next(RunFolder.unused(run.exp_name)).path)
        file = run.exp_name / file.name
    demos = record_to_file(expert, run.seed_or(seed), None, config.expert_model_path, config.collect_count, file, False)
    experiment = dataclasses.replace(experiment, run=run)
    if is_in_folder and not config.expert_data_path:
        return experiment.with_reward(config, data_path=run.exp_name)
    # A later run may record into a file outside the folder too, so this one keeps a copy.
    return experiment.with_reward(config, expert_data_path=file if is_in_folder else demos)


def in_units_of(learner: Experiment, expert: Experiment) -> Experiment:
    """The expert, with its actions scaled as the learner's are. Its network acts in [-1, 1] either way."""
    return dataclasses.replace(expert, env=dataclasses.replace(expert.env, act_scale=learner.env.act_scale))


def _require_recordable(experiment: Experiment, expert: Experiment) -> None:
    """Refuse, before a file is written over, what the run would refuse afterwards."""
    spec, problems = experiment.env.probe(), Problems(experiment.source)
    problems.add(*mismatches(experiment.policy, spec), *reward_mismatches(experiment, spec))
    with problems.caught():
        require_same_spaces(expert.env.probe(), spec.observation_space, spec.action_space, "The expert")
    problems.raise_any()


def serial_pipeline_bc(
    input_cfg: ConfigInput,
    seed: int | None,
    data_path: DemoInput,
    model: Any = None,
    max_iter: float | None = 1e6,
    *,
    callbacks: Iterable[Callback] = (),
) -> tuple[Policy, bool]:
    """Clone the demonstrations in `data_path`. Returns the policy, and whether it reached `env.stop_value`."""
    experiment = bind_experiment(input_cfg, None, model)
    if experiment.policy_class.data != "dataset":
        raise InputError(f"policy.type is {experiment.create.policy_type!r}, but serial_pipeline_bc needs 'bc'.")
    try:
        config = dataclasses.replace(experiment.policy, data_path=parse_demos(data_path))
    except ValueError as error:
        raise InputError(f"data_path {error}.") from None
    trainer = train(experiment, seed, max_iter, None, callbacks, policy=config)
    return trainer.policy, bool(trainer.result and trainer.result["stop"])
