"""Finds the run that a config is to resume, and keeps that run's value of each default that has changed since."""

from contextlib import suppress
from pathlib import Path

from ding.config.files import NamedPair, Tree, dotted, set_key
from ding.core.errors import InputError
from ding.utils.checkpoint import read_checkpoint
from ding.utils.files import user_path
from ding.utils.migrations import changed_defaults
from ding.utils.run_folder import ExactFolder, RunFolder


def find_run_to_resume(pair: NamedPair) -> None:
    """If the pair asks to resume, make its `exp_name` the folder of the one run that it means."""
    main = pair[0]
    name = main.get("exp_name", "default_experiment")
    if dotted(main).get("policy.learn.resume_training") is not True or not (isinstance(name, str | Path) and name):
        return
    if not isinstance(name, ExactFolder):
        main["exp_name"] = ExactFolder(_folder_beside_config(pair) or RunFolder.named(user_path(name)).path)
    if stored := stored_config(main["exp_name"]):
        _keep_defaults(pair, *stored)
        _keep_own_recording(main, stored[0])


def stored_config(folder: Path) -> tuple[Tree, Tree] | None:
    """The config pair in a run's newest checkpoint that can be read."""
    for checkpoint in RunFolder(folder).checkpoints().values():
        with suppress(InputError):  # a damaged one is reported when the run is resumed
            content = read_checkpoint(checkpoint, holding="main_config")
            return content["main_config"], content["create_config"]
    return None


def _keep_defaults(pair: NamedPair, main: Tree, create: Tree) -> None:
    """Where a key's default has changed and `pair` does not give it, set it to the stored run's value."""
    stored, given = dotted(main), dotted(pair[0])
    for place, key, _ in changed_defaults(main, create):
        is_there = place in ("env", "policy") or any(other.startswith(f"{place}.") for other in given)
        if is_there and (whole := f"{place}.{key}") not in given and whole in stored:
            set_key(pair[0], whole, stored[whole])


def _keep_own_recording(main: Tree, stored: Tree) -> None:
    """A run that had to take another folder recorded its expert there, and not in the `data_path` that is given."""
    given, folder = dotted(main), RunFolder(main["exp_name"])
    for key, value in dotted(stored).items():
        is_own = key.startswith("reward_model.") and key.endswith(".data_path") and value == stored["exp_name"]
        if is_own and key in given and folder.recording.is_file():
            set_key(main, key, str(folder.path))


def _folder_beside_config(pair: NamedPair) -> Path | None:
    """If the config is one that a run saved, that run's folder. After a move, the config's paths into it follow."""
    main, run = pair[0], RunFolder.holding(user_path(pair.source))
    if run is None or _recorded_name(run, main.get("exp_name")) != main.get("exp_name"):
        return None  # the file was copied out of its run, or the user has chosen another exp_name
    folder = run.path
    former = Path(main["exp_name"])
    if former.resolve() == folder.resolve():
        return former
    for key, value in dotted(main).items():
        if key.endswith("_path") and isinstance(value, str) and Path(value).is_relative_to(former):
            moved = folder / Path(value).relative_to(former)
            set_key(main, key, str(moved) if moved.exists() else value)
    return folder


def _recorded_name(run: RunFolder, otherwise: object) -> object:
    with suppress(OSError, ValueError, KeyError):
        return run.read_history()["main_config"]["exp_name"]
    return otherwise
