"""The entries that learn from rankings, from an expert's corrections, or by guided cost."""

import argparse
import dataclasses
import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ding.builder.experiment import Experiment, bind_experiment
from ding.config.files import ConfigInput, NamedPair, dotted, load_pair, set_key
from ding.core.errors import InputError, require_count
from ding.data.demos.base import Demos
from ding.data.demos.writers import as_episodes, dump_steps, write_keeping_earlier
from ding.entry.applications import StateDict, recorded
from ding.entry.imitation import record_expert
from ding.entry.recording import as_act, clipped_action
from ding.entry.training import train
from ding.pipeline.callback import Callback, Metrics
from ding.policy.base import Policy
from ding.reward_model.comparison.played import are_experts_episodes, note_source
from ding.reward_model.comparison.trex import TREXConfig
from ding.utils.files import PathLike
from ding.utils.log import logger
from ding.utils.run_folder import RunFolder
from ding.worker.corrections import Corrections


def serial_pipeline_dagger(
    config: ConfigInput,
    expert: Any,
    seed: int | None = None,
    *,
    rounds: int = 10,
    steps_per_round: int = 500,
    model: Any = None,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Clone an expert on the states that the learner itself reaches, and return the policy.

    `config` is for the policy `bc`, and `expert` is as `act` in `record_demos`. Each round, the expert labels
    `steps_per_round` steps, and the policy trains `policy.learn.train_epoch` epochs on all labels so far.
    With `policy.collect.data_path`, it trains on those demonstrations too, from the first round.
    The new labels are saved as demonstrations, in `<exp_name>/expert_labels.npz`.
    """
    require_count("rounds", rounds)
    require_count("steps_per_round", steps_per_round)
    experiment = bind_experiment(config, None, model)
    if experiment.policy_class.data != "dataset":
        raise InputError(f"policy.type is {experiment.create.policy_type!r}, but serial_pipeline_dagger needs 'bc'.")
    space = (spec := experiment.env.probe()).action_space
    act = as_act(expert, space, {name: name for name in spec.agents})

    def label(obs: Any, state: Any, taken: Any, reward: float, mask: Any) -> tuple[Any, Any]:
        chosen, state = act(obs, state, reward, mask, taken)
        return clipped_action(chosen, space), state

    plan = Corrections(label, rounds, steps_per_round)
    return train(experiment, seed, None, None, [*callbacks, _SaveNewLabels()], corrections=plan).policy


class _SaveNewLabels(Callback):
    """Writes a checkpoint after each collection, so that a run which is killed need not ask for it again."""

    def on_start(self, trainer: Any) -> None:
        self._saved = trainer.env_step

    def on_round(self, trainer: Any, metrics: Metrics) -> None:
        if trainer.env_step > self._saved:
            self._saved = trainer.env_step
            trainer.save()


def serial_pipeline_guided_cost(
    input_cfg: ConfigInput,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    expert_model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Record the expert in `policy.collect.model_path`, a checkpoint of the same config, and learn a cost from it.

    With `reward_model.expert_data_path` in place of that key, the file is used as it is.
    """
    pair = _with_type(input_cfg, "guided_cost")
    given = dotted(pair[0])
    if weights := given.get("policy.collect.model_path") or given.get("reward_model.expert_model_path"):
        set_key(pair[0], "reward_model.expert_model_path", weights)
    experiment = bind_experiment(pair, env_setting, model, demos_exist=not weights)
    if weights:
        expert = bind_experiment(pair, env_setting, expert_model, with_reward_model=False)
        experiment = record_expert(experiment, expert, seed)
    return train(experiment, seed, max_train_iter, max_env_step, callbacks).policy


def serial_pipeline_preference_based_irl(
    input_cfg: ConfigInput,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """Train on T-REX's reward. The episodes of the expert's checkpoints are collected first, if need be."""
    experiment = _with_episodes(input_cfg, seed, env_setting, model)
    return train(experiment, seed, max_train_iter, max_env_step, callbacks).policy


def serial_pipeline_preference_based_irl_onpolicy(
    input_cfg: ConfigInput,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
    *,
    callbacks: Iterable[Callback] = (),
) -> Policy:
    """The same, as `serial_pipeline_onpolicy` trains."""
    experiment = _with_episodes(input_cfg, seed, env_setting, model)
    return train(experiment, seed, max_train_iter, max_env_step, callbacks, on_policy=True).policy


def trex_collecting_data(args: Any = None) -> tuple[list[str], list[Any], list[Any], list[Any]]:
    """Play an episode from each chosen checkpoint of `reward_model.expert_model_path`, and write them for T-REX.

    `args` has `cfg` and `seed`, and by default is read from the command line.
    Returns the checkpoints' numbers, and for each its episodes' observations, returns and rewards.
    """
    if args is None:
        parser = argparse.ArgumentParser()
        parser.add_argument("--cfg", required=True)
        parser.add_argument("--seed", type=int)
        args = parser.parse_known_args()[0]
    return _collect(bind_experiment(_with_type(args.cfg, "trex")), getattr(args, "seed", None))


def collect_episodic_demo_data_for_trex(
    input_cfg: ConfigInput,
    seed: int,
    collect_count: int,
    rank: int,
    env_setting: Any = None,
    model: Any = None,
    state_dict: StateDict | None = None,
    state_dict_path: PathLike | None = None,
) -> list[list[dict[str, Any]]]:
    """`collect_count` episodes, each a list of step dicts. `rank` has no effect."""
    experiment = bind_experiment(input_cfg, env_setting, model, with_reward_model=False)
    return as_episodes(recorded(experiment, seed, state_dict, state_dict_path, collect_count, by_episode=True))


def _with_type(config: ConfigInput, kind: str) -> NamedPair:
    """DI-engine's configs for these entries often name no type."""
    pair = load_pair(config)
    if not isinstance(pair[0].get("reward_model"), list) and not any(
        "reward_model.type" in dotted(tree) for tree in pair
    ):
        set_key(pair[0], "reward_model.type", kind)
    return pair


def _ranking_config(experiment: Experiment) -> TREXConfig | None:
    """The config of the T-REX model that ranks an expert's checkpoints, if there is one."""
    configs = (entry.config for entry in experiment.rewards)
    return next((found for found in configs if isinstance(found, TREXConfig) and not found.expert_data_path), None)


def _with_episodes(config: ConfigInput, seed: int | None, env_setting: Any, model: Any) -> Experiment:
    experiment = _with_own_episodes(bind_experiment(_with_type(config, "trex"), env_setting, model))
    if (ranking := _ranking_config(experiment)) and (file := ranking.checkpoint_episodes_path):
        if file.exists() and not _needs_playing(ranking, experiment):
            logger.info("T-REX ranks the episodes in %s.", file)
        else:
            _collect(experiment, seed)
    return experiment


def _with_own_episodes(experiment: Experiment) -> Experiment:
    """A resumed run reads the episodes that it began with, which may lie in the folder of an earlier run."""
    if not (ranking := _ranking_config(experiment)) or (ranking.checkpoint_episodes_path or Path()).is_file():
        return experiment
    file = experiment.began_with(f"{experiment.key_of(ranking)}.checkpoint_episodes_path")
    return experiment.with_reward(ranking, checkpoint_episodes_path=file) if file else experiment


def _needs_playing(config: TREXConfig, experiment: Experiment) -> bool:
    """Whether to collect the episodes again. A file of unknown origin is kept to resume, or without checkpoints."""
    if config.expert_model_path is None:
        return False
    if (are_theirs := are_experts_episodes(config)) is not None:
        return not are_theirs
    return not experiment.resumes and bool(RunFolder.named(config.expert_model_path).checkpoints())


def _collect(experiment: Experiment, seed: int | None) -> tuple[list[str], list[Any], list[Any], list[Any]]:
    if (config := _ranking_config(experiment)) is None or not (
        config.expert_model_path and config.checkpoint_episodes_path
    ):
        raise InputError("reward_model.expert_model_path is missing. It is the run whose checkpoints are to be played.")
    files = _checkpoints(config, RunFolder.named(config.expert_model_path).path)
    seed = experiment.run.seed_or(seed)
    player = dataclasses.replace(experiment, rewards=(), env=dataclasses.replace(experiment.env, collector_env_num=1))
    played: list[Demos] = [
        recorded(player, seed + place, None, file, 1, by_episode=True) for place, file in enumerate(files.values())
    ]
    numbers, episodes = [*map(str, files)], [[list(demos.obs)] for demos in played]
    returns = [demos.episode_returns.tolist() for demos in played]
    rewards = [[demos.reward.tolist()] for demos in played if demos.reward is not None]
    contents = {"checkpoints": numbers, "learning_returns": returns, "learning_rewards": rewards}
    contents["suboptimal_data"] = dict(enumerate(map(as_episodes, played)))  # type: ignore[assignment]
    for name, content in contents.items():
        with write_keeping_earlier(config.checkpoint_episodes_path.with_name(f"{name}.pkl")) as stream:
            dump_steps(content, stream)
    with write_keeping_earlier(config.checkpoint_episodes_path) as stream:  # last: it stands for the whole collection
        pickle.dump(episodes, stream, protocol=4)
    note_source(config, files.values())
    return numbers, episodes, returns, rewards


def _checkpoints(config: TREXConfig, folder: Path) -> dict[int, Path]:
    """For each number that is asked for, the first checkpoint from there on, since a round makes several updates."""
    kept, chosen = RunFolder(folder).checkpoints(), {}
    for wanted in range(config.checkpoint_min, config.checkpoint_max + 1, config.checkpoint_step):
        if not (near := [number for number in kept if wanted <= number < wanted + config.checkpoint_step]):
            raise InputError(
                f"reward_model.expert_model_path: {folder} has no checkpoint after {wanted} updates. Train the expert "
                f"with policy.learn.learner.hook.save_ckpt_after_iter={config.checkpoint_step}."
            )
        chosen[min(near)] = kept[min(near)]
    return chosen
