"""What a config that is only data may not do: grow without bound, or have code of its choosing run."""

import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from ding.config.objects import named_objects
from ding.core.errors import InputError

DEEPEST, MOST_VALUES = 50, 1_000_000
_OURS = ("ding", "dizoo", "gymnasium", "minigrid", "ale_py")


def require_size_limits(
    root: Any, children: Callable[[Any], Iterable[Any]], subject: object, most: float = MOST_VALUES
) -> None:
    """A part that stands in several places is counted in each, but visited once."""
    known: dict[int, tuple[int, int]] = {}

    def measure(node: Any, depth: int) -> tuple[int, int]:
        if depth <= DEEPEST and id(node) not in known:
            parts = [measure(child, depth + 1) for child in children(node)]
            known[id(node)] = 1 + sum(size for size, _ in parts), 1 + max((height for _, height in parts), default=-1)
        if depth > DEEPEST or depth + known[id(node)][1] > DEEPEST:
            raise InputError(f"{subject} is nested more than {DEEPEST} levels deep, or holds itself.")
        return known[id(node)]

    if (size := measure(root, 0)[0]) > most:
        raise InputError(f"{subject} expands to {size:,} values. The limit is {MOST_VALUES:,}.")


def require_no_code(main: Mapping[str, Any], create: Mapping[str, Any], file: object, may_import: bool) -> None:
    """A wrapper class, an enum or a dtype may be named. With `may_import`, so may a module that registers types."""
    for key, name, is_called in _code_names(main, create):
        module = name.partition(":")[0]
        is_ours = module.partition(".")[0] in _OURS
        allowed = may_import or is_ours or module in sys.modules
        if allowed and is_called:
            with suppress(ImportError, AttributeError, ValueError):  # then the binder says what is wrong
                found = pkgutil.resolve_name(name)
                is_harmless = isinstance(found, type) and issubclass(found, gym.Wrapper | np.number)
                allowed = is_harmless or str(getattr(found, "__module__", "")).startswith("dizoo.")
        if not allowed:
            raise InputError(
                f"{file}: {key} names {name!r}, which would run code. If you trust the file, add --trust, "
                "or read it with ding.config.read_config(path, trust=True). Or give a Python config with -c."
            )


def _code_names(main: Mapping[str, Any], create: Mapping[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """Each key that names a module or a callable, that name, and whether it is called."""

    def items(value: Any) -> list[Any]:
        return list(value) if isinstance(value, list | tuple) else [value]

    def at(tree: Any, name: str) -> Any:
        return tree.get(name) if isinstance(tree, Mapping) else None

    env = at(main, "env")
    yield from named_objects(env, "env")
    for part, section in create.items():
        yield from (
            (f"{part}.import_names", name, False)
            for name in items(at(section, "import_names"))
            if isinstance(name, str)
        )
    named = [("env.env_id", at(env, "env_id"), False)]
    named += [("env.wrappers", at(entry, "type") or entry, True) for entry in items(at(env, "wrappers"))]
    named += [("reward_model", at(entry, "function") or entry, True) for entry in items(at(main, "reward_model"))]
    named += [("reward_model.teacher", at(entry, "teacher"), True) for entry in items(at(main, "reward_model"))]
    named += [(f"env.{key}", at(env, key), True) for key in ("prompts", "eval_prompts")]
    for key, name, is_called in named:
        dotted = key in ("env.wrappers", "reward_model") and isinstance(name, str) and "." in name
        if isinstance(name, str) and (
            dotted or (":" in name and name.partition(":")[0].replace(".", "").isidentifier())
        ):
            yield key, name, is_called
