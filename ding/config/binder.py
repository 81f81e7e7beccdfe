"""Binds a config tree to `Section` dataclasses, and accounts for every key in it."""

from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, TypeVar

from ding.config.files import Tree
from ding.config.settings import REQUIRED, OpenSection, Section, settings_of
from ding.core.errors import Problems
from ding.utils.log import logger

S = TypeVar("S", bound=Section)
_ABSENT = object()


class Binder:
    """Call `bind` for each section, then `finish`. What is wrong goes to `problems`."""

    def __init__(self, tree: Tree, problems: Problems) -> None:
        self._tree, self._problems = tree, problems
        self._known: set[str] = set()
        self._no_effect: list[str] = []
        self._owners: dict[str, str] = {}
        self.of_other_parts: Callable[[], set[str]] = set  # keys that another type would know, and so are no typos

    def bind(self, section: type[S], prefix: str = "", owner: str = "") -> S | None:
        """The section at `prefix`, or None if a value in it is wrong. `owner` names it in messages."""
        dotted = f"{prefix}." if prefix else ""
        if owner:
            self._owners[dotted] = owner
        values, whole = {}, True
        if issubclass(section, OpenSection):
            values["raw"] = self.take(prefix, {})
        for name, declared in settings_of(section).items():
            key = dotted + declared.key
            value = self.take(key, _ABSENT)
            try:
                if value is not _ABSENT:
                    values[name] = declared.convert(value)
                elif declared.default is REQUIRED:
                    raise ValueError(f"is missing. {declared.meaning.rstrip('.')}")
            except ValueError as error:
                self._problems.add(f"{key} {str(error).rstrip('.')}.")
                whole = False
        self.ignore(*(dotted + key for key in section.no_effect))
        for key, only in section.fixed.items():
            if (value := self.take(dotted + key, only)) != only:
                self._problems.add(f"{dotted}{key} is {value!r}, but only {only!r} is supported.")
        if not whole:
            return None
        bound = section(**values)
        for problem in bound.problems():
            self._problems.add(dotted + problem)
        return bound

    def take(self, key: str, default: Any = None) -> Any:
        """The raw value at `key`. It counts as known, with everything below it."""
        self._known.add(key)
        node: Any = self._tree
        for part in key.split("."):
            node = dict(_children(node)).get(part, _ABSENT)
        return default if node is _ABSENT else node

    def ignore(self, *keys: str) -> None:
        self._no_effect += [key for key in keys if self.take(key, _ABSENT) is not _ABSENT]

    def finish(self) -> None:
        """An unknown key that is close to a real one is a problem. Any other may be the user's own note."""
        for key in self._unknown(self._tree, ""):
            owner = next((name for dotted, name in self._owners.items() if key.startswith(dotted)), "ding")
            closeness, nearest = max((_closeness(key, known), known) for known in self._known)
            if any(known.startswith(f"{key}.") for known in self._known):
                self._problems.add(f"{key} must be a dict of settings.")
            elif key.endswith(".cfg_type") or key == "cfg_type":  # DI-engine's compiled configs have it at every depth
                self._no_effect.append(key)
            elif key in self.of_other_parts():
                logger.warning(
                    "%s is not a setting of %s, and is ignored.%s",
                    key,
                    owner,
                    f" Did you mean {nearest}?" * (closeness >= 0.8),
                )
            elif closeness >= 0.8:
                self._problems.add(f"{key} is not a setting of {owner}. Did you mean {nearest}?")
            else:
                logger.warning("%s is not a setting of %s, and is ignored.", key, owner)
        if self._no_effect:
            logger.info("These settings have no effect here: %s.", ", ".join(self._no_effect))

    def _unknown(self, node: Any, dotted: str) -> Iterator[str]:
        for name, value in _children(node):
            key = dotted + name
            if "." in name:
                self._problems.add(f"{key} is written as one key with a dot in it. Write it as nested dicts.")
            elif key not in self._known:
                if isinstance(value, Mapping) or _children(value):
                    yield from self._unknown(value, f"{key}.")
                elif value is not None:
                    yield key


def _children(node: Any) -> list[tuple[str, Any]]:
    """Of a dict, or of a list of dicts."""
    if isinstance(node, Mapping):
        return [(str(name), value) for name, value in node.items()]
    if isinstance(node, list | tuple) and all(isinstance(item, Mapping) for item in node):
        return [(str(index), item) for index, item in enumerate(node)]
    return []


def _closeness(key: str, known: str) -> float:
    """Near 1 for a misspelling of `known`, and 0.8 for its name at another depth of the same section."""
    parts, known_parts = key.lower().split("."), known.lower().split(".")
    misplaced = 0.8 if (parts[0], parts[-1]) == (known_parts[0], known_parts[-1]) and parts[-1] != "type" else 0.0
    if len(parts) < len(known_parts):
        return misplaced
    return max(misplaced, min(_likeness(*pair) for pair in zip(parts, known_parts, strict=False)))


def _likeness(word: str, other: str) -> float:
    if word != other and sorted(word) == sorted(other):  # swapped letters, which count for too much in short words
        return 0.9
    return SequenceMatcher(None, word, other).ratio()
