"""The entries that learn from recorded steps: offline, beside the agent's own, or from their states alone.

Those that take an expert record it from the checkpoint `policy.collect.model_path`, with the config `expert_cfg`, or
with the checkpoint's own if that is None. Without that key, they read the file `policy.collect.data_path`.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ding.builder.experiment import Experiment, bind_experiment
from ding.compat.methods import as_expert, with_sqil
from ding.config.files import ConfigInput, NamedPair, dotted, load_pair, set_key
from ding.core.errors import InputError
from ding.entry.applications import recorded
from ding.entry.imitation import in_units_of
from ding.entry.training import train
from ding.pipeline.callback import Callback
from ding.policy.base import Policy
from ding.policy.datasets import OfflineSettings
from ding.policy.value.dqfd import DQfDConfig, R2D3Config
from ding.reward_model.saved import require_same_spaces

_WEIGHTS, _FILE, _STEPS = (
    "policy.collect.model_path",
    "policy.collect.data_path",
    "policy.learn.expert_replay_buffer_size",
)
_SQIL_STEPS, _BCO_EPISODES = 10_000, 100


def serial_pipeline_offline(
    input_cfg: ConfigInput,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> tuple[Policy, bool]:
    """Train on the file `policy.collect.data_path`. The config needs an env only if the policy is to be evaluated.

    Returns the policy, and whether the run reached `env.stop_value` or `max_train_iter`.
    """
    experiment = bind_experiment(input_cfg, env_setting, model)
    if not (isinstance(experiment.policy, OfflineSettings) or experiment.policy_class.data == "dataset"):
        raise InputError(
            f"policy.type is {experiment.create.policy_type!r}, but serial_pipeline_offline needs one of iql, td3_bc, "
            "cql, discrete_cql and bc."
        )
    if getattr(experiment.policy, "online", False):
        raise InputError("policy.online is set, so this run is not offline. Use serial_pipeline, or -m serial.")
    trainer = train(experiment, seed, max_train_iter, None, callbacks)
    is_spent = max_train_iter is not None and trainer.train_iter >= max_train_iter
    return trainer.policy, bool(is_spent or (trainer.result and trainer.result["stop"]))


def serial_pipeline_dqfd(
    input_cfg: ConfigInput,
    expert_cfg: ConfigInput | None = None,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    expert_model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Train `dqfd` or `r2d3` on its own steps, and on `policy.learn.expert_replay_buffer_size` of an expert's.

    The expert is the checkpoint `policy.collect.model_path`, or else the file `policy.collect.data_path`.
    Where this config has neither, the checkpoint and the number of steps are those that `expert_cfg` names.
    """
    pair, given = _read(input_cfg)
    experiment = bind_experiment(pair, env_setting, model)
    if not isinstance(config := experiment.policy, DQfDConfig | R2D3Config):
        raise InputError(f"policy.type is {experiment.create.policy_type!r}, but this entry needs 'dqfd' or 'r2d3'.")
    if expert_cfg is not None and not (given.get(_WEIGHTS) or config.data_path):
        given = dotted(load_pair(expert_cfg)[0])
    steps = given.get(_STEPS, config.recorded_steps)
    if steps == 0:
        config = replace(config, dataset_share=0.0, pretraining=0)
    elif weights := given.get(_WEIGHTS):
        config = replace(
            config, data_path=_recording(experiment, _FILE, expert_cfg, weights, seed, env_setting, expert_model, steps)
        )
    return train(experiment, seed, max_train_iter, max_env_step, callbacks, policy=config).policy


serial_pipeline_r2d3 = serial_pipeline_dqfd


def serial_pipeline_sqil(
    input_cfg: ConfigInput,
    expert_cfg: ConfigInput | None = None,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    expert_model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Train any off-policy policy with the reward model `sqil`, which the config need not name.

    The expert is the checkpoint `policy.collect.model_path`, of which 10,000 steps are recorded, or
    `policy.expert_random_collect_size` if that is more. Or else it is the file `policy.collect.data_path`.
    """
    pair, given = _read(input_cfg)
    with_sqil(pair[0])
    if weights := given.get(_WEIGHTS):
        steps = max(given.get("policy.expert_random_collect_size") or 0, _SQIL_STEPS)
        set_key(pair[0], "reward_model.expert_model_path", weights)
        experiment, key = bind_experiment(pair, env_setting, model, demos_exist=False), "reward_model.expert_data_path"
        set_key(pair[0], key, _recording(experiment, key, expert_cfg, weights, seed, env_setting, expert_model, steps))
    return train(bind_experiment(pair, env_setting, model), seed, max_train_iter, max_env_step, callbacks).policy


def serial_pipeline_bco(
    input_cfg: ConfigInput,
    expert_cfg: ConfigInput | None = None,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    expert_model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Train `bc` on an expert's states, with actions that are inferred from the agent's own play.

    The expert is the checkpoint `policy.collect.model_path`, of which 100 episodes are recorded, or else the file
    `policy.collect.data_path`.
    """
    pair, given = _read(input_cfg)
    pair[0].setdefault("bco", {})
    experiment = bind_experiment(pair, env_setting, model)
    if weights := given.get(_WEIGHTS):
        demos = _recording(experiment, _FILE, expert_cfg, weights, seed, env_setting, expert_model, _BCO_EPISODES, True)
        experiment = replace(experiment, policy=replace(experiment.policy, data_path=demos))
    return train(experiment, seed, max_train_iter, max_env_step, callbacks).policy


def _read(input_cfg: ConfigInput) -> tuple[NamedPair, dict[str, Any]]:
    """The pair, and its settings by dotted key. The expert's checkpoint is the entry's business, and not the run's."""
    given = dotted((pair := load_pair(input_cfg))[0])
    if _WEIGHTS in given:
        del pair[0]["policy"]["collect"]["model_path"]
    return pair, given


def _recording(
    experiment: Experiment,
    key: str,
    expert_cfg: ConfigInput | None,
    weights: Any,
    seed: int | None,
    env_setting: Any,
    expert_model: Any,
    count: int,
    by_episode: bool = False,
) -> Any:
    """The value for `key`: a new recording, which the run saves in its folder, or the one that it began with."""
    if file := experiment.began_with(key):
        return file
    config = as_expert(load_pair(weights if expert_cfg is None else expert_cfg))
    expert, spec = bind_experiment(config, env_setting, expert_model, with_reward_model=False), experiment.env.probe()

    def check(theirs: Any) -> None:
        require_same_spaces(theirs, spec.observation_space, spec.action_space, "The expert")

    return recorded(in_units_of(experiment, expert), seed, None, weights, count, by_episode, check)
