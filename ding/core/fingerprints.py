"""Tells whether the files that a run reads still hold what they held, wherever they now lie."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

Fingerprints = dict[str, list[str]]
"""By config key. Two inputs are the same if they share any digest."""


def fingerprint(*paths: Path, arrays: Iterable[np.ndarray] = ()) -> list[str]:
    """A digest of the file's bytes, and one of the arrays that were read from it.

    The second recognises the same data saved again. The first holds when a later release reads the file better.
    """
    of_bytes, arrays = hashlib.sha256(), list(arrays)
    for path in paths:
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                of_bytes.update(hashlib.file_digest(stream, "sha256").digest())
    return [of_bytes.hexdigest()[:32], *([digest(arrays)] if arrays else [])]


def digest(arrays: Iterable[np.ndarray]) -> str:
    content = hashlib.sha256()
    for array in arrays:
        content.update(np.ascontiguousarray(array).view(np.uint8).data)
    return content.hexdigest()[:32]


def changed_inputs(old: Mapping[str, list[str]], new: Mapping[str, list[str]], read_anew: bool = False) -> list[str]:
    """The keys whose content differs. Nothing is known of a key that either side lacks.

    With `read_anew`, the settings for reading have changed, so that the same bytes no longer prove the same data.
    """
    start = -1 if read_anew else 0
    return [key for key in old if key in new and set(old[key][start:]).isdisjoint(new[key][start:])]
