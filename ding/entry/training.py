"""The entries that train. Each is a few lines over `Trainer`, and they differ only in what they ask of the config."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.run_config import within
from ding.config.files import ConfigInput
from ding.core.errors import InputError
from ding.llm.policy import GRPOPolicy
from ding.pipeline.callback import Callback
from ding.pipeline.trainer import Trainer
from ding.policy.base import Policy


def serial_pipeline(
    input_cfg: ConfigInput,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    dynamic_seed: bool = True,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Train the config's policy, on its reward model if it has one, and return the policy as it ends.

    The run ends with the round that reaches a limit, given here or in the config, or at `env.stop_value`.
    With `dynamic_seed=False`, collector env i starts every episode from `seed + i`.
    """
    experiment = bind_experiment(input_cfg, env_setting, model)
    return train(experiment, seed, max_train_iter, max_env_step, callbacks, dynamic_seed=dynamic_seed).policy


def serial_pipeline_onpolicy(
    input_cfg: ConfigInput,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """As `serial_pipeline`, but `ppo_offpolicy` learns from the latest rollout, as `ppo` always does."""
    experiment = bind_experiment(input_cfg, env_setting, model)
    return train(experiment, seed, max_train_iter, max_env_step, callbacks, on_policy=True).policy


def serial_pipeline_reward_model(
    input_cfg: ConfigInput,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    dynamic_seed: bool = True,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """As `serial_pipeline`, but the config must have a reward model."""
    experiment = _with_reward_model(bind_experiment(input_cfg, env_setting, model))
    return train(experiment, seed, max_train_iter, max_env_step, callbacks, dynamic_seed=dynamic_seed).policy


serial_pipeline_reward_model_offpolicy = serial_pipeline_ngu = serial_pipeline_reward_model


def serial_pipeline_reward_model_onpolicy(
    input_cfg: ConfigInput,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """As `serial_pipeline_onpolicy`, but the config must have a reward model."""
    experiment = _with_reward_model(bind_experiment(input_cfg, env_setting, model))
    return train(experiment, seed, max_train_iter, max_env_step, callbacks, on_policy=True).policy


def serial_pipeline_llm(
    input_cfg: ConfigInput,
    seed: int | None = None,
    model: Any = None,
    tokenizer: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> GRPOPolicy:
    """Fine-tune a causal LM, write it to `<exp_name>/model`, and return the policy. An env step is a completion.

    `model` and `tokenizer` stand in for those of `policy.model.name`. The model is trained in place.
    """
    experiment = bind_experiment(input_cfg, None, model, tokenizer)
    if experiment.policy_class.data != "prompts":
        raise InputError("serial_pipeline_llm needs policy.type 'grpo' or 'drgrpo' in the create config.")
    return train(experiment, seed, max_train_iter, max_env_step, callbacks).policy


def train(
    experiment: Experiment,
    seed: int | None,
    max_train_iter: float | None,
    max_env_step: float | None,
    callbacks: Iterable[Callback],
    **options: Any,
) -> Trainer:
    """A whole run, within the smaller of the config's limits and these. `options` are fields of the experiment."""
    run = within(experiment.run, max_train_iter, max_env_step)
    with Trainer(dataclasses.replace(experiment, run=run, **options), seed, callbacks=callbacks) as trainer:
        trainer.run()
    return trainer


def _with_reward_model(experiment: Experiment) -> Experiment:
    if not experiment.rewards:
        raise InputError("reward_model is missing from the config. To train on the env's reward, use serial_pipeline.")
    return experiment
