"""The entries that use a trained policy: to evaluate it, and to record it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ding.config.files import ConfigInput
from ding.data.demos import Demos, summary
from ding.data.formats import save_demos
from ding.entry.build import build_learners, collecting, evaluating, load_weights
from ding.entry.experiment import Experiment, bind_experiment
from ding.entry.training import refuse_own_parts
from ding.policy.base import Policy
from ding.utils.checkpoint import read_checkpoint
from ding.utils.errors import InputError
from ding.utils.files import PathLike, require_writable
from ding.utils.log import logger
from ding.worker.collector import Collector
from ding.worker.recorder import record_episodes, record_steps

StateDict = Mapping[str, Any]


def eval(
    input_cfg: ConfigInput,
    seed: int = 0,
    env_setting: Any = None,
    model: Any = None,
    state_dict: StateDict | None = None,
    load_path: PathLike | None = None,
    replay_path: PathLike | None = None,
) -> float:
    """The greedy policy's mean env return over `env.n_evaluator_episode` episodes, with seeds from `seed` up."""
    experiment, policy = _trained(input_cfg, seed, env_setting, model, state_dict, load_path)
    if replay_path is not None:
        logger.warning("replay_path has no effect: no video is recorded.")
    with evaluating(experiment, policy) as evaluate:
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


def _trained(
    config: ConfigInput, seed: int, env_setting: Any, model: Any, state: StateDict | None, path: PathLike | None
) -> tuple[Experiment, Policy]:
    refuse_own_parts(env_setting, model)
    experiment = bind_experiment(config, with_reward_model=False)
    source: object = "state_dict"
    if state is None:
        source = path = path or experiment.run.learner_load_path or experiment.run.load_path
        if path is None:
            raise InputError(
                "There is no policy to use: give a checkpoint's path or a state_dict, or policy.load_path."
            )
        state = read_checkpoint(path)
    policy, _ = build_learners(experiment, seed)
    load_weights(policy, state, source)
    return experiment, policy


def _record(
    experiment: Experiment, policy: Policy, record: Callable[[Collector, int], Demos], count: int, path: PathLike | None
) -> None:
    if not (path := path or experiment.run.save_path):
        raise InputError("There is nowhere to write: give expert_data_path, or policy.collect.save_path.")
    if not count >= 1 or count != int(count):
        raise InputError(f"collect_count must be a whole number from 1 up, not {count!r}.")
    file = Path(path).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the name of the file to write.")
    require_writable(file)
    with collecting(experiment, policy, training=False) as collector:
        demos = record(collector, int(count))
    save_demos(demos, file, by_episode=record is record_episodes)
    logger.info("Wrote %s: %s.", file, summary(demos))
