"""What can be asked for by name on the command line: stock configs, and registered types."""

import importlib.resources
from pathlib import Path

from ding.core.errors import InputError
from ding.core.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY

_REGISTRIES = {"env": ENV_REGISTRY, "policy": POLICY_REGISTRY, "reward_model": REWARD_MODEL_REGISTRY}


def stock_config(name: str) -> Path:
    zoo = Path(str(importlib.resources.files("dizoo")))
    stock = {path.stem.removesuffix("_config"): path for path in zoo.rglob("config/*_config.py")}
    if name not in stock:
        raise InputError(f"There is no stock config {name}. As ENV_POLICY, there are: {', '.join(sorted(stock))}.")
    return stock[name]


def list_types(kind: str) -> str:
    """Of one kind, or else of all, a line each."""
    kind = kind.lower().removesuffix("_registry")
    if kind and kind not in _REGISTRIES:
        raise InputError(f"-q is {kind!r}. Choose from: {', '.join(_REGISTRIES)}.")
    return "\n".join(f"{name}: {', '.join(sorted(_REGISTRIES[name]))}" for name in ([kind] if kind else _REGISTRIES))
