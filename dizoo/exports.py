"""Gives a package of stock configs their dicts, `<name>_config` and `<name>_create_config`, as DI-engine's have."""

import importlib
import pkgutil
from typing import Any

from easydict import EasyDict


def config_dicts(package: str) -> dict[str, EasyDict]:
    found: dict[str, EasyDict] = {}
    for listed in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if listed.name.endswith("_config"):
            module = importlib.import_module(f"{package}.{listed.name}")
            found |= {name: value for name, value in vars(module).items() if isinstance(value, EasyDict)}
            found[listed.name] = _in_place_of(module)
    return {name: value for name, value in found.items() if name not in ("main_config", "create_config")}


def _in_place_of(module: Any) -> EasyDict:
    """The main config hides its module's name, so it answers for the module's attributes too."""

    class MainConfig(EasyDict):
        def __getattr__(self, name: str) -> Any:
            return getattr(module, name)

        def __reduce__(self) -> tuple[Any, ...]:
            return EasyDict, (dict(self),)

    config = MainConfig()
    config.update(module.main_config)
    return config
