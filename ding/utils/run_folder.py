"""A run's folder: where each of its files lies, which folder a new run takes, and which run a name means."""

import glob
import itertools
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import filelock

from ding.core.errors import InputError
from ding.utils import migrations
from ding.utils.files import atomic_write, remove_drafts
from ding.utils.log import logger


class ExactFolder(type(Path())):  # type: ignore[misc]
    """The path of one run, as `policy.folder` is. It means that run even where newer ones share its name."""


def _inside(name: str) -> Any:
    return property(lambda folder: Path(folder.path, name))


@dataclass(frozen=True)
class RunFolder:
    path: Path

    config, formatted_config = _inside("total_config.py"), _inside("formatted_total_config.py")
    eval_config, recording_config = _inside("eval_config.py"), _inside("collect_demo_data_config.py")
    history, result, pickled_result = _inside("history.json"), _inside("result.json"), _inside("result.pkl")
    git_log, git_diff = _inside("git_log.txt"), _inside("git_diff.txt")
    logs, log_file = _inside("log"), _inside("log/run.txt")  # each logger has a folder or a file of its own in `logs`
    best, failed = _inside("ckpt/ckpt_best.pth.tar"), _inside("ckpt/ckpt_failed.pth.tar")
    model = _inside("model")  # a language model, as `from_pretrained` reads it
    recording = _inside("expert_data.pkl")  # of the expert that an entry function records
    ranked_episodes = _inside("episodes_data.pkl")  # T-REX's
    expert_labels = _inside("expert_labels.npz")  # DAgger's
    held_out_plot = _inside("held_out.png")  # of `imitate` without an env
    _checkpoints, _rewards = _inside("ckpt"), _inside("reward_model/ckpt")
    _lock, _start = _inside("log/run.lock"), _inside("log/started.txt")

    @property
    def exact(self) -> ExactFolder:
        return ExactFolder(self.path.absolute())

    def checkpoint(self, updates: int) -> Path:
        return self._checkpoints / f"iteration_{updates}.pth.tar"

    def companion(self, updates: int, env_steps: int) -> Path:
        """The file of the replay and the envs that go with a checkpoint."""
        return self._checkpoints / f"replay_{updates}_{env_steps}.pt"

    def reward(self, name: str = "last", beside_users: bool = False) -> Path:
        """A saved reward. `beside_users` gives another name, for where a user's own model has taken the usual one."""
        return self._rewards / f"{'reward' if beside_users else 'ckpt'}_{name}.pth.tar"

    def labels(self, model: str = "preference") -> Path:
        return Path(self.path, "labels.db" if model == "preference" else f"{model}_labels.db")

    def videos(self, updates: int) -> Path:
        return Path(self.path, "videos", f"iteration_{updates}")

    def kept_demos(self, digest: str) -> Path:
        """The name follows the content, so that no other demonstrations are written over."""
        return Path(self.path, f"demos_{digest[:8]}.npz")

    # What it holds.

    def checkpoints(self) -> dict[int, Path]:
        """Those to resume from, by their number of updates, the newest first."""
        found = (
            re.fullmatch(r"iteration_(\d+)\.pth\.tar", path.name) for path in self._checkpoints.glob("iteration_*")
        )
        return {count: self.checkpoint(count) for count in sorted((int(m[1]) for m in found if m), reverse=True)}

    def companions(self) -> dict[Path, int]:
        """The files of replays, each with the number of updates of its checkpoint."""
        return {path: int(path.name.split("_")[1]) for path in self._checkpoints.glob("replay_[0-9]*_[0-9]*.pt")}

    def best_or_newest(self) -> Path:
        """The best checkpoint, or the newest if the run was never evaluated."""
        for path in (self.best, *self.checkpoints().values()):
            if path.is_file():
                return path
        inside = sorted(str(path.parent) for path in self.path.glob("**/ckpt") if RunFolder(path.parent).checkpoints())
        hint = f" These runs are inside it: {', '.join(inside[:10])}." if inside else ""
        raise InputError(f"{self.path} is not the folder of a run: it has no checkpoint in ckpt/.{hint}")

    def read_history(self) -> dict[str, Any]:
        return migrations.upgraded_history(json.loads(self.history.read_bytes()))

    def read_result(self) -> dict[str, Any]:
        return migrations.upgraded_result(json.loads(self.result.read_bytes()))

    def write(self, file: Path, content: str | bytes) -> None:
        with atomic_write(file) as stream:
            stream.write(content.encode() if isinstance(content, str) else content)

    # Which folder is meant.

    @classmethod
    def holding(cls, file: Path) -> Self | None:
        """The run that this checkpoint or saved config is a part of."""
        folder = cls(file.parent.parent if file.parent.name == "ckpt" else file.parent)
        is_own = file.parent.name == "ckpt" or file in (folder.config, folder.formatted_config)
        return folder if is_own and folder._checkpoints.is_dir() else None

    @classmethod
    def below(cls, parent: Path) -> list[Self]:
        """The runs at any depth that have been evaluated."""
        return [cls(file.parent) for file in sorted(parent.rglob(cls(Path()).history.name))]

    @classmethod
    def named(cls, name: Path) -> Self:
        """The newest run that was started under this name, and has a checkpoint. A run's `ckpt` means that run."""
        if name.name == "ckpt" and not cls(name)._checkpoints.is_dir():
            return cls(name.parent)
        whole, later = name.resolve(), {}
        for path in () if isinstance(name, ExactFolder) else whole.parent.glob(f"{glob.escape(whole.name)}_*"):
            stamp = re.fullmatch(r"_(\d{6}_\d{6})(?:_(\d+))?", path.name.removeprefix(whole.name))
            if stamp and any(cls(path)._checkpoints.glob("*.pth.tar")):
                later[stamp[1], int(stamp[2] or 1)] = cls(path)
        # The first run may have been deleted, and its name taken by one that is newer than the others.
        if not later or cls(name)._started_at() > (newest := later[max(later)])._started_at():
            return cls(name)
        logger.info("Several runs were started as %s. This is the newest, %s.", name, newest.path)
        return newest

    @classmethod
    def unused(cls, wanted: Path) -> Iterator[Self]:
        """`wanted`, then the same name with the time, less those that hold a run."""
        stamped = f"{wanted.resolve()}{time.strftime('_%y%m%d_%H%M%S')}"
        names = itertools.chain([wanted, Path(stamped)], (Path(f"{stamped}_{n}") for n in itertools.count(2)))
        return (folder for folder in map(cls, names) if not folder._is_used())

    @classmethod
    @contextmanager
    def claimed(cls, wanted: Path, resume: bool) -> Iterator[Self]:
        """The run's folder, locked against other runs. Without `resume`, it is one that no run has used."""
        if resume and wanted.is_file():
            raise InputError(f"exp_name is {wanted}, which is a file.")
        for folder in [cls(wanted)] if resume else cls.unused(wanted):
            folder.logs.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(folder._lock.absolute(), thread_local=False)
            try:
                lock.acquire(timeout=2 * resume)  # the workers of a run that was killed may take a moment to follow it
            except filelock.Timeout:
                continue
            try:
                if resume or not folder._is_used():  # a short run may have come and gone in between
                    folder._tidy()
                    yield folder
                    return
            finally:
                lock.release()
        advice = "Stop that one (in Python, close its Trainer), or choose another exp_name."
        raise InputError(f"{wanted} is in use by another run. {advice}")

    def _is_used(self) -> bool:
        """Whether the folder holds anything that a new run would write over."""
        written = (self.config, self.formatted_config, self.history, self.result, self.pickled_result, self.labels())
        return self.path.is_file() or any(
            map(Path.exists, (*written, self._checkpoints, self._rewards.parent, self.model))
        )

    def _tidy(self) -> None:
        for place in (self.path, self._checkpoints, self._rewards):
            remove_drafts(place)
        if not self._is_used():
            self._start.write_text(datetime.now(UTC).isoformat(timespec="microseconds"))

    def _started_at(self) -> str:
        return self._start.read_text() if self._start.is_file() else ""
