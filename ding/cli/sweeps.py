"""Reads `--sweep` flags, and names the folders of their runs."""

import re
import zlib

from ding.core.errors import InputError


def choices(sweep: str) -> list[str]:
    """`key=a,b` as `key=a` and `key=b`. A comma inside brackets parts nothing."""
    key, equals, text = sweep.partition("=")
    values, depth = [""], 0
    for letter in text:
        depth += (letter in "[({") - (letter in "])}")
        values[-1:] = [values[-1], ""] if letter == "," and not depth else [values[-1] + letter]
    if not (key.strip() and equals and all(map(str.strip, values))):
        raise InputError(f"--sweep takes KEY=A,B,C, not {sweep!r}.")
    return list(dict.fromkeys(f"{key.strip()}={value.strip()}" for value in values))


def folder_name(choice: str) -> str:
    """Safe on any file system. A checksum keeps apart those that had to be changed."""
    safe = re.sub(r"[^\w.,=+-]+", "_", choice)[:100]
    return safe if safe == choice and not safe.endswith(".") else f"{safe}{zlib.crc32(choice.encode()):08x}"
