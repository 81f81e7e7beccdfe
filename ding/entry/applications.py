"""The entries that use a trained policy: to load, evaluate, record or export it."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ding.builder.envs import record_policy
from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.judges import evaluate_once
from ding.builder.learners import tuned_for
from ding.builder.trained import saved_policy, trained_for
from ding.compat.steps import fold_steps
from ding.config.files import ConfigInput, as_source, is_checkpoint
from ding.core.errors import InputError, require_count
from ding.core.observations import are_flat
from ding.core.spec import EnvSpec
from ding.data.demos.base import Demos, summary
from ding.data.demos.loading import DemoInput, load_demos, name_of
from ding.data.demos.writers import as_episodes, dump_steps, require_savable, save_demos, write_keeping_earlier
from ding.envs.sole import keeping_simulator
from ding.utils.files import PathLike, atomic_write, user_path
from ding.utils.log import logger
from ding.utils.process_lock import ProcessLock
from ding.utils.run_folder import RunFolder
from ding.utils.seeding import keeping_global_states

StateDict = Mapping[str, Any]


def load_policy(
    path: PathLike, *, model: Any = None, tokenizer: Any = None, cuda: bool = False, trust: bool = False
) -> Any:
    """The policy in a checkpoint, or the best one in a run's folder. It needs no config, demonstrations or env.

    Of several runs that were started under one name, that name means the newest.
    A policy that was trained with `model=` needs a module of the same class, into which its weights are loaded.
    `trust` is for older checkpoints, whose env is made once to read its spaces: it lets their config name code to run.
    """
    file = user_path(path)
    if not file.is_file() and (folder := RunFolder.named(file)).path.is_dir():
        file = folder.best_or_newest()
    with ProcessLock().held(), keeping_global_states():
        return saved_policy(file, model, tokenizer, cuda, trust)


def eval(
    input_cfg: ConfigInput | None = None,
    seed: int | None = None,
    env_setting: Any = None,
    model: Any = None,
    state_dict: StateDict | None = None,
    load_path: PathLike | None = None,
    replay_path: PathLike | None = None,
) -> float:
    """The greedy policy's mean env return over `env.n_evaluator_episode` episodes.

    They are those of the final evaluation of a run with this seed, which chose no checkpoint.
    With `replay_path`, or `env.replay_path`, each episode is also written there as a video.
    Without `input_cfg`, the config is the one in the checkpoint.
    """
    if (input_cfg := input_cfg or load_path) is None:
        raise InputError("There is nothing to evaluate: give a config, or a checkpoint's load_path.")
    experiment = bind_experiment(input_cfg, env_setting, model, with_reward_model=False)
    with ProcessLock().held(), keeping_simulator():
        learners = trained_for(experiment, seed, state_dict, load_path)
        _note_config(experiment, RunFolder(experiment.run.exp_name).eval_config)
        with tuned_for(learners.policy):
            returns = evaluate_once(learners, None if replay_path is None else user_path(replay_path))
    logger.info("Mean return %.1f (std %.1f) over %d episodes.", np.mean(returns), np.std(returns), len(returns))
    return float(np.mean(returns))


def collect_demo_data(
    input_cfg: ConfigInput,
    seed: int | None,
    collect_count: int,
    expert_data_path: PathLike | None = None,
    env_setting: Any = None,
    model: Any = None,
    state_dict: StateDict | None = None,
    state_dict_path: PathLike | None = None,
) -> None:
    """Record `collect_count` steps. DQN is greedy; PPO and SAC sample. The path's suffix chooses the format."""
    experiment = bind_experiment(input_cfg, env_setting, model, with_reward_model=False)
    record_to_file(experiment, seed, state_dict, state_dict_path, collect_count, expert_data_path, by_episode=False)


