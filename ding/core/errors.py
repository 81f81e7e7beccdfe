"""The two ways that a job fails."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager

from ding.core.secrets import without_secrets


class InputError(ValueError):
    """A config, file or argument is wrong. Raised before anything is written, with one problem a line."""


class DamagedFile(InputError):
    """A file was cut short or altered."""


class RunError(RuntimeError):
    """A run that had started cannot go on."""


class Problems:
    """Gathers input errors, so that the user can fix them all in one go."""

    def __init__(self, source: str = "") -> None:
        self.source = source
        self._lines: list[str] = []

    def add(self, *problems: str) -> None:
        self._lines.extend(line for problem in problems for line in problem.splitlines() if line not in self._lines)

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Note an `InputError` from the block, and go on after it."""
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def raise_any(self) -> None:
        if self._lines:
            prefix = f"{self.source}: " if self.source else ""
            raise InputError("\n".join(prefix + line for line in self._lines))


def require_count(subject: str, count: object, least: int = 1) -> None:
    if not isinstance(count, numbers.Integral) or int(count) < least:
        raise InputError(f"{subject} must be a whole number from {least} up, not {count!r}.")


def describe(error: BaseException) -> str:
    """An exception from other people's code, on one line."""
    return without_secrets(" ".join(f"{type(error).__name__}: {error}".split()))
