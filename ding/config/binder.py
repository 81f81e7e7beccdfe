"""Binds a config tree to `Section` dataclasses, and accounts for every key in it."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, TypeVar

from ding.config import leftovers
from ding.config.files import Tree
from ding.config.layout import is_users_note
from ding.config.settings import REQUIRED, OpenSection, Section, settings_of
from ding.core.errors import Problems
from ding.utils.log import logger

S = TypeVar("S", bound=Section)
_ABSENT = object()
_FIELD_WORDS = {"gamma": "discount_factor", "lr": "learning_rate", "tau": "target_theta"}


class Binder:
    """Call `bind` for each section, then `finish`. What is wrong goes to `problems`."""

    def __init__(self, tree: Tree, problems: Problems) -> None:
        self._tree, self._problems = tree, problems
        self._known: set[str] = set()
        self._passed: set[str] = set()
        self._no_effect: list[str] = []
        self._owners: dict[str, str] = {}

    def bind(self, section: type[S], prefix: str = "", owner: str = "") -> S | None:
        """The section at `prefix`, or None if a value in it is wrong. `owner` names it in messages."""
        dotted = f"{prefix}." if prefix else ""
        if owner:
            self._owners[dotted] = owner
        values, whole = {}, True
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
        self._require({dotted + key: only for key, only in section.fixed.items()})
        if issubclass(section, OpenSection):
            values["raw"] = self.take(prefix, {})
        if not whole:
            return None
        bound = section(**values)
        for problem in bound.problems():
            self._problems.add(dotted + problem)
        return bound

    def take(self, key: str, default: Any = None) -> Any:
        """The raw value at `key`. It counts as known, with everything below it."""
        self._known.add(key)
        return self._find(key, default)

    def ignore(self, *keys: str) -> None:
        """Accept these with any value, unless a section reads them."""
        for key in keys:
            if self._is_unread(key) and self._find(key, _ABSENT) is not _ABSENT:
                self._no_effect.append(key)
            self._passed.add(key)

    def _require(self, fixed: Mapping[str, Any]) -> None:
        for key, only in fixed.items():
            allowed = only if isinstance(only, tuple) else (only,)
            if self._is_unread(key) and (value := self._find(key, None)) not in (None, *allowed):
                self._problems.add(f"{key} is {value!r}, but only {' or '.join(map(repr, allowed))} is supported.")
            self._passed.add(key)

    def finish(self) -> None:
        """A key that nothing has read is a problem, unless its name marks it as the user's own."""
        self.ignore(*leftovers.NO_EFFECT)
        self._require(leftovers.FIXED)
        for key in self._unknown(self._tree, ""):
            if any(known.startswith(f"{key}.") for known in self._known):
                self._problems.add(f"{key} must be a dict of settings.")
            else:
                owner = next((name for dotted, name in self._owners.items() if key.startswith(dotted)), "ding")
                self._problems.add(f"{key} is not a setting of {owner}. {self._advice(key)}")
        if self._no_effect:
            logger.info("These settings have no effect here: %s.", ", ".join(dict.fromkeys(self._no_effect)))

    def _advice(self, key: str) -> str:
        name = key.rpartition(".")[2]
        meant = key.removesuffix(name) + _FIELD_WORDS.get(name, name)
        if parts := sorted(known for known in self._known if known.startswith(f"{meant}_")):
            return f"Did you mean {' and '.join(parts)}?"
        closeness, nearest = max((_closeness(meant, known), known) for known in self._known)
        if closeness >= 0.8:
            return f"Did you mean {nearest}?"
        return "Remove it, or start its name with _ if it is a note of your own."

    def _is_unread(self, key: str) -> bool:
        return key not in self._passed and not any(f"{key}.".startswith(f"{known}.") for known in self._known)

    def _find(self, key: str, default: Any) -> Any:
        node: Any = self._tree
        for part in key.split("."):
            node = dict(_children(node)).get(part, _ABSENT)
        return default if node is _ABSENT else node

    def _unknown(self, node: Any, dotted: str) -> Iterator[str]:
        for name, value in _children(node):
            key = dotted + name
            if "." in name:
                self._problems.add(f"{key} is written as one key with a dot in it. Write it as nested dicts.")
            elif name == "cfg_type":  # DI-engine's compiled configs have it at every depth
                self._no_effect.append(key)
            elif key not in self._known and key not in self._passed and not is_users_note(name):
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
