"""The Python state that a step can read, kept so that any change to it is noticed.

It starts from the step's function. It follows every item of a container, every closure cell, and those attributes
whose names appear in the code that has run. Tensors are known by their memory, since their values are live in a trace.
"""

import functools
import itertools
import operator
import pickle
import random
import re
import sys
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.internals import gradient_hooks
from ding.core.types import Clock

MAX_VALUES = 20_000
MAX_ARRAY_BYTES = 2**20
"""Past either limit, comparing the state before each call would cost more than a capture saves."""

_KNOWN_PACKAGES = {"ding", "torch", "numpy", "gymnasium", *sys.stdlib_module_names}
_PLAIN = (bool, int, float, complex, str, bytes, np.generic, torch.device, range)
_CONSTANT = (
    *(*_PLAIN, type(None), type(...), type(NotImplemented), re.Pattern, types.GenericAlias, types.UnionType),
    *(np.dtype, np.ufunc, np.finfo, torch.dtype, torch.layout, torch.memory_format, torch.finfo, torch.iinfo),
    *(TypeVar, ParamSpec),  # which a generic class holds. From Python 3.12, they are written in C.
)
_TRANSPARENT = {
    *(object, Generic, dict, OrderedDict, defaultdict, list, deque, tuple, torch.Size, set, frozenset, slice),
    *(partial, types.MethodType, types.SimpleNamespace),
}
"""The types written in C that keep no state beyond their items and attributes."""

_MISSING = object()


@functools.cache
def is_foreign(module: str) -> bool:
    """Whether a module is somebody else's. Our adapters count too, since they run only around a user's objects."""
    known = module.partition(".")[0] in _KNOWN_PACKAGES or module.startswith("namedtuple_")
    return not known or module.startswith("ding.compat")


@dataclass
class _Probes:
    """Functions that read one thing each, what they first gave, and what to call it in a message."""

    readers: list[Callable[[], Any]] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def add(self, reader: Callable[[], Any], value: Any, label: str) -> None:
        self.readers.append(reader)
        self.values.append(value)
        self.labels.append(label)


class _Namespace(NamedTuple):
    attributes: Mapping[str, Any]
    owner: str
    first_names: frozenset[str]
    unread: set[str]
    users: bool  # whether the user's code may compute the names that it reads here


