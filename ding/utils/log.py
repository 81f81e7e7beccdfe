"""The `ding` logger. It prints plain lines unless the application has set up logging itself."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from logging import Formatter, Handler, LogRecord
from pathlib import Path

from ditk import logging


class _PlainLines(Handler):
    muted = False

    def emit(self, record: LogRecord) -> None:
        if not (self.muted or logging.getLogger().handlers):
            prefix = "warning: " if record.levelno == logging.WARNING else ""
            print(prefix + self.format(record), file=sys.stderr)  # looked up now: a progress bar swaps stderr


def _no_markup(record: LogRecord) -> bool:
    record.markup = False  # ditk's terminal handler would read the brackets in a path or a shape as styles
    return True


logger = logging.getLogger("ding", level=logging.INFO)
logger.addHandler(_PlainLines())
logger.addFilter(_no_markup)


@contextmanager
def quietly() -> Iterator[None]:
    """Print nothing while the block runs. A run's own log file is still written."""
    before, _PlainLines.muted = _PlainLines.muted, True
    try:
        yield
    finally:
        _PlainLines.muted = before


def has_terminal() -> bool:
    return sys.stderr.isatty() and not _PlainLines.muted


@contextmanager
def log_to_file(path: Path) -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Opens `path`, and yields a context in which the log lines of the thread that enters it are copied there."""
    handler = logging.LoggingFileHandler(str(path), encoding="utf-8")
    handler.setFormatter(Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.handleError = lambda record: None  # a full disk is for the next checkpoint to report

    @contextmanager
    def copying() -> Iterator[None]:
        thread = threading.get_ident()
        handler.filters = [lambda record: record.thread == thread]
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)

    try:
        yield copying
    finally:
        with suppress(OSError):
            handler.close()