def collect_episodic_demo_data(
    input_cfg: ConfigInput,
    seed: int | None,
    collect_count: int,
    expert_data_path: PathLike,
    env_setting: Any = None,
    model: Any = None,
    state_dict: StateDict | None = None,
    state_dict_path: PathLike | None = None,
) -> None:
    """As `collect_demo_data`, but `collect_count` counts whole episodes."""
    experiment = bind_experiment(input_cfg, env_setting, model, with_reward_model=False)
    record_to_file(experiment, seed, state_dict, state_dict_path, collect_count, expert_data_path, by_episode=True)


def episode_to_transitions(data_path: DemoInput, expert_data_path: PathLike, nstep: int) -> None:
    """Rewrite recorded episodes as one list of steps, each with the next `nstep` rewards."""
    episode_to_transitions_filter(data_path, expert_data_path, nstep, -math.inf)


def episode_to_transitions_filter(
    data_path: DemoInput, expert_data_path: PathLike, nstep: int, min_episode_return: float
) -> None:
    """The same, for the episodes whose return is at least `min_episode_return`."""
    demos = load_demos(data_path)
    require_count("nstep", nstep)
    if demos.reward is None:
        raise InputError(f"{name_of(data_path)} holds no rewards.")
    returns, episodes = np.bincount(demos.episode, demos.reward), as_episodes(demos)
    kept = [steps for steps, total in zip(episodes, returns, strict=True) if total >= min_episode_return]
    if not kept:
        raise InputError(
            f"No episode of {name_of(data_path)} reaches {min_episode_return}: the best has {returns.max():g}."
        )
    steps = [step for steps in kept for step in (steps if nstep == 1 else fold_steps(steps, nstep, gamma=0.99))]
    with write_keeping_earlier(user_path(expert_data_path)) as stream:
        dump_steps(steps, stream)


def _note_config(experiment: Experiment, file: Path) -> None:
    # A checkpoint's run may be anywhere, or nowhere. DI-engine's scripts look for the file only beside an agent.
    if is_checkpoint(experiment.source) or experiment.policy_class.data == "prompts":
        return
    with suppress(OSError), atomic_write(file) as stream:  # a read-only folder is no failure
        stream.write(as_source(*experiment.as_pair()).encode())


def recorded(
    experiment: Experiment,
    seed: int | None,
    state: StateDict | None,
    load_path: PathLike | None,
    count: int,
    by_episode: bool,
    check: Callable[[EnvSpec], None] = lambda _: None,
) -> Demos:
    """Records the policy's steps or episodes. `check` is given the env's spec before the first step."""
    if experiment.policy_class.data == "prompts":
        raise InputError("policy.type is a language model's, which has no env to be recorded in.")
    if not count >= 1 or count != int(count):
        raise InputError(f"collect_count must be a whole number from 1 up, not {count!r}.")
    with ProcessLock().held(), keeping_simulator():
        policy = trained_for(experiment, seed, state, load_path).policy
        check(policy.spec)
        with tuned_for(policy):
            return record_policy(experiment, policy, int(count), by_episode)


def record_to_file(
    experiment: Experiment,
    seed: int | None,
    state: StateDict | None,
    load_path: PathLike | None,
    count: int,
    path: PathLike | None,
    by_episode: bool,
) -> Demos:
    if not (path := path or experiment.run.save_path) and experiment.policy_class.data != "prompts":
        raise InputError("There is nowhere to write: give expert_data_path, or policy.collect.save_path.")
    file, as_hdf5 = user_path(path or ""), experiment.run.data_type == "hdf5"

    def check(spec: EnvSpec) -> None:
        require_savable(file, are_flat(spec.observation_space, spec.action_space), as_hdf5)

    demos = recorded(experiment, seed, state, load_path, count, by_episode, check)
    save_demos(demos, file, by_episode=by_episode, as_hdf5=as_hdf5 and file.suffix != ".pkl", as_pickle=True)
    if as_hdf5 and file.suffix == ".pkl":  # DI-engine's offline configs name this file
        save_demos(demos, file.with_name(f"{file.stem}_demos.hdf5"))
    _note_config(experiment, RunFolder(experiment.run.exp_name).recording_config)
    logger.info("Wrote %s: %s.", file, summary(demos))
    return demos
