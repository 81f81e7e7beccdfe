"""Holds SIGINT and SIGTERM back until the run is at a place where it can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

INTERRUPTED = 130
"""The exit status, after either signal."""


class Signals:
    """A second signal is not held back. One that the application ignores or handles itself is left to it."""

    ECHO_SECONDS = 1.0  # launchers such as `timeout` and `torchrun` pass on a signal that the whole job has had

    def __init__(self) -> None:
        self.received: int | None = None
        self._prompt, self._first_at = False, 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        while self._previous and threading.current_thread() is threading.main_thread():
            signal.signal(*self._previous.popitem())
        try:
            if error_type is None:
                self.raise_any()
        finally:
            self.received = None

    def raise_any(self) -> None:
        if self.received is not None:
            raise KeyboardInterrupt if self.received == signal.SIGINT else SystemExit(INTERRUPTED)

    @contextmanager
    def promptly(self) -> Iterator[None]:
        """For a block that may be given up at any moment."""
        self._prompt = True
        try:
            self.raise_any()
            yield
        finally:
            self._prompt = False

    def _note(self, number: int, _: object) -> None:
        if self.received is None:
            self.received, self._first_at = number, time.monotonic()
        if self._prompt or time.monotonic() - self._first_at > self.ECHO_SECONDS:
            self._prompt = False
            self.raise_any()
