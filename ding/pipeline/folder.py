"""The folder that a run leaves behind."""

import itertools
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from ding.config.files import Tree, as_source
from ding.core.errors import InputError
from ding.utils.files import atomic_write, remove_drafts
from ding.utils.runs import names_for, note_start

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
        if not _is_used(folder):
            note_start(folder)
        yield folder
    finally:
        lock.release()


def write_settings(folder: Path, pair: tuple[Tree, Tree]) -> None:
    for name in _SETTINGS_FILES:
        with atomic_write(folder / name) as stream:
            stream.write(as_source(*pair).encode())
    _note_git_state(folder)


def _note_git_state(folder: Path) -> None:
    """Of the repository that the run was started in, if there is one. Uncommitted lines may hold secrets."""
    if not any((parent / ".git").exists() for parent in (Path.cwd(), *Path.cwd().parents)):
        return
    commands = {"git_log.txt": ["log", "-n", "20", "--no-patch"], "git_diff.txt": ["diff", "HEAD", "--name-status"]}
    for name, arguments in commands.items():
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(["git", *arguments], capture_output=True, timeout=10, stdin=subprocess.DEVNULL)
            (folder / name).write_bytes(done.stdout)


def unused_names(wanted: Path) -> Iterator[Path]:
    """`wanted`, then the same name with the time, less those that hold a run."""
    return itertools.filterfalse(_is_used, names_for(wanted))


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
