"""The settings of a run that belong to no one algorithm, some of which DI-engine keeps under `policy`."""

import importlib
import numbers
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from ding.config.settings import Section, default, setting
from ding.core.errors import InputError, describe
from ding.core.types import Clock
from ding.envs.manager import ManagerType
from ding.utils.files import user_path

HOOK = "policy.learn.learner.hook"
UNLIMITED = 10**10
LoggerName = Literal["tensorboard", "csv", "wandb", "mlflow"]


def _optional_path(value: object) -> Path | None:
    if not isinstance(value, str | Path):
        raise ValueError(f"must be a path, not {value!r}")
    return user_path(value) if value else None


def _logger_names(value: Any) -> tuple[LoggerName, ...]:
    """A list, or text such as `csv,wandb`, as it is typed on the command line."""
    names = [name.strip() for name in value.strip("[]").split(",") if name.strip()] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(name in get_args(LoggerName) for name in names):
        raise ValueError(f"must be a list of any of {', '.join(get_args(LoggerName))}, not {value!r}")
    return tuple(dict.fromkeys(names))


_IMPORTS = "Modules to import first, which register types."


@dataclass(frozen=True, kw_only=True)
class CreateConfig(Section):
    """Which type each part of a run is."""

    env_type: str | None = setting("env.type", None, "An env type. Required.")
    env_imports: tuple[str, ...] = setting("env.import_names", (), _IMPORTS)
    manager: ManagerType = setting(
        "env_manager.type",
        "base",
        "Where envs run: in this process, in one process each, in the id's own vector env, or in EnvPool.",
    )
    policy_type: str | None = setting("policy.type", None, "A policy type. Required.")
    policy_imports: tuple[str, ...] = setting("policy.import_names", (), _IMPORTS)
    reward_type: str | None = setting("reward_model.type", None, "A reward model type, here or in the main config.")
    reward_imports: tuple[str, ...] = setting("reward_model.import_names", (), _IMPORTS)
    replay: Literal["advanced", "naive", "deque"] = setting(
        "replay_buffer.type", "advanced", "DI-engine's names for its buffers. All give ding's one replay."
    )
    collector: Literal["sample", "episode", "ray"] = setting(
        "collector.type", "sample", "`ray` collects in Ray actors. `sample` and `episode` both collect in this process."
    )

    no_effect = ("replay_buffer.import_names",)

    def problems(self) -> list[str]:
        found = []
        for name in (*self.env_imports, *self.policy_imports, *self.reward_imports):
            try:
                if not name.startswith(("ding.policy.", "ding.reward_model.")):  # ours are always registered
                    importlib.import_module(name)
            except Exception as error:  # the user's module can raise anything
                found.append(f"import_names lists {name!r}, which cannot be imported: {describe(error)}")
        return found