class Snapshot:
    """Filled while a call runs, each part before any code can change it. After `close`, it is only compared."""

    def __init__(self) -> None:
        self.foreign = False  # whether any code or object that is not our own is involved
        self.obstacle = ""  # why it does not cover all the state
        self._objects = _Probes()  # compared by identity
        self._facts = _Probes()  # compared by equality: lengths, addresses, the contents of arrays
        self._names = {"_parameters", "_buffers", "_modules"}
        self._computed_names = False
        self._namespaces: list[_Namespace] = []
        self._waiting: deque[tuple[Any, str]] = deque()
        self._visited: dict[int, Any] = {}
        self._array_bytes = 0
        # A module's `training` flag is the one attribute that a step may set: a replay sets it too.
        self._modules: list[dict[str, Any]] = []
        self._modes_before: list[bool] = []
        self._mode_changes: list[tuple[dict[str, Any], bool]] = []

    def add(self, value: Any, label: str) -> None:
        self._waiting.append((value, label))
        self._explore()

    def add_global(self, namespace: dict[str, Any], name: str) -> None:
        self._track(partial(namespace.get, name, _MISSING), f"the global {name}")
        self._explore()

    def add_names(self, names: Iterable[str], computed: bool = False) -> None:
        """Follow the attributes of these names. With `computed`, follow all that the user's objects have."""
        self._names.update(names)
        self._computed_names |= computed
        for namespace in self._namespaces:
            self._read(namespace)
        self._explore()

    def holds_code(self, code: types.CodeType) -> bool:
        """Whether the function with this code was reached, or is defined inside one that was."""
        return id(code) in self._visited

    def give_up(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def close(self) -> None:
        """Call it when the step has returned."""
        for attributes, owner, first_names, _, users in self._namespaces:
            label = f"the attributes of {owner}"
            if users and self._computed_names:
                self._facts.add(partial(len, attributes), len(first_names), label)
            elif added := sorted(self._names.intersection(attributes) - first_names):
                self._facts.add(partial(operator.contains, attributes, added[0]), False, f"{owner}.{added[0]}")
            else:
                self._facts.add(partial((self._names - first_names).isdisjoint, attributes), True, label)
        modes = zip(self._modules, self._modes_before, strict=True)
        self._mode_changes = [(module, module["training"]) for module, mode in modes if module["training"] != mode]

    def changed(self) -> str:
        """The name of something that is no longer as it was, or an empty string."""
        facts, objects = self._facts, self._objects
        if (found := list(map(operator.call, facts.readers))) != facts.values:
            return next(itertools.compress(facts.labels, map(operator.ne, found, facts.values)))
        found = list(map(operator.call, objects.readers))
        for index in itertools.compress(itertools.count(), map(operator.is_not, found, objects.values)):
            if not _equal_and_plain(found[index], objects.values[index]):
                return objects.labels[index]
        return ""

    def modes_match(self) -> bool:
        """Whether each module is in the mode, training or evaluation, that the call found it in."""
        return [module["training"] for module in self._modules] == self._modes_before

    @property
    def changes_modes(self) -> bool:
        return bool(self._mode_changes)

    def leave_modes(self) -> None:
        """Put each module in the mode that the call left it in."""
        for module, mode in self._mode_changes:
            module["training"] = mode

    def _explore(self) -> None:
        while self._waiting and not self.obstacle:
            value, label = self._waiting.popleft()
            if id(value) not in self._visited and value is not _MISSING and not isinstance(value, _CONSTANT):
                self._visited[id(value)] = value
                self._visit(value, label)

    def _visit(self, value: Any, label: str) -> None:
        if isinstance(value, types.ModuleType):
            if is_foreign(value.__name__):
                self._open(vars(value), value.__name__)
        elif isinstance(value, type):
            self._waiting.extend((base, label) for base in value.__bases__)
            if value.__module__.startswith("ding.") or _is_users(value):
                self._open(vars(value), value.__name__, users=_is_users(value))
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.BuiltinFunctionType | types.MethodWrapperType):
            self._waiting.append((value.__self__, label))
        elif isinstance(value, weakref.ref):
            self._waiting.append((value(), label))
        elif isinstance(value, Tensor):
            self._visit_tensor(value, label)
        elif isinstance(value, Clock):
            self.give_up("it reads the run's clock; a scheduled value must be an input")
        elif reader := self._contents_reader(value, label):
            self._note(reader, label)
        else:
            self._visit_items(value, label)
            self._visit_attributes(value, label)

    def _visit_function(self, function: types.FunctionType) -> None:
        name, codes = function.__qualname__, [function.__code__]
        for code in codes:
            self._visited[id(code)] = code
            codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._track(partial(_cell_contents, cell), f"the variable {variable} of {name}")
        self._waiting.append(((function.__defaults__, function.__kwdefaults__), f"a default argument of {name}"))
        if is_foreign(function.__module__ or "?"):
            self._open(vars(function), name)

    def _visit_tensor(self, tensor: Tensor, label: str) -> None:
        self._note(tensor.data_ptr, f"the memory of {label}")
        self._note(partial(getattr, tensor, "requires_grad"), f"{label}.requires_grad")
        if tensor.requires_grad and tensor.is_leaf:
            self._track(partial(getattr, tensor, "grad"), f"{label}.grad")
            self._track(partial(gradient_hooks, tensor), f"the hooks of {label}")
        if vars(tensor):
            self._open(vars(tensor), label)

    def _contents_reader(self, value: Any, label: str) -> Callable[[], Any] | None:
        """For the objects whose whole state can be read as one value."""
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._array_bytes += value.nbytes
            if self._array_bytes > MAX_ARRAY_BYTES:
                self.give_up(f"{label} is too large an array to compare before each call; make it a tensor")
            return value.tobytes
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            return partial(pickle.dumps, value)
        if isinstance(value, torch.Generator):
            return lambda: value.get_state().numpy().tobytes()
        return partial(repr, value) if isinstance(value, itertools.count | bytearray) else None

    def _visit_items(self, value: Any, label: str) -> None:
        if not isinstance(value, dict | list | deque | tuple | set | frozenset):
            return
        if len(self._objects.values) + len(value) > MAX_VALUES:
            self.give_up(f"{label} holds too many values to compare before each call")
        elif isinstance(value, dict):
            self._note(partial(len, value), label)
            owner, _, attribute = label.rpartition(".")
            for key in dict.keys(value):
                name = f"{owner}.{key}" if attribute in ("_parameters", "_buffers", "_modules") else f"{label}[{key!r}]"
                self._track(partial(dict.get, value, key, _MISSING), name)
        elif isinstance(value, list | deque):
            self._note(partial(len, value), label)
            for index in range(len(value)):
                self._track(partial(operator.getitem, value, index), f"{label}[{index}]")
        else:
            if isinstance(value, set):
                self._note(partial(frozenset, value), label)
            self._waiting.extend((item, label) for item in value)

    def _visit_attributes(self, value: Any, label: str) -> None:
        kind = type(value)
        is_descriptor = hasattr(kind, "__get__")  # a property or a compiled function, for example
        if not is_descriptor and any(_is_written_in_c(base) and base not in _TRANSPARENT for base in kind.__mro__):
            self.give_up(f"it uses {label}, a {kind.__name__} whose state cannot be compared")
        self.foreign |= _is_users(kind)
        self._waiting.append((kind, label))
        if is_descriptor:
            wrapped = (getattr(value, name, None) for name in ("fget", "fset", "__func__", "__self__", "__wrapped__"))
            self._waiting.extend((part, label) for part in wrapped)
            if _is_written_in_c(kind):
                return
        for base in kind.__mro__:
            for name, member in vars(base).items():
                if isinstance(member, types.MemberDescriptorType) and name != "__dict__":  # as `__slots__` makes
                    self._track(partial(_slot_contents, member, value), f"{kind.__name__}.{name}")
        if isinstance(attributes := getattr(value, "__dict__", None), dict):
            if is_module := isinstance(value, nn.Module):
                self._modules.append(attributes)
                self._modes_before.append(attributes["training"])
            users = not kind.__module__.startswith(("ding.", "torch."))
            self._open(attributes, kind.__name__, users, skip="training" if is_module else "")

    def _open(self, attributes: Mapping[str, Any], owner: str, users: bool = False, skip: str = "") -> None:
        self._namespaces.append(_Namespace(attributes, owner, frozenset(attributes), {*attributes} - {skip}, users))
        self._read(self._namespaces[-1])

    def _read(self, namespace: _Namespace) -> None:
        names = namespace.unread & self._names
        if namespace.users and self._computed_names:
            names |= {name for name in namespace.unread if not name.startswith(("__", "_abc_"))}
        namespace.unread.difference_update(names)
        for name in sorted(names):
            self._track(partial(namespace.attributes.get, name, _MISSING), f"{namespace.owner}.{name}")

    def _track(self, reader: Callable[[], Any], label: str) -> None:
        self._objects.add(reader, value := reader(), label)
        self._waiting.append((value, label))

    def _note(self, reader: Callable[[], Any], label: str) -> None:
        self._facts.add(reader, reader(), label)


def _equal_and_plain(one: Any, other: Any) -> bool:
    if type(one) is tuple and type(other) is tuple and len(one) == len(other):
        return all(a is b or _equal_and_plain(a, b) for a, b in zip(one, other, strict=True))
    return type(one) is type(other) and isinstance(one, _PLAIN) and bool(one == other)


def _is_users(kind: type) -> bool:
    """A class that is defined under a bare `exec` says that it is a built-in one."""
    return is_foreign(kind.__module__) or (kind.__module__ == "builtins" and not _is_written_in_c(kind))


def _is_written_in_c(kind: type) -> bool:
    immutable = kind.__flags__ & (1 << 8)  # Py_TPFLAGS_IMMUTABLETYPE, which a class statement never sets
    return bool(immutable) or isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)


def _cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _slot_contents(member: types.MemberDescriptorType, owner: Any) -> Any:
    try:
        return member.__get__(owner)
    except AttributeError:
        return _MISSING
