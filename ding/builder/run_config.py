"""The settings of a run that belong to no one algorithm, some of which DI-engine keeps under `policy`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ding.config.settings import Section, setting
from ding.utils.files import user_path

HOOK = "policy.learn.learner.hook"


def _optional_path(value: object) -> Path | None:
    if not isinstance(value, str | Path):
        raise ValueError(f"must be a path, not {value!r}")
    return user_path(value) if value else None


@dataclass(frozen=True, kw_only=True)
class RunConfig(Section):
    exp_name: Path = setting("exp_name", Path("default_experiment"), "The run's folder. One in use gets a time suffix.")
    max_env_step: int = setting("max_env_step", 10**10, "The budget in env steps.", at_least=0)
    max_train_iter: int = setting("max_train_iter", 10**10, "The budget in updates.", at_least=0)
    eval_freq: int = setting("policy.eval.evaluator.eval_freq", 1000, "Updates between evaluations.", at_least=1)
    log_freq: int = setting(f"{HOOK}.log_show_after_iter", 100, "Updates between TensorBoard points.", at_least=1)
    save_freq: int | None = setting(
        f"{HOOK}.save_ckpt_after_iter",
        None,
        "Updates between checkpoints. None is 10,000, or more where saving would take over 1% of the time.",
        at_least=1,
    )
    save_seconds: float = setting(f"{HOOK}.save_ckpt_after_seconds", 600.0, "And the most time between them.", above=0)
    keep: int = setting(f"{HOOK}.keep_ckpt", 3, "How many `iteration_N` checkpoints stay. 0 is all.", at_least=0)
    multi_gpu: bool = setting("policy.multi_gpu", False, "Under `torchrun`, average the gradients of all processes.")
    workers: int | None = setting(
        "policy.collect.collector.workers", None, "Ray collectors that share the envs. None is up to 4.", at_least=1
    )
    ray_address: str | None = setting("policy.collect.collector.address", None, "Their cluster. None starts one here.")
    resume: bool = setting("policy.learn.resume_training", False, "Go on from the folder's newest checkpoint, if any.")
    save_at_end: bool = setting(f"{HOOK}.save_ckpt_after_run", True, "Save a checkpoint when the run ends.")
    start_from: Path | None = setting(
        f"{HOOK}.load_ckpt_before_run", None, "A checkpoint whose policy starts this run.", _optional_path
    )
    load_path: Path | None = setting("policy.load_path", None, "The checkpoint to evaluate or record.", _optional_path)
    learner_load_path: Path | None = setting("policy.learn.learner.load_path", None, "The same.", _optional_path)
    state_dict_path: Path | None = setting("policy.collect.state_dict_path", None, "The same.", _optional_path)
    data_type: Literal["naive", "hdf5"] = setting("policy.collect.data_type", "naive", "`hdf5` records HDF5.")
    save_path: Path | None = setting("policy.collect.save_path", None, "Where demonstrations go.", _optional_path)

    no_effect = ("seed",)
