"""The folder that a run leaves behind."""

import glob
import itertools
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from ding.config.files import Tree, as_source
from ding.core.errors import InputError
from ding.utils.files import atomic_write, remove_drafts

_SETTINGS_FILES = ("total_config.py", "formatted_total_config.py")
_WRITTEN_BY_A_RUN = (
    *_SETTINGS_FILES,
    "ckpt",
    "reward_model",
    "model",
    "history.json",
    "result.json",
    "result.pkl",
    "labels.db",
)


@contextmanager
def claimed(wanted: Path, resume: bool) -> Iterator[Path]:
    """The run's folder, locked against other runs. Without `resume`, it is one that no run has used."""
    if resume and wanted.exists() and not wanted.is_dir():
        raise InputError(f"exp_name is {wanted}, which is a file.")
    # The workers of a run that was killed may take a moment to follow it.
    folder, lock = (wanted, _locked(wanted, patience=2)) if resume else _first_unused(wanted)
    if lock is None:
        raise InputError(
            f"{folder} is in use by another run. Stop that one (in Python, close its Trainer), "
            "or choose another exp_name."
        )
    try:
        for place in (folder, folder / "ckpt", folder / "reward_model" / "ckpt"):
            remove_drafts(place)
        yield folder
    finally:
        lock.release()


def write_settings(folder: Path, pair: tuple[Tree, Tree]) -> None:
    for name in _SETTINGS_FILES:
        with atomic_write(folder / name) as stream:
            stream.write(as_source(*pair).encode())
    _note_git_state(folder)


def nothing_to_resume(folder: Path) -> str:
    """A sentence for the log. It names the folders that runs of this name have been sent to."""
    whole = folder.resolve()
    others = sorted(path.parent.name for path in whole.parent.glob(f"{glob.escape(whole.name)}_{'[0-9]' * 6}_*/ckpt"))
    hint = f" There are checkpoints beside it, in {', '.join(others)}: to go on from one, make that the exp_name."
    return f"There is no checkpoint to resume in {folder}, so the run starts from the beginning." + hint * bool(others)


def _note_git_state(folder: Path) -> None:
    """Of the repository that the run was started in, if there is one."""
    if not any((parent / ".git").exists() for parent in (Path.cwd(), *Path.cwd().parents)):
        return
    for name, arguments in {"git_log.txt": ["log", "-n", "20"], "git_diff.txt": ["diff", "--no-ext-diff"]}.items():
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(["git", *arguments], capture_output=True, timeout=10, stdin=subprocess.DEVNULL)
            (folder / name).write_bytes(done.stdout)


def unused_names(wanted: Path) -> Iterator[Path]:
    """`wanted`, then the same name with the time, less those that hold a run."""
    stamped = f"{wanted.resolve()}{time.strftime('_%y%m%d_%H%M%S')}"
    candidates = itertools.chain([wanted, Path(stamped)], (Path(f"{stamped}_{n}") for n in itertools.count(2)))
    return itertools.filterfalse(_is_used, candidates)


def _is_used(path: Path) -> bool:
    """Files that a run would not write over do not count."""
    return path.is_file() or any((path / name).exists() for name in _WRITTEN_BY_A_RUN)


def _first_unused(wanted: Path) -> tuple[Path, filelock.BaseFileLock]:
    names = unused_names(wanted)
    while True:
        if lock := _locked(path := next(names), patience=0):
            if not _is_used(path):  # a short run may have come and gone in between
                return path, lock
            lock.release()


def _locked(folder: Path, patience: float) -> filelock.BaseFileLock | None:
    (folder / "log").mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.absolute() / "log" / "run.lock", thread_local=False)
    try:
        lock.acquire(timeout=patience)
    except filelock.Timeout:
        return None
    return lock
