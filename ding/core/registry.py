"""Maps the `type` strings of a create config to classes."""

from collections.abc import Callable
from typing import Any, TypeVar

from ding.core.errors import InputError

T = TypeVar("T", bound=type)


class Registry(dict[str, Any]):
    """Classes by name."""

    def register(self, name: str, force_overwrite: bool = False) -> Callable[[T], T]:
        """A class decorator. A file that is run twice may register its own class again."""

        def add(cls: T) -> T:
            if name in self and self[name].__qualname__ != cls.__qualname__ and not force_overwrite:
                raise InputError(f"{name!r} is already registered, as {self[name].__qualname__}.")
            self[name] = cls
            return cls

        return add

    def find(self, name: object, key: str) -> Any:
        """The class that the config key `key` asks for."""
        if isinstance(name, str) and name in self:
            return self[name]
        found = "is missing" if name is None else f"is {name!r}, which is not registered"
        raise InputError(f"{key} {found}. Choose from: {', '.join(sorted(self))}.")


ENV_REGISTRY = Registry()
POLICY_REGISTRY = Registry()
REWARD_MODEL_REGISTRY = Registry()
