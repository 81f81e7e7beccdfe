"""Many simulators cannot be made twice in a process, so all the parts of a call share one."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from ding.envs.simulator import Simulator, is_vector_env


@dataclass
class _Held:
    simulators: list[tuple[object, Simulator]] = field(default_factory=list)  # each with what made it
    keepers: int = 0

    def close(self) -> None:
        while self.simulators:
            self.simulators.pop()[1].env.close()


_held = _Held()


def count_for(make: Callable[..., Any], count: int) -> dict[str, int]:
    """The argument `num_envs`, if the function has one that a `functools.partial` has not already set."""
    with suppress(TypeError, ValueError):  # it has no signature
        if "num_envs" in inspect.signature(make).parameters.keys() - getattr(make, "keywords", {}).keys():
            return {"num_envs": count}
    return {}


def held(maker: object) -> Simulator | None:
    return next((simulator for key, simulator in _held.simulators if key == maker), None)


def hold(maker: object, env: Any, name: str) -> Simulator:
    try:
        _held.simulators.append((maker, simulator := Simulator(env, name)))
    except BaseException:
        env.close()
        raise
    return simulator


def sole_simulator(maker: object, make: Callable[[], Any], name: str) -> Simulator | None:
    """The one that `maker` has made, or else a new one. None if `make` gives a single env.

    It is for use within `keeping_simulator`.
    """
    if found := held(maker):
        return found
    if is_vector_env(env := make()):
        return hold(maker, env, name)
    getattr(env, "close", bool)()
    return None


@contextmanager
def keeping_simulator() -> Iterator[None]:
    """Within this block, each function makes its vector env only once, for all calls. It is closed at the end."""
    _held.keepers += 1
    try:
        yield
    finally:
        _held.keepers -= 1
        if not _held.keepers:
            _held.close()
