"""Checkpoint files: plain tensors and values, which open with `weights_only=True`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ding.utils.errors import InputError, RunError, describe
from ding.utils.files import PathLike, atomic_write, existing_file, require_known_version
from ding.utils.state import Parts, is_finite

FORMAT_VERSION = 1


def save_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    if not is_finite(content):
        raise RunError(f"The weights are no longer finite, so {path} was not written. Try a lower learning rate.")
    with atomic_write(path) as stream:
        torch.save({"format_version": FORMAT_VERSION, **content}, stream)


def read_checkpoint(path: PathLike, holding: str = "model", kind: str = "policy") -> dict[str, Any]:
    file = existing_file(path)
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # zip and pickle raise a dozen kinds on a file that was cut or altered
        raise InputError(f"{file} is damaged, cut short or no checkpoint ({describe(error)[:120]}).") from error
    if not isinstance(content, dict) or holding not in content:
        raise InputError(f"{file} holds no {kind}.")
    require_known_version(content.get("format_version", 1), FORMAT_VERSION, file)  # a saved state_dict has none
    return content


def restore(parts: Parts, state: Mapping[str, Any], source: object) -> None:
    try:
        parts.load_state_dict(state)
    except InputError as error:
        raise InputError(f"{source} does not fit this config: {error}.") from None
