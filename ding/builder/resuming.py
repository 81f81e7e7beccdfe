"""Lets a run go on from the config in its own folder, wherever that folder has been moved to."""

import json
from contextlib import suppress
from pathlib import Path

from ding.config.files import NamedPair, dotted, is_checkpoint, set_key
from ding.utils.files import user_path

_RESUME = "policy.learn.resume_training"


def resume_beside_config(pair: NamedPair) -> None:
    """If the pair is a run's own, and is to be resumed, point `exp_name` and the paths inside it at where it now is."""
    main, source = pair[0], user_path(pair.source)
    is_runs_own = is_checkpoint(source) or source.name in ("total_config.py", "formatted_total_config.py")
    if not (is_runs_own and dotted(main).get(_RESUME) is True):
        return
    folder = source.parent.parent if is_checkpoint(source) else source.parent
    if not (folder / "ckpt").is_dir() or _recorded_name(folder, main.get("exp_name")) != main.get("exp_name"):
        return  # the file was copied out of its run, or the user has chosen another exp_name
    former = Path(main["exp_name"])
    if former.resolve() == folder.resolve():
        return
    for key, value in dotted(main).items():
        if key.endswith("_path") and isinstance(value, str) and Path(value).is_relative_to(former):
            moved = folder / Path(value).relative_to(former)
            set_key(main, key, str(moved) if moved.exists() else value)
    main["exp_name"] = str(folder)


def _recorded_name(folder: Path, otherwise: object) -> object:
    with suppress(OSError, ValueError, KeyError):
        return json.loads((folder / "history.json").read_bytes())["main_config"]["exp_name"]
    return otherwise
