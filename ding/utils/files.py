"""Paths as users write them, and writes that never leave half a file."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ding.core.errors import InputError

PathLike = str | os.PathLike[str]

_RENAME_PAUSES = [0.001 * 1.5**attempt for attempt in range(21)]  # ten seconds in all


def user_path(*parts: PathLike) -> Path:
    """With `~` expanded. A name that only starts with one, and is no user's, stays as it is."""
    if "\0" in (text := str(Path(*parts))):
        raise InputError(f"must be a path, not {text!r}")
    kind = type(parts[0]) if len(parts) == 1 and isinstance(parts[0], Path) else Path  # an `ExactFolder` stays one
    return kind(os.path.expanduser(text))  # noqa: PTH111


def existing_file(path: PathLike) -> Path:
    file = user_path(path)
    if not file.is_file():
        raise InputError(f"{file} {'is a folder, not a file' if file.is_dir() else 'does not exist'}.")
    return file


def require_writable(path: Path) -> None:
    """Fail now, before the work is done, if `path` cannot be made later, or is a folder that cannot be written in."""
    places = [path] if os.path.isdir(path) else path.absolute().parents  # noqa: PTH112  (pathlib's raises without access)
    folder = next(filter(os.path.exists, places))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a writable folder.")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, then rename: a failure leaves the previous file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path)
        with suppress(OSError):  # the new name must last too, where a folder can be synced
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses to rename over a file while anyone has it open, as a grid or a virus scanner briefly does."""
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(pause)
    draft.replace(path)


def remove_drafts(folder: Path) -> None:
    """Those that a killed process left."""
    for draft in folder.glob(".*.[0-9]*.tmp"):
        draft.unlink()


def require_known_version(version: object, newest: int, subject: object) -> None:
    if not isinstance(version, int) or not 1 <= version <= newest:
        raise InputError(f"{subject} has format version {version}; this ding reads up to {newest}. Upgrade ding-rl.")
