"""The functions that a variant of GRPO is a choice of, by name."""

from collections.abc import Callable
from typing import Any, TypeVar

from ding.core.errors import InputError

__all__ = [
    "default_registry",
    "get_advantage_estimator",
    "get_policy_loss_fn",
    "register_advantage_estimator",
    "register_policy_loss_fn",
]

F = TypeVar("F", bound=Callable[..., Any])


class FunctionRegistry:
    def __init__(self, *categories: str) -> None:
        self._functions: dict[str, dict[str, Callable[..., Any]]] = {category: {} for category in categories}

    def register(self, category: str, name: str) -> Callable[[F], F]:
        """A decorator. A file that is run twice may register its own function again."""
        functions = self._category(category)

        def add(function: F) -> F:
            old, new = (getattr(each, "__qualname__", each) for each in (functions.get(name, function), function))
            if old != new:
                raise InputError(f"The {category} {name!r} is already registered, as {old}.")
            functions[name] = function
            return function

        return add

    def get(self, category: str, name: str) -> Callable[..., Any]:
        if name not in (functions := self._category(category)):
            raise InputError(f"{category} is {name!r}, which is not registered. Choose from: {', '.join(functions)}.")
        return functions[name]

    def _category(self, category: str) -> dict[str, Callable[..., Any]]:
        if category not in self._functions:
            raise InputError(f"There is no category {category!r}. Choose from: {', '.join(self._functions)}.")
        return self._functions[category]


default_registry = FunctionRegistry("advantage_estimator", "policy_loss_fn")


def register_advantage_estimator(name: str) -> Callable[[F], F]:
    """For a function `(rewards, num_generations) -> advantages`. An unscored reward is NaN."""
    return default_registry.register("advantage_estimator", name)


def register_policy_loss_fn(name: str) -> Callable[[F], F]:
    """For a function `(model, example, config, pad_id, eos_id) -> (loss, aux)`, with "kl" in `aux`."""
    return default_registry.register("policy_loss_fn", name)


def get_advantage_estimator(name: str) -> Callable[..., Any]:
    """The advantage estimator that is registered under this name."""
    return default_registry.get("advantage_estimator", name)


def get_policy_loss_fn(name: str) -> Callable[..., Any]:
    """The loss that is registered under this name."""
    return default_registry.get("policy_loss_fn", name)