@dataclass(frozen=True, kw_only=True)
class RunConfig(Section):
    exp_name: Path = setting(
        "exp_name",
        Path("default_experiment"),
        "The run's folder. If it holds another run, the time is added to its name.",
    )
    label: str | None = setting("label", None, "What reports call this run's method.")
    final_policy: Literal["last", "best"] = setting(
        "final_policy", "last", "The policy that the result measures, and that an entry function returns."
    )
    start_margin: float = setting(
        "start_margin",
        0.0,
        "The standard errors by which a return or a rate of success must pass the first policy's, to become the best.",
        at_least=0,
    )
    best_from: int = setting(
        "best_from", 0, "A policy from before so many updates is the best only until the next evaluation.", at_least=0
    )
    max_env_step: int = setting("max_env_step", UNLIMITED, "The budget in env steps.", at_least=0)
    max_train_iter: int = setting("max_train_iter", UNLIMITED, "The budget in updates.", at_least=0)
    loggers: tuple[LoggerName, ...] = setting(
        "loggers",
        ("tensorboard",),
        "Where scalars go: any of `tensorboard`, `csv`, `wandb` and `mlflow`.",
        _logger_names,
    )
    eval_freq: int = setting("policy.eval.evaluator.eval_freq", 1000, "Updates between evaluations.", at_least=1)
    log_freq: int = setting(f"{HOOK}.log_show_after_iter", 100, "Updates in one logging period.", at_least=1)
    save_freq: int | None = setting(
        f"{HOOK}.save_ckpt_after_iter",
        None,
        "Updates between checkpoints. None is 10,000, or more where saving would take over 1% of the time.",
        at_least=1,
    )
    save_seconds: float = setting(
        f"{HOOK}.save_ckpt_after_seconds", 600.0, "The most seconds between checkpoints.", above=0
    )
    keep: int | None = setting(
        f"{HOOK}.keep_ckpt",
        None,
        "How many `iteration_N` checkpoints are kept. 0 keeps all. None keeps 3, and with `save_ckpt_after_iter` the "
        "weights of all.",
        at_least=0,
    )
    multi_gpu: bool = setting("policy.multi_gpu", False, "Under `torchrun`, average the gradients of all processes.")
    workers: int | None = setting(
        "policy.collect.collector.workers", None, "Ray collectors that share the envs. None is up to 4.", at_least=1
    )
    ray_address: str | None = setting(
        "policy.collect.collector.address",
        None,
        "The address of the Ray collectors' cluster. None starts one on this machine.",
    )
    resume: bool = setting("policy.learn.resume_training", False, "Go on from the folder's newest checkpoint, if any.")
    save_at_end: bool = setting(f"{HOOK}.save_ckpt_after_run", True, "Save a checkpoint when the run ends.")
    start_from: Path | None = setting(
        f"{HOOK}.load_ckpt_before_run", None, "A checkpoint whose policy starts this run.", _optional_path
    )
    load_path: Path | None = setting("policy.load_path", None, "The checkpoint to evaluate or record.", _optional_path)
    learner_load_path: Path | None = setting(
        "policy.learn.learner.load_path", None, "Another name for `policy.load_path`.", _optional_path
    )
    state_dict_path: Path | None = setting(
        "policy.collect.state_dict_path", None, "Another name for `policy.load_path`.", _optional_path
    )
    data_type: Literal["naive", "hdf5"] = setting(
        "policy.collect.data_type", "naive", "`hdf5` writes recorded demonstrations as HDF5."
    )
    save_path: Path | None = setting(
        "policy.collect.save_path", None, "The file that recorded demonstrations are written to.", _optional_path
    )
    seed: int | None = setting(
        "seed", None, "The seed, unless the call or the command gives one. None is 0.", at_least=0
    )

    def seed_or(self, given: int | None) -> int:
        return (self.seed or 0) if given is None else given


@dataclass(frozen=True, kw_only=True)
class LanguageRunConfig(RunConfig):
    """A language model's updates are few and slow."""

    eval_freq: int = default(50)
    log_freq: int = default(1)


@dataclass(frozen=True)
class Budget:
    """A run ends with the round that reaches either total."""

    max_env_step: float = UNLIMITED
    max_train_iter: float = UNLIMITED

    @classmethod
    def of(cls, config: RunConfig) -> Self:
        return cls(config.max_env_step, config.max_train_iter)

    def replaced(self, max_env_step: float | None, max_train_iter: float | None) -> Self:
        """With those of the caller's totals that are not None."""
        return replace(self, **_given_limits(max_env_step=max_env_step, max_train_iter=max_train_iter))

    def is_spent(self, clock: Clock) -> bool:
        return clock.env_step >= self.max_env_step or clock.train_iter >= self.max_train_iter

    def share_spent(self, clock: Clock) -> float | None:
        """None where both totals are too large to be meant as limits."""
        totals = (clock.env_step, self.max_env_step), (clock.train_iter, self.max_train_iter)
        return max((min(used / max(limit, 1), 1) for used, limit in totals if limit < 10**8), default=None)


def within(run: RunConfig, max_train_iter: float | None, max_env_step: float | None) -> RunConfig:
    """Of the config's limits and the caller's, the smaller win."""
    given = _given_limits(max_train_iter=max_train_iter, max_env_step=max_env_step)
    limits: dict[str, Any] = {name: int(min(limit, getattr(run, name))) for name, limit in given.items()}
    return replace(run, **limits)


def _given_limits(**limits: float | None) -> dict[str, float]:
    for name, limit in limits.items():
        if limit is not None and not (isinstance(limit, numbers.Real) and limit >= 0):
            raise InputError(f"{name} must be a number that is not negative, not {limit!r}.")
    return {name: limit for name, limit in limits.items() if limit is not None}
