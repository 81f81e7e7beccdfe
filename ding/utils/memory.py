"""Refuses, before any of it is allocated, what cannot fit in this machine's memory."""

import math
import os
import zipfile
from contextlib import suppress
from pathlib import Path

from ding.core.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total_memory() -> float:
    """In bytes: the machine's, or its container's if that is less. Infinite where the system does not say."""
    limits = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    return min(limits)


def require_room(size: float, subject: str) -> None:
    if size > (total := total_memory()):
        raise InputError(f"{subject} needs {size / 1e9:,.1f} GB, but this machine has {total / 1e9:,.1f} GB.")


def require_room_to_unpack(archive: zipfile.ZipFile, subject: str, copies: int = 1) -> None:
    require_room(copies * sum(member.file_size for member in archive.infolist()), subject)
