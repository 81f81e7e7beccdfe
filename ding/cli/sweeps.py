"""Reads `--sweep` flags, checks that they have an effect, and names the folders of their runs."""

import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from ding.config.files import Tree, dotted, parse_value
from ding.core.errors import InputError


def choices(sweep: str) -> list[str]:
    """`key=a,b` as `key=a` and `key=b`. A comma inside brackets belongs to its value."""
    key, equals, text = sweep.partition("=")
    values, depth = [""], 0
    for letter in text:
        depth += (letter in "[({") - (letter in "])}")
        values[-1:] = [values[-1], ""] if letter == "," and not depth else [values[-1] + letter]
    if not (key.strip() and equals and all(map(str.strip, values))):
        raise InputError(f"--sweep takes KEY=A,B,C, not {sweep!r}.")
    return list(dict.fromkeys(f"{key.strip()}={value.strip()}" for value in values))


def is_seed(flag: str) -> bool:
    """Whether a `--set` or `--sweep` names the seed, which is passed to a run as an argument, not as a setting."""
    return flag.partition("=")[0].strip() == "seed"


def chosen_seeds(seeds: tuple[int, ...], overrides: Sequence[str], sweeps: Sequence[str]) -> tuple[int | None, ...]:
    """The seeds from `-s`, `--set seed=` or `--sweep seed=`. Without any, one None, which means the config's seed."""
    flags = [flag for flag in (*overrides, *sweeps) if is_seed(flag)]
    if not flags:
        return seeds or (None,)
    if len(flags) > 1 or seeds:
        raise InputError("Give the seeds in one way only: by -s, by --set seed= or by --sweep seed=.")
    picked = choices(flags[0]) if flags[0] in sweeps else flags
    values = [parse_value(choice.partition("=")[2].strip()) for choice in picked]
    if not all(type(value) in (int, float) and value >= 0 and value % 1 == 0 for value in values):
        raise InputError(f"A seed is a whole number from 0 up, and --set takes only one. {flags[0]!r} is not that.")
    return tuple(map(int, values))


def require_effect(runs: Mapping[tuple[str, ...], tuple[Path, tuple[Tree, Tree]]]) -> None:
    """Refuse a sweep whose values all give the same run. `runs` has the folder and settings of each combination."""
    settings = {
        point: [{key: value for key, value in dotted(tree).items() if value != str(folder)} for tree in pair]
        for point, (folder, pair) in runs.items()
    }
    for place, column in enumerate(zip(*runs, strict=True)):
        first = column[0]
        pairs = [(point, (*point[:place], first, *point[place + 1 :])) for point in runs if point[place] != first]
        if pairs and all(settings[point] == settings[other] for point, other in pairs):
            raise InputError(
                f"--sweep {first.partition('=')[0]} would repeat one run: its values change no setting of this config."
            )


def folder_name(choice: str) -> str:
    """A name that is safe on any file system. If characters had to be replaced, a checksum keeps it unique."""
    safe = re.sub(r"[^\w.,=+-]+", "_", choice)[:100]
    return safe if safe == choice and not safe.endswith(".") else f"{safe}{zlib.crc32(choice.encode()):08x}"
