"""A run's checkpoints: saving them, pruning them, and going on from the newest whole one.

`iteration_N.pth.tar` holds all but the replay and the envs. Those are in a companion file, which is written first.
"""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ding.builder.job import Job
from ding.config.files import changed_keys
from ding.config.objects import saved
from ding.core.errors import DamagedFile, InputError, RunError, describe
from ding.core.fingerprints import changed_inputs
from ding.core.state import as_arrays, as_tensors, is_finite
from ding.reward_model.saved import save_reward
from ding.utils.checkpoint import read_checkpoint, save_checkpoint, write_tensors
from ding.utils.log import logger
from ding.utils.runs import periodic

_SHAPING = re.compile(
    r"seed|(env|policy|collector|reward_model(\.\d+)?)\.type|env\.(env_id|collector_env_num|act_scale)"
    r"|policy\.(obs_norm|priority|model\.(?!obs_shape|action_shape|gradient_checkpointing).*)"
    r"|policy\.(collect\.collector\.workers|other\.replay_buffer\.(replay_buffer_size|zero_init_states))"
)
"""Keys that decide what is stored, or what it means. A change to another is refused only if a tensor does not fit."""


_READING = re.compile(r".*\.(columns(\..*)?|episodes|subsample)")
"""Keys that decide which steps are read from a file."""

_USUALLY_KEPT = 3


def best_in(folder: Path) -> Path:
    """The best checkpoint of a run, or its newest if it was never evaluated. `folder` may be the run's `ckpt`."""
    run = folder.parent if folder.name == "ckpt" and not (folder / "ckpt").is_dir() else folder
    for path in (run / "ckpt" / "ckpt_best.pth.tar", *periodic(run).values()):
        if path.is_file():
            return path
    inside = sorted(str(path.parent) for path in folder.glob("**/ckpt") if periodic(path.parent))
    hint = f" These runs are inside it: {', '.join(inside[:10])}." if inside else ""
    raise InputError(f"{folder} is not the folder of a run: it has no checkpoint in ckpt/.{hint}")


