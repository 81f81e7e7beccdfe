"""The entries that use a trained policy: to evaluate it, to record it, and to export it."""

import math
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ding.builder.envs import collecting, evaluating
from ding.builder.experiment import Experiment, bind_experiment, is_language_model
from ding.builder.learners import build_learners
from ding.compat.steps import fold_steps
from ding.compat.weights import load_weights
from ding.config.files import ConfigInput, NamedPair, as_source, is_checkpoint, load_pair
from ding.core.errors import InputError
from ding.data.demos.base import Demos, summary
from ding.data.demos.formats import di_engine, load_demos, save_demos
from ding.entry import language
from ding.policy.base import Policy
from ding.utils.checkpoint import read_checkpoint
from ding.utils.files import PathLike, atomic_write, require_writable, user_path
from ding.utils.log import logger
from ding.worker.recorder import record_episodes, record_steps

StateDict = Mapping[str, Any]


def eval(
    input_cfg: ConfigInput | None = None,
    seed: int = 0,
    env_setting: Any = None,
    model: Any = None,
    state_dict: StateDict | None = None,
    load_path: PathLike | None = None,
    replay_path: PathLike | None = None,
) -> float:
    """The greedy policy's mean env return over `env.n_evaluator_episode` episodes, with seeds from `seed` up.

    With `replay_path`, or `env.replay_path`, each episode is also written there as a video.
    Without `input_cfg`, the config is the one in the checkpoint.
    """
    if (input_cfg := input_cfg or load_path) is None:
        raise InputError("There is nothing to evaluate: give a config, or a checkpoint's load_path.")
    if is_language_model((pair := load_pair(input_cfg))[1]):
        return float(np.mean(language.trained(pair, state_dict, load_path)[1].evaluate()))
    experiment, policy = _trained(pair, seed, env_setting, model, state_dict, load_path)
    if replay_path is not None:
        experiment = replace(experiment, env=replace(experiment.env, replay_path=user_path(replay_path)))
    _note_config(experiment, "eval_config.py")
    with evaluating(experiment, policy, film=experiment.env.replay_path is not None) as evaluate:
        returns = evaluate()
    logger.info("Mean return %.1f (std %.1f) over %d episodes.", np.mean(returns), np.std(returns), len(returns))
    return float(np.mean(returns))


def collect_demo_data(
    input_cfg: ConfigInput,
    seed: int,
    collect_count: int,
    expert_data_path: PathLike | None = None,
    env_setting: Any = None,
    model: Any = None,
    state_dict: StateDict | None = None,
    state_dict_path: PathLike | None = None,
) -> None:
    """Record `collect_count` steps. DQN is greedy; PPO and SAC sample. A `.pkl` path gets DI-engine's format."""
    trained = _trained(input_cfg, seed, env_setting, model, state_dict, state_dict_path)
    _record(*trained, record_steps, collect_count, expert_data_path)


def collect_episodic_demo_data(
    input_cfg: ConfigInput,
    seed: int,
    collect_count: int,
    expert_data_path: PathLike,
    env_setting: Any = None,
    model: Any = None,
    state_dict: StateDict | None = None,
    state_dict_path: PathLike | None = None,
) -> None:
    """As `collect_demo_data`, but `collect_count` counts whole episodes."""
    trained = _trained(input_cfg, seed, env_setting, model, state_dict, state_dict_path)
    _record(*trained, record_episodes, collect_count, expert_data_path)


def export(pair: NamedPair, load_path: PathLike | None, output: Path) -> None:
    """For `-m export`: an ONNX file, or a language model's folder."""
    require_writable(output)
    if is_language_model(pair[1]):
        language.trained(pair, None, load_path)[0].export(output)
    elif output.is_dir():
        raise InputError(f"{output} is a folder. Give the name of the .onnx file to write.")
    else:
        _trained(pair, 0, None, None, None, load_path)[1].export(output)
    logger.info("Wrote %s.", output)


def episode_to_transitions(data_path: PathLike, expert_data_path: PathLike, nstep: int) -> None:
    """Rewrite recorded episodes as one list of steps, each with the next `nstep` rewards."""
    episode_to_transitions_filter(data_path, expert_data_path, nstep, -math.inf)


def episode_to_transitions_filter(
    data_path: PathLike, expert_data_path: PathLike, nstep: int, min_episode_return: float
) -> None:
    """The same, for the episodes whose return is at least `min_episode_return`."""
    demos = load_demos(data_path)
    if not isinstance(nstep, int) or nstep < 1:
        raise InputError(f"nstep must be a whole number from 1 up, not {nstep!r}.")
    if demos.reward is None:
        raise InputError(f"{data_path} holds no rewards.")
    returns, episodes = np.bincount(demos.episode, demos.reward), di_engine.as_episodes(demos)
    kept = [steps for steps, total in zip(episodes, returns, strict=True) if total >= min_episode_return]
    if not kept:
        raise InputError(f"No episode of {data_path} reaches {min_episode_return}: the best has {returns.max():g}.")
    steps = [step for steps in kept for step in (steps if nstep == 1 else fold_steps(steps, nstep, gamma=0.99))]
    with atomic_write(user_path(expert_data_path)) as stream:
        pickle.dump(steps, stream, protocol=4)


def _note_config(experiment: Experiment, name: str) -> None:
    if is_checkpoint(experiment.source):  # its run's folder may be anywhere, or nowhere
        return
    with suppress(OSError), atomic_write(experiment.run.exp_name / name) as stream:  # a read-only folder is no failure
        stream.write(as_source(*experiment.as_pair()).encode())


def _trained(
    config: ConfigInput, seed: int, env_setting: Any, model: Any, state: StateDict | None, path: PathLike | None
) -> tuple[Experiment, Policy]:
    experiment = bind_experiment(config, env_setting, model, with_reward_model=False)
    source: object = "state_dict"
    run = experiment.run
    if state is None:
        source = path = path or run.learner_load_path or run.state_dict_path or run.load_path
        if path is None:
            raise InputError(
                "There is no policy to use: give a checkpoint's path or a state_dict, or policy.load_path."
            )
        state = read_checkpoint(path)
    policy, _ = build_learners(experiment, seed)
    load_weights(policy, state, source)
    return experiment, policy


def _record(
    experiment: Experiment, policy: Policy, record: Callable[..., Demos], count: int, path: PathLike | None
) -> None:
    if not (path := path or experiment.run.save_path):
        raise InputError("There is nowhere to write: give expert_data_path, or policy.collect.save_path.")
    if not count >= 1 or count != int(count):
        raise InputError(f"collect_count must be a whole number from 1 up, not {count!r}.")
    file = user_path(path)
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the name of the file to write.")
    require_writable(file)
    with collecting(experiment, policy, training=False) as collector:
        limit = {"max_steps": experiment.env.max_eval_steps} if record is record_episodes else {}
        demos = record(collector, int(count), **limit)
    save_demos(demos, file, by_episode=record is record_episodes, as_hdf5=experiment.run.data_type == "hdf5")
    _note_config(experiment, "collect_demo_data_config.py")
    logger.info("Wrote %s: %s.", file, summary(demos))
