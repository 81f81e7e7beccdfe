"""A run's checkpoints: saving them, pruning them, and going on from the newest whole one.

`iteration_N.pth.tar` holds all but the replay and the envs. Those are in a companion file, which is written first.
"""

import re
import time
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
from ding.utils.run_folder import RunFolder

_SHAPING = re.compile(
    r"seed|(env|policy|collector|reward_model(\.\d+)?)\.type|env\.(env_id|collector_env_num|act_scale)"
    r"|policy\.(obs_norm|priority|model\.(?!obs_shape|action_shape|gradient_checkpointing).*)"
    r"|policy\.(collect\.collector\.workers|other\.replay_buffer\.(replay_buffer_size|zero_init_states))"
)
"""Keys that decide what is stored, or what it means. A change to another is refused only if a tensor does not fit."""


_READING = re.compile(r".*\.(columns(\..*)?|episodes|subsample)")
"""Keys that decide which steps are read from a file."""

_USUALLY_KEPT, _USUAL_UPDATES, _MOST_TIME_SHARE = 3, 10_000, 0.01


class Checkpoints:
    def __init__(self, folder: RunFolder, job: Job) -> None:
        self._folder, self._job, self._runtime = folder, job, job.policy.runtime
        self._ended, self._took = time.monotonic(), 0.0  # the latest save
        self.saved_at: int | None = None  # in updates

    @property
    def is_due(self) -> bool:
        config, waited, updates = self._job.config, time.monotonic() - self._ended, self._runtime.clock.train_iter
        if self.saved_at is None or waited >= config.save_seconds:
            return True
        if config.save_freq is not None:
            return updates >= self.saved_at + config.save_freq
        return updates >= self.saved_at + _USUAL_UPDATES and self._took <= _MOST_TIME_SHARE * waited

    def save(self, trainer_state: Mapping[str, Any]) -> Path:
        """A checkpoint to resume from."""
        started, feed, clock, content = time.monotonic(), self._job.feed, self._runtime.clock, self._content()
        if not is_finite(content):
            raise RunError(f"The weights are no longer finite after {clock.train_iter} updates, so none were saved.")
        companion = self._folder.companion(clock.train_iter, clock.env_step)
        write_tensors(companion, as_tensors({"replay": feed.replay.state_dict(), "source": feed.source.state_dict()}))
        content["resume"] = {"companion": companion.name, "runtime": self._runtime.state_dict(), **trainer_state}
        write_tensors(path := self._folder.checkpoint(clock.train_iter), content)
        self.save_reward("last")
        self._prune(companion)
        self.saved_at, self._ended = clock.train_iter, time.monotonic()
        self._took = self._ended - started
        return path

    def save_best(self, evaluation: Mapping[str, float]) -> Path:
        save_checkpoint(
            self._folder.best, self._content() | {"eval_value": evaluation["return"], "evaluation": evaluation}
        )
        self.save_reward("best")
        return self._folder.best

    def save_failed(self) -> None:
        save_checkpoint(self._folder.failed, self._content())
        self.save_reward("last")

    def save_reward(self, name: str) -> None:
        save_reward(self._job.reward_model, self._folder, name)

    def resume(self, with_source: bool = True) -> dict[str, Any] | None:
        """Load the newest whole checkpoint, and return the trainer's state. None if the folder has no checkpoint."""
        paths = list(self._folder.checkpoints().values())
        for path in paths:
            try:
                content, stored = _read_whole(path)
            except DamagedFile as error:
                logger.warning("%s", error)
                continue
            self._load(path, content, stored, with_source)
            logger.info("Resumed from %s, after %d env steps.", path, self._runtime.clock.env_step)
            self.saved_at = self._runtime.clock.train_iter
            return content["resume"]
        if paths:
            raise InputError(f"No checkpoint in {paths[0].parent} is whole. To start again, choose another exp_name.")
        if self._folder.result.exists() or self.best_evaluation().get("train_iter"):
            raise InputError(
                f"{self._folder.path} holds a trained run, but no iteration_N checkpoint to resume it from. To start "
                "from its best policy, choose another exp_name, and give ckpt_best.pth.tar with --load-path."
            )
        return None

    def load_best_weights(self) -> None:
        """Give the policy the weights of `ckpt_best`, if there is one."""
        if self._folder.best.is_file():
            self._job.policy.parts(training=False).load_state_dict(read_checkpoint(self._folder.best))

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
        """The evaluation of `ckpt_best`, which may be newer than the checkpoint that is resumed from."""
        with suppress(InputError):
            return read_checkpoint(self._folder.best).get("evaluation", {})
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
            "inputs": job.fingerprints,
            "spec": None if job.policy.data == "prompts" else job.policy.spec.as_content(),
            "needs_mask": job.policy.data != "prompts" and job.policy.act.needs_mask,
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
            for key in changed_inputs(content["inputs"], job.fingerprints, any(map(_READING.fullmatch, changes)))
        ]
        if refused:
            raise InputError("\n".join(f"{path} cannot be resumed: {change}." for change in refused))
        try:
            job.policy.parts(training=True).load_state_dict(content)
            job.reward_model.load_state_dict(content["reward_model"])
            job.feed.replay.load_state_dict(stored["replay"])
            if with_source:
                job.feed.source.load_state_dict(stored["source"])
        except (KeyError, ValueError) as error:
            cause = str(error) if isinstance(error, InputError) else f"it is another kind of run ({describe(error)})"
            raise InputError(". ".join([f"{path} cannot be resumed: {cause}", *told.values()]) + ".") from error
        if content["needs_mask"] and job.policy.spec.uses_masks:
            job.policy.act.needs_mask = True
        self._runtime.load_state_dict(content["resume"]["runtime"])  # last, since envs may draw from global generators
        for change in told.values():
            logger.info("%s.", change)

    def _prune(self, companion: Path) -> None:
        """Delete old checkpoints and companions. One that is ahead of the run was skipped as damaged, and is left."""
        now, config, found = self._runtime.clock.train_iter, self._job.config, self._folder.checkpoints()
        earlier = [updates for updates in found if updates <= now]
        old = earlier[_USUALLY_KEPT if config.keep is None else config.keep or len(earlier) :]
        for updates in old if config.keep is not None or config.save_freq is None else ():
            found[updates].unlink()
        for path, updates in self._folder.companions().items():
            if path != companion and updates not in found.keys() - {now, *old}:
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
