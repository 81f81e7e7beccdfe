"""Saves the objects among an env's arguments in plain values, so that a saved config builds the same env.

A tuple stays a tuple. Any other object that JSON lacks becomes a note, `{"$saved": kind, "shown": ...}`, from which
it is rebuilt. A note of the kind "lost" stands for an object that cannot be, and using it is an error.
Secrets are left out.
"""

import os
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space

from ding.core.errors import InputError, describe
from ding.core.secrets import LEFT_OUT, follows_its_name, is_secret, without_secrets

USE_OWN_CONFIG = "Give the run's own config with -c, and the checkpoint with --load-path."
_KIND = "$saved"
_SCALARS = (type(None), bool, int, float, str)
_TEXT_OF_AN_OBJECT = re.compile(r"<\w+\.\w+: .+>|<[\w.<>]+ object>|<run_path>:.+")


def plain(value: Any) -> Any:
    """`value` in the types of JSON. A class or function becomes `module:name`, and any other object its repr."""
    if is_note(value):
        return value.get("shown")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {plain(repr(key) if isinstance(key, tuple) else key): plain(item) for key, item in _public(value)}
    if isinstance(value, list | tuple):
        return [plain(item) for item in _public_items(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value) in _SCALARS:
        return without_secrets(value) if type(value) is str else value
    if type(value) is partial:
        named = (f"{key}={plain(item)!r}" for key, item in _public(value.keywords))
        return f"{plain(value.func)}({', '.join([*map(repr, plain(value.args)), *named])})"
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    return without_secrets(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)))  # an address differs in every run


def _public(mapping: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    return ((key, LEFT_OUT if is_secret(key, item) else item) for key, item in mapping.items())


def _public_items(items: Sequence[Any]) -> Iterator[Any]:
    return (LEFT_OUT if follows_its_name(before, item) else item for before, item in pairwise([None, *items]))


def secrets_left_out(value: Any, key: str) -> list[str]:
    """A problem for each secret that a saved config lacks."""
    keys = [at for at, item in walk(value, key) if isinstance(item, str) and LEFT_OUT in item]
    named = dict.fromkeys(re.split(r"\.(?:shown|parts)\b", at)[0] for at in keys)
    return [f"{at} holds a secret, which saved configs leave out. {USE_OWN_CONFIG}" for at in named]


def is_note(value: Any) -> bool:
    return isinstance(value, dict) and _KIND in value


def saved(value: Any) -> Any:
    """`value` in types that a checkpoint, a Python file and JSON can all hold. `restored` undoes it."""
    if type(value) in _SCALARS or is_note(value):
        return value if is_note(value) else plain(value)
    if type(value) in (list, tuple):
        return type(value)(map(saved, _public_items(value)))
    if isinstance(value, Mapping) and not isinstance(value, Space) and all(type(key) in _SCALARS for key in value):
        return {key: saved(item) for key, item in _public(value)}
    kind, details = _how_to_rebuild(value)
    return {_KIND: kind, "shown": plain(value), **details}


def _how_to_rebuild(value: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(value, Enum) and (name := importable_name(type(value))) and value.name in type(value).__members__:
        return "enum", {"name": f"{name}.{value.name}"}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        shape = list(value.shape) if isinstance(value, np.ndarray) else None
        return "array", {"dtype": value.dtype.name, "shape": shape}
    if isinstance(value, Path):
        return "path", {}
    if type(value) is set:
        return "set", {"parts": [saved(item) for item in sorted(value, key=repr)]}
    if isinstance(value, dict):
        return "dict", {"parts": [[saved(key), saved(item)] for key, item in _public(value)]}
    if type(value) is partial:
        return "partial", {"parts": saved([value.func, value.args, value.keywords])}
    if name := importable_name(value):
        return "callable", {"name": name}
    return "lost", {}


def importable_name(value: Any) -> str | None:
    """`module:name`, for a class or function that has one. A lambda has none, nor has what a config file defines."""
    try:
        found = reduce(getattr, value.__qualname__.split("."), sys.modules[value.__module__])
    except (AttributeError, KeyError):
        return None
    return plain(value) if found is value else None


def restored(value: Any, key: str) -> Any:
    """`value` with each note replaced by its object. `key` says where it stands, for messages."""
    if is_note(value):
        try:
            return _rebuilt(value, key)
        except (ImportError, AttributeError, KeyError, TypeError, ValueError) as error:
            cause = "" if value[_KIND] == "lost" else f" ({describe(error)})"
            raise InputError(
                f"{key} was {plain(value)!s:.100}, which a saved config cannot bring back{cause}. {USE_OWN_CONFIG}"
            ) from None
    if not any(_notes(value, key)):  # the user's own containers are handed on as they are
        return value
    if isinstance(value, dict):
        return {name: restored(item, f"{key}.{name}") for name, item in value.items()}
    return type(value)(restored(item, f"{key}.{index}") for index, item in enumerate(value))


def _rebuilt(note: Mapping[str, Any], key: str) -> Any:
    match note[_KIND]:
        case "enum" if isinstance(member := pkgutil.resolve_name(note["name"]), Enum):
            return member
        case "array" if np.dtype(note["dtype"]).kind in "biuf":
            array = np.array(note["shown"], note["dtype"])
            return array[()] if note["shape"] is None else array.reshape(note["shape"])
        case "path":
            return Path(note["shown"])
        case "set":
            return set(restored(note["parts"], key))
        case "dict":
            return dict(restored(note["parts"], key))
        case "partial":
            function, arguments, keywords = restored(note["parts"], key)
            return partial(function, *arguments, **keywords)
        case "callable":
            return pkgutil.resolve_name(note["name"])
    raise ValueError(f"it is no {note[_KIND]}")


def walk(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """`value` and everything in it, each with its dotted key."""
    yield key, value
    pairs = value.items() if isinstance(value, dict) else enumerate(value) if type(value) in (list, tuple) else ()
    for name, item in pairs:
        yield from walk(item, f"{key}.{name}")


def _notes(value: Any, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((at, item) for at, item in walk(value, key) if is_note(item))


def named_objects(value: Any, key: str) -> Iterator[tuple[str, str, bool]]:
    """For each object that `restored` would import: its key, its name, and whether the env could call it."""
    for at, note in _notes(value, key):
        if "name" in note:
            yield at, str(note["name"]), note[_KIND] != "enum"


def objects_saved_as_text(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """The key and text of each value that looks like an object's repr, which is all that older saved configs hold."""
    notes = tuple(f"{at}." for at, _ in _notes(value, key))
    for at, item in walk(value, key):
        if type(item) is str and not at.startswith(notes) and _TEXT_OF_AN_OBJECT.fullmatch(item):
            yield at, item
