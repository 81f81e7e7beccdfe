"""Which run a name means. A second run under one `exp_name` gets that name with the time added."""

import glob
import itertools
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from ding.utils.log import logger

_START = Path("log", "started.txt")


class ExactFolder(type(Path())):  # type: ignore[misc]
    """The folder of one run, as `policy.folder` is. It means that run even where newer ones share its name."""


def periodic(folder: Path) -> dict[int, Path]:
    """The checkpoints to resume from, by their number of updates, the newest first."""
    found = (re.fullmatch(r"iteration_(\d+)\.pth\.tar", path.name) for path in folder.glob("ckpt/iteration_*"))
    return dict(sorted(((int(match[1]), folder / "ckpt" / match[0]) for match in found if match), reverse=True))


def names_for(wanted: Path) -> Iterator[Path]:
    """The folders that a new run may take, in order."""
    stamped = f"{wanted.resolve()}{time.strftime('_%y%m%d_%H%M%S')}"
    return itertools.chain([wanted, Path(stamped)], (Path(f"{stamped}_{n}") for n in itertools.count(2)))


def newest_run(name: Path) -> Path:
    """The folder of the newest run that was started under this name, and has a checkpoint. Else the name itself."""
    if isinstance(name, ExactFolder):
        return name
    whole, later = name.resolve(), {}
    for folder in whole.parent.glob(f"{glob.escape(whole.name)}_*"):
        stamp = re.fullmatch(r"_(\d{6}_\d{6})(?:_(\d+))?", folder.name.removeprefix(whole.name))
        if stamp and any(folder.glob("ckpt/*.pth.tar")):
            later[stamp[1], int(stamp[2] or 1)] = folder
    if not later or _was_taken_again(whole, later[max(later)]):
        return name
    logger.info("Several runs were started as %s. This is the newest, %s.", name, later[max(later)])
    return ExactFolder(later[max(later)])


def _was_taken_again(plain: Path, stamped: Path) -> bool:
    """Whether the first run was deleted, and one that is newer than the others took its name."""
    first, other = (file.read_text() if (file := folder / _START).is_file() else "" for folder in (plain, stamped))
    return first > other


def note_start(folder: Path) -> None:
    if not (folder / _START).exists():
        (folder / _START).write_text(datetime.now(UTC).isoformat(timespec="microseconds"))
