"""Starts Ray on this machine, or joins a cluster. Needs the `ray` extra."""

import logging
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from ding.core.errors import InputError, describe
from ding.utils.extras import import_extra

_ANSWER_SECONDS = 5
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on any system: else it looks up an outside address of its own


@contextmanager
def ray_session(address: str | None) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the application has made is used, and left open."""
    if "ray" in sys.modules and sys.modules["ray"] and sys.modules["ray"].is_initialized():
        yield sys.modules["ray"]
        return
    if address not in (None, "auto"):
        _require_reachable(str(address))
    variables = {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}
    with ExitStack() as stack:
        with _environment({} if address else _LOOPBACK), ExitStack() as starting:
            ray = import_extra("ray", "ray", "Ray")
            if address is None:
                # Ray reads the variable as it is imported, which the application may have done already.
                stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
                # Even with usage statistics off, Ray asks the clouds' metadata services where it runs, unless its home
                # holds this file. Its workers get the real home back.
                variables["HOME"], home = str(Path.home()), stack.enter_context(tempfile.TemporaryDirectory())
                Path(home, "ray_bootstrap_config.yaml").write_text("{}")
                if not os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
                    variables["RAY_AUTH_TOKEN_PATH"] = str(Path(home, ".ray", "auth_token"))  # where Ray will make one
                starting.enter_context(_environment({"HOME": home}))
            stack.callback(ray.shutdown)
            if threading.current_thread() is threading.main_thread():  # Ray's handler would exit without saving
                starting.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            try:
                ray.init(
                    address or "local",
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    runtime_env={"env_vars": variables} if address is None else None,
                )
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise InputError(
                    f"Ray cannot be {f'joined at {address}' if address else 'started'}: {error}"
                ) from error
        yield ray


def _require_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("it is not HOST:PORT, or auto")
        socket.create_connection((parts.hostname, parts.port), _ANSWER_SECONDS).close()
    except (OSError, ValueError) as error:
        raise InputError(f"The Ray cluster at {address} cannot be reached ({describe(error)}).") from error


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
