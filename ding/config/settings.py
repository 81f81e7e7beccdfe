"""Declares config keys, as fields of frozen dataclasses, and converts the values that users give them."""

import dataclasses
import math
import numbers
import operator
import os
import pkgutil
import types
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from torch import nn

from ding.config.files import Tree, set_key
from ding.config.objects import plain
from ding.core.errors import describe
from ding.utils.files import user_path

REQUIRED: Any = dataclasses.MISSING
_BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


@dataclass(frozen=True, kw_only=True)
class Section:
    """The settings of one part of a run. Each field is made by `setting`, or by `default` if a base class has it."""

    no_effect: ClassVar[tuple[str, ...]] = ()
    """Keys of DI-engine's that are accepted, since they cannot change a result."""

    fixed: ClassVar[Mapping[str, Any]] = {}
    """Keys of DI-engine's that are accepted with this value only, or with one of the values in a tuple."""

    def problems(self) -> list[str]:
        """What is wrong with these values together. Each problem starts with its key, relative to the section."""
        return []

    def saved_objects(self) -> Tree:
        """By key, the values that `unbind` must keep exactly, in the form that `ding.config.objects.saved` gives."""
        return {}


@dataclass(frozen=True, kw_only=True)
class OpenSection(Section):
    """The settings of a user's own class, which is handed every key of the section, known to us or not."""

    raw: Tree = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Setting:
    """One key, relative to its section."""

    key: str
    default: Any
    meaning: str
    bounds: Mapping[str, float]
    parse: Callable[[Any], Any] | None
    kind: Any = None

    def convert(self, value: Any) -> Any:
        """`value` as the field's type. Raises ValueError with the words that follow the key in a message."""
        if value is None and (type(None) in get_args(self.kind) or self.default is None):
            return None
        if self.parse is not None:
            return self.parse(value)
        try:
            result = _convert(value, self.kind)
        except (TypeError, ValueError, OverflowError):
            pass
        else:
            items = result if isinstance(result, tuple) else (result,)
            if all(_BOUNDS[name](item, limit) for name, limit in self.bounds.items() for item in items):
                return result
        raise ValueError(f"must be {self.expects}, not {value!r}")

    @property
    def expects(self) -> str:
        limits = " and ".join(f"{name.replace('_', ' ')} {limit:g}" for name, limit in self.bounds.items())
        return _describe(self.kind) + (f" ({limits})" if limits else "")


def setting(key: str, default: Any, meaning: str, parse: Callable[[Any], Any] | None = None, **bounds: float) -> Any:
    """A dataclass field for the dotted `key`. `bounds` are any of at_least, above, at_most and below."""
    return _field(key=key, default=default, meaning=meaning, bounds=bounds, parse=parse)


def default(value: Any, meaning: str | None = None, *, key: str | None = None) -> Any:
    """A new default for an inherited setting. It keeps its bounds, and its meaning and key unless they are given."""
    changes = {name: text for name, text in dict(meaning=meaning, key=key).items() if text}
    return _field(default=value, **changes)


def _field(**parts: Any) -> Any:
    if isinstance(parts["default"], dict):
        return dataclasses.field(default_factory=parts["default"].copy, metadata=parts)
    return dataclasses.field(default=parts["default"], metadata=parts)


def parse_shape(value: Any) -> tuple[int, ...]:
    try:
        return tuple(int(size) for size in (value if isinstance(value, list | tuple) else [value]))
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"must be a size or a list of sizes, not {value!r}") from None


def parse_function(value: Any) -> Callable[..., Any]:
    """A function, or its `module:name`."""
    try:
        function = pkgutil.resolve_name(value) if isinstance(value, str) else value
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"is {value!r}, which cannot be imported: {describe(error)}") from None
    if not callable(function):
        raise ValueError(f"is {value!r}, which is not a function, nor the `module:name` of one")
    return function


def parse_demos(value: Any) -> Any:
    """A path or a `Demos`, or a tuple of these."""
    if isinstance(value, list | tuple) and value:
        return tuple(map(parse_demos, value))
    if isinstance(value, str | os.PathLike) and value:
        return user_path(value)
    if hasattr(type(value), "episode_returns"):  # `Demos` lies in a layer above this one
        return value
    raise ValueError(f"must be a path, a Demos or a list of these, not {value!r:.80}")


def parse_columns(value: Any) -> dict[str, Any]:
    """A `columns` dict. Ranges of positions become lists, which a saved config can hold."""
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a dict such as {{'obs': 'expert_states'}}, not {value!r:.80}")
    spans = {
        name: list(range(*span.indices(span.stop)) if isinstance(span, slice) else span)
        for name, span in value.items()
        if isinstance(span, range) or (isinstance(span, slice) and (span.stop or 0) > 0)
    }
    return {**value, **spans}


def settings_of(section: type[Section]) -> dict[str, Setting]:
    """By field name. What a `default` leaves unsaid comes from the nearest base class that says it."""
    kinds = get_type_hints(section)
    lineage = [base.__dataclass_fields__ for base in section.__mro__ if dataclasses.is_dataclass(base)]
    return {
        name: Setting(kind=kinds[name], **ChainMap(*(dict(base[name].metadata) for base in lineage if name in base)))
        for name in (field.name for field in dataclasses.fields(section) if field.metadata)
    }


def unbind(section: Section) -> Tree:
    """The section as a config would write it, in plain values."""
    tree: Tree = plain(section.raw) if isinstance(section, OpenSection) else {}
    for name, declared in settings_of(type(section)).items():
        set_key(tree, declared.key, plain(getattr(section, name)))
    return tree | section.saved_objects()


def _convert(value: Any, kind: Any) -> Any:
    origin, options = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if origin in (Union, types.UnionType):
        words = [word for option in options if get_origin(option) is Literal for word in get_args(option)]
        return value if isinstance(value, str) and value in words else _convert(value, options[0])  # it is not None
    if origin is Literal and value in options:
        return value
    if origin is tuple and isinstance(value, list | tuple | np.ndarray):
        return tuple(_convert(item, options[0]) for item in value)
    if origin is dict and isinstance(value, Mapping):
        return dict(value)
    if kind is Path and isinstance(value, str | os.PathLike) and value:
        return user_path(value)
    if kind in (bool, str) and isinstance(value, kind):
        return value
    if kind in (int, float) and isinstance(value, numbers.Real | str) and not isinstance(value, bool):
        number = float(value)
        if kind is float and math.isfinite(number):
            return number
        if kind is int and number.is_integer():  # people write counts as 1e5
            return value if isinstance(value, int) else int(number)
    raise ValueError


def _describe(kind: Any) -> str:
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return " or ".join(map(_describe, options))
    if origin is Literal:
        return " or ".join(map(repr, options))
    if origin is tuple:
        return "a list of whole numbers" if options[0] is int else "a list"
    names: dict[Any, str] = {
        int: "a whole number",
        float: "a number",
        bool: "True or False",
        str: "text",
        Path: "a path",
    }
    names |= {Any: "see the meaning", Callable: "a function"}
    return {**names, dict: "a dict", type(None): "None", nn.Module: "a module or its name"}[origin or kind]
