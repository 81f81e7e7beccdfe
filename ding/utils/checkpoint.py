"""Checkpoint files: plain tensors and values, which open with `weights_only=True`."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ding.core.errors import DamagedFile, InputError, RunError, describe
from ding.core.state import Parts, is_finite
from ding.utils.files import PathLike, atomic_write, existing_file
from ding.utils.memory import require_room_to_unpack
from ding.utils.migrations import VERSION, upgraded


def save_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    if not is_finite(content):
        raise RunError(f"The weights are no longer finite, so {path} was not written. Try a lower learning rate.")
    write_tensors(path, content)


def write_tensors(path: Path, content: Mapping[str, Any]) -> None:
    try:
        with atomic_write(path) as stream:
            torch.save({"format_version": VERSION, **content}, stream)
    except (OSError, RuntimeError) as error:  # torch's writer hides the OSError behind one of its own
        cause = describe(error.__context__ if isinstance(error.__context__, OSError) else error)
        raise RunError(f"{path} cannot be written ({cause}). The checkpoints before it are whole.") from error


def read_checkpoint(path: PathLike, holding: str = "model", kind: str = "policy") -> dict[str, Any]:
    file = existing_file(path)
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:  # torch writes checksums, but does not read them
                require_room_to_unpack(archive, str(file))
                if (altered := archive.testzip()) is not None:
                    raise zipfile.BadZipFile(f"{altered} fails its checksum")
        content = torch.load(file, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except Exception as error:  # zip and pickle raise a dozen kinds on a file that was cut or altered
        raise DamagedFile(f"{file} is damaged, cut short or no checkpoint ({describe(error)[:120]}).") from error
    if not isinstance(content, dict) or holding not in upgraded(content, file):
        raise DamagedFile(f"{file} holds no {kind}.")
    return content


def restore(parts: Parts, state: Mapping[str, Any], source: object) -> None:
    try:
        parts.load_state_dict(state)
    except InputError as error:
        raise InputError(f"{source} does not fit this config: {error}.") from None
