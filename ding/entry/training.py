"""The entries that train. They are one pipeline, and differ only in what they ask of the config."""

import dataclasses
from typing import Any

from ding.builder.experiment import Experiment, bind_experiment, within
from ding.config.files import ConfigInput
from ding.core.errors import InputError
from ding.entry.build import run_training
from ding.policy.base import Policy


def serial_pipeline(
    input_cfg: ConfigInput,
    seed: int = 0,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    dynamic_seed: bool = True,
) -> Policy:
    """Train the config's policy, on its reward model if it has one, and return the policy as it ends.

    The run ends with the round that reaches a limit, given here or in the config, or at `env.stop_value`.
    With `dynamic_seed=False`, collector env i starts every episode from `seed + i`.
    """
    experiment = prepare(input_cfg, env_setting, model, max_train_iter, max_env_step)
    return run_training(experiment, seed, on_policy=False, dynamic_seed=dynamic_seed).policy


def serial_pipeline_onpolicy(
    input_cfg: ConfigInput,
    seed: int = 0,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
) -> Policy:
    """As `serial_pipeline`, but `ppo_offpolicy` learns from the latest rollout, as `ppo` always does."""
    return run_training(
        prepare(input_cfg, env_setting, model, max_train_iter, max_env_step), seed, on_policy=True
    ).policy


def serial_pipeline_reward_model(
    input_cfg: ConfigInput,
    seed: int = 0,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    dynamic_seed: bool = True,
) -> Policy:
    """As `serial_pipeline`, but the config must have a reward model."""
    experiment = require_reward_model(prepare(input_cfg, env_setting, model, max_train_iter, max_env_step))
    return run_training(experiment, seed, on_policy=False, dynamic_seed=dynamic_seed).policy


serial_pipeline_reward_model_offpolicy = serial_pipeline_reward_model


def serial_pipeline_reward_model_onpolicy(
    input_cfg: ConfigInput,
    seed: int = 0,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
) -> Policy:
    """As `serial_pipeline_onpolicy`, but the config must have a reward model."""
    experiment = require_reward_model(prepare(input_cfg, env_setting, model, max_train_iter, max_env_step))
    return run_training(experiment, seed, on_policy=True).policy


def prepare(
    config: ConfigInput,
    env_setting: Any,
    model: Any,
    max_train_iter: float | None,
    max_env_step: float | None,
    demos_exist: bool = True,
) -> Experiment:
    experiment = bind_experiment(config, env_setting, model, demos_exist=demos_exist)
    return dataclasses.replace(experiment, run=within(experiment.run, max_train_iter, max_env_step))


def require_reward_model(experiment: Experiment) -> Experiment:
    if not experiment.rewards:
        raise InputError("reward_model is missing from the config. To train on the env's reward, use serial_pipeline.")
    return experiment
