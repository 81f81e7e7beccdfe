"""A note beside the episodes that T-REX ranks, which says from which checkpoints they were played."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ding.core.fingerprints import fingerprint
from ding.utils.files import atomic_write
from ding.utils.run_folder import RunFolder


def note_source(config: Any, checkpoints: Iterable[Path]) -> None:
    """`config` is a `TREXConfig`, whose file of episodes has just been written."""
    with atomic_write(_note(config)) as stream:
        stream.write(json.dumps(_source(config, checkpoints)).encode())


def are_experts_episodes(config: Any) -> bool | None:
    """Whether the file holds episodes of the checkpoints that `config` names. None if nothing says what it holds."""
    try:
        noted = json.loads(_note(config).read_bytes())
        if noted["episodes"] != fingerprint(config.checkpoint_episodes_path):
            return None
    except (OSError, ValueError):
        return None
    files = RunFolder.named(config.expert_model_path).checkpoints().values()
    found = _source(config, (file for file in files if file.name in noted["checkpoints"]))
    same = "checkpoints" if found["checkpoints"] else "expert"  # the episodes may outlive their checkpoints
    return all(found[key] == noted[key] for key in (same, "updates"))


def _note(config: Any) -> Path:
    return config.checkpoint_episodes_path.with_suffix(".source.json")


def _source(config: Any, checkpoints: Iterable[Path]) -> dict[str, Any]:
    return {
        "episodes": fingerprint(config.checkpoint_episodes_path),
        "expert": str(config.expert_model_path),
        "updates": [config.checkpoint_min, config.checkpoint_max, config.checkpoint_step],
        "checkpoints": {file.name: fingerprint(file) for file in checkpoints},
    }
