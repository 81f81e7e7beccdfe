"""The one simulator of a process. Many cannot be made twice, so all the parts of a call share it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from ding.envs.simulator import Simulator, is_vector_env


@dataclass
class _Held:
    key: object = None
    simulator: Simulator | None = None
    keepers: int = 0

    def close(self) -> None:
        simulator, self.key, self.simulator = self.simulator, None, None
        if simulator:
            simulator.env.close()


_held = _Held()


def count_for(make: Callable[..., Any], count: int) -> dict[str, int]:
    """The argument `num_envs`, if the function has one that a `functools.partial` has not already set."""
    with suppress(TypeError, ValueError):  # it has no signature
        if "num_envs" in inspect.signature(make).parameters.keys() - getattr(make, "keywords", {}).keys():
            return {"num_envs": count}
    return {}


def is_held(key: object) -> bool:
    return _held.simulator is not None and _held.key == key


def sole_simulator(key: object, make: Callable[[], Any], name: str) -> Simulator | None:
    """The one that was made for `key`, or else a new one in its place. None if `make` gives a single env."""
    if is_held(key):
        return _held.simulator
    if not _held.keepers:
        _held.close()
    if not is_vector_env(env := make()):
        getattr(env, "close", bool)()
        return None
    try:
        simulator = Simulator(env, name)
    except BaseException:
        env.close()
        raise
    _held.key, _held.simulator = key, simulator
    return simulator


@contextmanager
def keeping_simulator() -> Iterator[None]:
    """The simulator is closed as the last of these blocks ends."""
    _held.keepers += 1
    try:
        yield
    finally:
        _held.keepers -= 1
        if not _held.keepers:
            _held.close()
