"""Imports the libraries that are optional extras."""

import importlib
from typing import Any

from ding.core.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{purpose} needs the '{extra}' extra: pip install 'ding-rl[{extra}]'.") from None
