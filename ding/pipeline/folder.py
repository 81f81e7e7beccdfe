"""The folder that a run leaves behind."""

import itertools
import json
import pickle
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from ding.config.files import Tree, as_source
from ding.core.errors import InputError
from ding.utils.files import RESULT_VERSION, atomic_write, remove_drafts

_LEFT_BY_OTHER_ENTRIES = ("eval_config.py", "collect_demo_data_config.py", "expert_data.pkl", "video")


@contextmanager
def claimed(wanted: Path, resume: bool) -> Iterator[Path]:
    """The run's folder, locked against other runs. Without `resume`, it is one that no run has used."""
    folder = wanted if resume else _unused(wanted)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"exp_name is {folder}, which is a file.")
    (folder / "log").mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "log" / "run.lock")
    try:
        lock.acquire(timeout=2)  # the workers of a run that was killed may take a moment to follow it
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another run. Stop that one, or choose another exp_name.") from None
    try:
        remove_drafts(folder)
        yield folder
    finally:
        lock.release()


def write_settings(folder: Path, pair: tuple[Tree, Tree]) -> None:
    for name in ("total_config.py", "formatted_total_config.py"):
        with atomic_write(folder / name) as stream:
            stream.write(as_source(*pair).encode())
    _note_git_state(folder)


def write_json(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    content = {"format_version": RESULT_VERSION, **content}
    with atomic_write(path) as stream:
        stream.write(json.dumps(content, indent=2).encode() + b"\n")
    return content


def write_result(folder: Path, result: dict[str, Any]) -> None:
    with atomic_write(folder / "result.pkl") as stream:
        pickle.dump(write_json(folder / "result.json", result), stream)


def _note_git_state(folder: Path) -> None:
    """Of the repository that the run was started in, if there is one."""
    if not any((parent / ".git").exists() for parent in (Path.cwd(), *Path.cwd().parents)):
        return
    for name, arguments in {"git_log.txt": ["log", "-n", "20"], "git_diff.txt": ["diff", "--no-ext-diff"]}.items():
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(["git", *arguments], capture_output=True, timeout=10, stdin=subprocess.DEVNULL)
            (folder / name).write_bytes(done.stdout)


def _unused(wanted: Path) -> Path:
    """`wanted` if it holds no run, else the same name with the time. Making `log` is what claims a folder."""
    stamped = f"{wanted.resolve()}{time.strftime('_%y%m%d_%H%M%S')}"
    candidates = itertools.chain([wanted, Path(stamped)], (Path(f"{stamped}_{n}") for n in itertools.count(2)))
    while True:
        path = next(candidates)
        if path.exists() and (
            not path.is_dir() or any(file.name not in _LEFT_BY_OTHER_ENTRIES for file in path.iterdir())
        ):
            continue
        try:
            (path / "log").mkdir(parents=True)
        except FileExistsError:  # another process got there first
            continue
        return path