class Checkpoints:
    def __init__(self, folder: Path, job: Job) -> None:
        self._folder, self._job, self._runtime = folder, job, job.policy.runtime

    @property
    def path(self) -> Path:
        """That of the checkpoint to resume from, where the run now stands."""
        return self._folder / "ckpt" / f"iteration_{self._runtime.clock.train_iter}.pth.tar"

    def save_policy(self, name: str, **extras: Any) -> Path:
        """A checkpoint to use, not to resume from."""
        save_checkpoint(path := self._folder / "ckpt" / f"{name}.pth.tar", self._content() | extras)
        self.save_reward("ckpt_best" if name == "ckpt_best" else "ckpt_last")
        return path

    def save_reward(self, name: str) -> None:
        save_reward(self._job.reward_model, self._folder, name.removeprefix("ckpt_"))

    def save(self, trainer_state: Mapping[str, Any]) -> Path:
        job, clock, content = self._job, self._runtime.clock, self._content()
        if not is_finite(content):
            raise RunError(f"The weights are no longer finite after {clock.train_iter} updates, so none were saved.")
        companion = self._folder / "ckpt" / f"replay_{clock.train_iter}_{clock.env_step}.pt"
        write_tensors(companion, as_tensors({"replay": job.replay.state_dict(), "source": job.source.state_dict()}))
        content["resume"] = {"companion": companion.name, "runtime": self._runtime.state_dict(), **trainer_state}
        write_tensors(self.path, content)
        self.save_reward("ckpt_last")
        self._prune(companion)
        return self.path

    def resume(self, with_source: bool = True) -> dict[str, Any] | None:
        """Load the newest whole checkpoint, and return the trainer's state. None if the folder has no checkpoint."""
        paths = list(periodic(self._folder).values())
        for path in paths:
            try:
                content, stored = _read_whole(path)
            except DamagedFile as error:
                logger.warning("%s", error)
                continue
            self._load(path, content, stored, with_source)
            logger.info("Resumed from %s, after %d env steps.", path, self._runtime.clock.env_step)
            return content["resume"]
        if paths:
            raise InputError(f"No checkpoint in {paths[0].parent} is whole. To start again, choose another exp_name.")
        return None

    def load_best_weights(self) -> None:
        """Into the policy, if it has been evaluated."""
        if (path := self._folder / "ckpt" / "ckpt_best.pth.tar").is_file():
            self._job.policy.parts(training=False).load_state_dict(read_checkpoint(path))

    @contextmanager
    def final_weights(self) -> Iterator[None]:
        """While the block runs, the policy is the one that `final_policy` names."""
        if self._job.config.final_policy == "last":
            yield
            return
        parts = self._job.policy.parts(training=False)
        last = parts.state_dict()
        self.load_best_weights()
        try:
            yield
        finally:
            parts.load_state_dict(last)

    def best_evaluation(self) -> dict[str, float]:
        """That of `ckpt_best`, which may be newer than the checkpoint that is resumed from."""
        with suppress(InputError):
            content = read_checkpoint(self._folder / "ckpt" / "ckpt_best.pth.tar")
            return content.get("evaluation", {}) | {"return": content.get("eval_value", -math.inf)}
        return {}

    def _content(self) -> dict[str, Any]:
        job, clock = self._job, self._runtime.clock
        return {
            **job.policy.parts(training=True).state_dict(copy=False),
            "reward_model": job.reward_model.state_dict(),
            "last_iter": clock.train_iter,
            "last_step": clock.env_step,
            "seed": self._runtime.seed,
            "main_config": job.pair[0],
            "create_config": job.pair[1],
            "inputs": job.inputs,
            **({} if job.policy.data == "prompts" else {"spec": job.policy.spec.as_content()}),
            **({"needs_mask": True} if getattr(job.policy, "needs_mask", False) else {}),
        }

    def _load(self, path: Path, content: Mapping[str, Any], stored: Mapping[str, Any], with_source: bool) -> None:
        job = self._job
        changes = changed_keys(
            {**saved(content["main_config"]), "seed": content["seed"]}, {**job.pair[0], "seed": self._runtime.seed}
        ) | changed_keys(content["create_config"], job.pair[1])
        changes = {
            key: change for key, change in changes.items() if key not in ("exp_name", "policy.learn.resume_training")
        }
        told = {key: f"{key} was {old!r:.60}, and is now {new!r:.60}" for key, (old, new) in changes.items()}
        refused = [change for key, change in told.items() if _SHAPING.fullmatch(key)]
        refused += [
            f"the content of {key} is not what the run was trained on. Put that back, or choose another exp_name"
            for key in changed_inputs(content.get("inputs", {}), job.inputs, any(map(_READING.fullmatch, changes)))
        ]
        if refused:
            raise InputError("\n".join(f"{path} cannot be resumed: {change}." for change in refused))
        try:
            job.policy.parts(training=True).load_state_dict(content)
            job.reward_model.load_state_dict(content["reward_model"])
            job.replay.load_state_dict(stored["replay"])
            if with_source:
                job.source.load_state_dict(stored["source"])
        except (KeyError, ValueError) as error:
            cause = str(error) if isinstance(error, InputError) else f"it is another kind of run ({describe(error)})"
            raise InputError(". ".join([f"{path} cannot be resumed: {cause}", *told.values()]) + ".") from error
        self._runtime.load_state_dict(content["resume"]["runtime"])  # last, since envs may draw from global generators
        for change in told.values():
            logger.info("%s.", change)

    def _prune(self, companion: Path) -> None:
        """One that is newer than this run's place was passed over as damaged. It is left, and not counted."""
        now, config = self._runtime.clock.train_iter, self._job.config
        earlier = [updates for updates in periodic(self._folder) if updates <= now]
        old = earlier[_USUALLY_KEPT if config.keep is None else config.keep or len(earlier) :]
        for updates in old if config.keep is not None or config.save_freq is None else ():
            periodic(self._folder)[updates].unlink()
        others = {f"replay_{updates}" for updates in periodic(self._folder).keys() - {now, *old}}
        for path in companion.parent.glob("replay_[0-9]*_[0-9]*.pt"):
            if path != companion and path.name.rpartition("_")[0] not in others:
                path.unlink()


def _read_whole(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    content = read_checkpoint(path, holding="resume", kind="run to resume")
    companion = path.with_name(Path(content["resume"]["companion"]).name)
    if not companion.is_file():
        raise DamagedFile(f"{path} has lost its companion, {companion.name}.")
    try:
        return content, as_arrays(read_checkpoint(companion, holding="replay", kind="replay"))
    except DamagedFile as error:
        raise DamagedFile(f"{error} It is the companion of {path.name}.") from error
