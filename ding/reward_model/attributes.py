"""Saves whatever a user's reward model keeps in its attributes, in a form that opens without running code.

Pickle would run code from the file. Here a file can only fill objects that `__init__` has made, or make torch's
modules, optimisers and schedulers and the classes of the model's own module, if those are imported already.
"""

import io
import logging
import random
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from ding.accel.flat import FlatOptimizer
from ding.accel.runtime import Step
from ding.config.settings import unbind
from ding.core.errors import InputError
from ding.core.secrets import is_secret, without_secrets
from ding.data.demos.base import Demos
from ding.reward_model.base import RewardModel

_PLAIN = (type(None), bool, int, float, str, bytes, torch.dtype)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque, torch.Size)}
_DICTS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, defaultdict)}
_FACTORIES = {kind.__name__: kind for kind in (int, float, bool, list, set, dict, deque, Counter)}
_STATELESS = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
    types.ModuleType,
    type,
    partial,
    np.ufunc,
)
_CONSTANT = (*_STATELESS, PurePath, Enum, Space, Step, logging.Logger, torch.device, np.dtype, range, slice)
_TORCH = (nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
_PROVIDED = ("config", "context", "runtime", "scoring_state", "training_state", "running_state")


class Attributes:
    """Make it straight after the model's `__init__`. A model with its own `state_dict` has that saved instead."""

    def __init__(self, model: RewardModel) -> None:
        self._model: Any = model
        self._by_hand = hasattr(model, "state_dict")
        if self._by_hand and not hasattr(model, "load_state_dict"):
            raise InputError(f"{type(model).__name__} has a state_dict, so it needs a load_state_dict too.")
        self._provided = {name: getattr(model, name) for name in _PROVIDED}
        self._initial = self._values()
        # Objects that every instance has need not be rebuilt from a file.
        writer = _Writer(self._model, self._shared(), None)
        if not self._by_hand:
            writer.write_all(self._initial)
        self._constructed = {key: value for key, (_, value) in writer.seen.items() if _needs_constructor(model, value)}

    def state_dict(self) -> dict[str, Any]:
        if changed := [name for name, value in self._provided.items() if getattr(self._model, name) is not value]:
            raise InputError(f"{type(self._model).__name__} must not assign self.{changed[0]}. Use another name.")
        values = {"state_dict()": self._model.state_dict()} if self._by_hand else self._values()
        content = {
            "values": _Writer(self._model, self._shared(), self._constructed).write_all(values),
            "settings": without_secrets(repr(unbind(self._model.config))),
            "untouched": [k for k, v in values.items() if type(v) in _PLAIN and self._initial.get(k, ...) is v],
        }
        # As bytes, since a checkpoint refuses tensors that are not finite, and a running minimum may start at infinity.
        torch.save(content, stream := io.BytesIO())
        return {"file": np.frombuffer(stream.getbuffer(), np.uint8)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        model = self._model
        content = torch.load(io.BytesIO(state["file"].tobytes()), "cpu", weights_only=True)
        reader, current = _Reader(model, self._shared()), self._values()
        values = {name: reader.read(saved, current.get(name)) for name, saved in content["values"].items()}
        if self._by_hand:
            model.load_state_dict(values["state_dict()"])
            return
        # A number that `__init__` took from a setting follows it.
        if without_secrets(content["settings"]) != without_secrets(repr(unbind(model.config))):
            values |= {name: current[name] for name in content["untouched"] if name in current}
        for name in [name for name in vars(model) if self._is_cache(name)]:
            delattr(model, name)
        vars(model).update(values)

    def _is_cache(self, name: str) -> bool:
        return isinstance(getattr(type(self._model), name, None), cached_property)

    def _values(self) -> dict[str, Any]:
        left_out = {*_PROVIDED, *self._model.unsaved}
        return {
            name: value
            for name, value in vars(self._model).items()
            if name not in left_out and not self._is_cache(name) and not is_secret(name, value)
        }

    def _shared(self) -> dict[str, Any]:
        """What is saved elsewhere, or belongs to the run. An attribute that refers to one is saved as its name."""
        model, context = self._model, self._provided["context"]
        parts = {**dict(model.scoring_state.named_modules()), **model.scoring_state.state_dict(keep_vars=True)}
        parts |= {**model.training_state, **model.running_state}
        run = {"self": model, "spec": context.spec, "device": context.runtime.device}
        run["rng"] = context.runtime.rng(f"reward_model.{context.name}")
        return {f"part {name}": part for name, part in parts.items()} | self._provided | run


def _needs_constructor(model: RewardModel, value: Any) -> bool:
    """Whether only the model's `__init__` can make such an object."""
    kind = type(value)
    if isinstance(value, defaultdict):
        return value.default_factory not in (None, *_FACTORIES.values())
    if isinstance(value, _CONSTANT):
        return True
    if isinstance(value, (Tensor, *_DICTS.values(), *_COLLECTIONS.values())):
        return False
    return not _may_make(model, kind)


def _may_make(model: RewardModel, kind: type) -> bool:
    own = {base.__module__ for base in type(model).__mro__ if issubclass(base, RewardModel)}
    ours = kind.__module__.startswith("ding.") and not issubclass(kind, nn.Module)
    return kind is Demos or issubclass(kind, _TORCH) or (kind.__module__ in own and not ours)


class _Writer:
    """Turns objects into tuples of plain values and tensors. An object that is met twice is written once."""

    def __init__(self, model: RewardModel, shared: Mapping[str, Any], constructed: Mapping[int, Any] | None) -> None:
        self._model, self._constructed = model, constructed
        self._shared = {id(value): name for name, value in shared.items()}
        self.seen: dict[int, tuple[int, Any]] = {}

    def write_all(self, values: Mapping[str, Any]) -> dict[str, Any]:
        written = {}
        for name, value in values.items():
            self._name = name
            written[name] = self._write(value)
        return written

    def _write(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if id(value) in self._shared:
            return "shared", None, self._shared[id(value)]
        if id(value) in self.seen:
            return "again", None, self.seen[id(value)][0]
        number = len(self.seen)
        self.seen[id(value)] = number, value
        form, *content = self._content(value)
        return form, number, *content

    def _content(self, value: Any) -> tuple[Any, ...]:
        kind = type(value)
        if isinstance(value, Tensor):
            on_device = value.device.type == self._model.runtime.device.type
            return (
                "tensor",
                value.detach().cpu().clone(),
                on_device,
                kind is nn.Parameter,
                value.requires_grad and value.is_leaf,
            )
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject and not value.dtype.names:
            data = torch.from_numpy(np.array(value, order="C", ndmin=1).reshape(-1).view(np.uint8))
            return "array", data, value.dtype.str, value.shape, isinstance(value, np.generic)
        if kind is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
            return "numpy generator", value.bit_generator.state
        if kind is random.Random:
            return "python generator", value.getstate()
        if kind is torch.Generator:
            return "torch generator", value.get_state(), value.device.type
        if (
            self._constructed is not None
            and _needs_constructor(self._model, value)
            and id(value) not in self._constructed
        ):
            raise self._refusal(value)
        if kind in _COLLECTIONS.values():
            return "collection", kind.__name__, [self._write(item) for item in value], getattr(value, "maxlen", None)
        if kind in _DICTS.values():
            factory = getattr(getattr(value, "default_factory", None), "__name__", None)
            return "dict", kind.__name__, [(self._write(k), self._write(v)) for k, v in value.items()], factory
        if isinstance(value, _CONSTANT):
            return ("constant",)
        if isinstance(value, FlatOptimizer):
            return "in place", {name: tensor.cpu().clone() for name, tensor in value.state_dict().items()}
        if kind.__new__ is object.__new__ and hasattr(value, "__dict__") and isinstance(fields := _fields(value), dict):
            return "object", kind.__module__, kind.__qualname__, {name: self._write(v) for name, v in fields.items()}
        raise self._refusal(value)

    def _refusal(self, value: Any) -> InputError:
        return InputError(
            f"{type(self._model).__name__}.{self._name} holds a {type(value).__qualname__}, which cannot be saved. "
            "Keep tensors, arrays or modules, and derive it from them in a functools.cached_property. "
            f"If no score depends on it, set unsaved = ({self._name!r},) in the class."
        )


def _fields(value: Any) -> Any:
    return value.__getstate__() or {}


class _Reader:
    """The inverse. It fills `current`, the object now at that place, where it can: others may refer to it."""

    def __init__(self, model: RewardModel, shared: Mapping[str, Any]) -> None:
        self._model, self._shared = model, shared
        self._made: dict[int, Any] = {}
        self._taken = {id(value) for value in shared.values()}

    def read(self, saved: Any, current: Any = None) -> Any:
        if not isinstance(saved, tuple):
            return saved
        form, number, *content = saved
        if form in ("shared", "again"):
            return (self._shared if form == "shared" else self._made)[content[0]]
        if form != "constant" and id(current) in self._taken:  # two places that shared an object no longer do
            current = None
        self._taken.add(id(current))
        self._made[number] = self._value(form, number, content, current)
        return self._made[number]

    def _value(self, form: str, number: int, content: list[Any], current: Any) -> Any:
        match form, content:
            case "tensor", [data, on_device, is_parameter, requires_grad]:
                data = data.to(self._model.runtime.device) if on_device else data
                if not is_parameter:
                    return data.requires_grad_(requires_grad)
                if not isinstance(current, nn.Parameter) or (current.shape, current.dtype) != (data.shape, data.dtype):
                    return nn.Parameter(data, requires_grad)
                current.data.copy_(data)
                return current.requires_grad_(requires_grad)
            case "array", [data, dtype, shape, is_scalar]:
                array = np.frombuffer(bytearray(data.numpy()), dtype).reshape(shape)
                return array[()] if is_scalar else array
            case "numpy generator", [state]:
                (numpy_generator := np.random.default_rng(0)).bit_generator.state = state
                return numpy_generator
            case "python generator", [state]:
                (python_generator := random.Random()).setstate(state)
                return python_generator
            case "torch generator", [state, device]:
                return torch.Generator(device).set_state(state)
            case "collection", [name, items, longest]:
                before = dict(enumerate(current)) if isinstance(current, list | tuple | deque) else {}
                items = [self.read(item, before.get(place)) for place, item in enumerate(items)]
                return deque(items, longest) if name == "deque" else _COLLECTIONS[name](items)
            case "dict", [name, pairs, factory]:
                found = self._made[number] = current if type(current) is _DICTS[name] else _DICTS[name]()
                if isinstance(found, defaultdict) and factory in _FACTORIES:
                    found.default_factory = _FACTORIES[factory]
                before = dict(found)
                found.clear()
                for key, item in pairs:
                    key = self.read(key)
                    found[key] = self.read(item, before.get(key))
                return found
            case "object", [module, name, fields]:
                return self._object(number, module, name, fields, current)
        if current is None:
            raise InputError(
                f"{type(self._model).__name__}.__init__ no longer makes all that it made when it was saved"
            )
        if form == "in place":
            current.load_state_dict(content[0])
        return current

    def _object(self, number: int, module: str, name: str, fields: Mapping[str, Any], current: Any) -> Any:
        exists = type(current).__qualname__ == name
        found = self._made[number] = current if exists else object.__new__(self._find_class(module, name))
        before = _fields(found) if exists else {}
        state = {key: self.read(item, before.get(key)) for key, item in fields.items()}
        if hasattr(found, "__setstate__"):
            found.__setstate__(state)
        else:
            vars(found).update(state)
        return found

    def _find_class(self, module: str, name: str) -> type:
        """By its name alone if need be, since a script's classes are in `__main__` only while it is the one run."""
        named = [kind for base in (*_TORCH, Demos) for kind in _family(base) if kind.__qualname__ == name]
        found = [kind for kind in named if kind.__module__ == module]
        for home in (module, type(self._model).__module__):
            with suppress(KeyError):
                found.append(vars(sys.modules[home])[name])
        found += named if len({kind.__module__ for kind in named}) == 1 else []
        if allowed := [kind for kind in found if isinstance(kind, type) and _may_make(self._model, kind)]:
            return allowed[0]
        raise InputError(f"it holds an object of the class {name}. Import {module} first")


def _family(base: type) -> Iterator[type]:
    """The class and its subclasses, the latest first: a notebook cell that is run again defines a class anew."""
    yield base
    children: list[type] = base.__subclasses__()
    for child in reversed(children):
        yield from _family(child)
