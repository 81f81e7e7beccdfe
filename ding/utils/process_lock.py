"""Lets several jobs share a process, in one thread or in many, each as if it were alone.

A process has only one set of global random generators and torch settings. A job uses them only during its turn.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch

from ding.utils.seeding import global_states, set_global_states


class _Thread(threading.local):
    def __init__(self) -> None:
        self.turns: list[ProcessLock] = []  # more than one where a callback starts a job of its own


_thread = _Thread()
_in_use, _next_in_line = threading.Lock(), threading.Lock()


class ProcessLock:
    """One job's hold on the process. While it is held, the global generators and torch settings are that job's.

    The first hold seeds the generators for the caller too. Later ones leave them as they were.
    """

    def __init__(self) -> None:
        self._settings: list[Callable[[], AbstractContextManager[Any]]] = [torch.enable_grad, float32_by_default]
        self._generators: dict[str, Any] | None = None  # their state at the end of the latest turn
        self._held = ExitStack()

    @property
    def is_held(self) -> bool:
        """Whether this thread holds it."""
        return self in _thread.turns

    @contextmanager
    def held(self) -> Iterator[None]:
        self._take()
        try:
            yield
        finally:
            if self.is_held:
                self._held.close()

    def add_setting(self, setting: Callable[[], AbstractContextManager[Any]]) -> None:
        """Enter this context for the rest of this turn, and for every later one."""
        self._settings.append(setting)
        self._held.enter_context(setting())

    def give_way(self) -> None:
        """Let a thread that is waiting have its turn first."""
        if _next_in_line.locked():
            self._held.close()
            self._take()

    def _take(self) -> None:
        with ExitStack() as stack:
            if not (is_nested := bool(_thread.turns)):
                with _next_in_line:  # without it, a thread that gives way could be first again
                    stack.enter_context(_in_use)
            _thread.turns.append(self)
            stack.callback(_thread.turns.pop)
            if is_nested or self._generators is not None:
                stack.callback(set_global_states, global_states())
            if self._generators is not None:
                set_global_states(self._generators)
            stack.callback(self._note_generators)
            for setting in self._settings:
                stack.enter_context(setting())
            self._held = stack.pop_all()

    def _note_generators(self) -> None:
        self._generators = global_states()


@contextmanager
def float32_by_default() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
