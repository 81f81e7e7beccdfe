"""Plumbing: files, the log, seeds and timers. It also exports the errors and registries, at DI-engine's path."""

from ding.core.errors import InputError, RunError
from ding.core.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY

__all__ = ["ENV_REGISTRY", "POLICY_REGISTRY", "REWARD_MODEL_REGISTRY", "InputError", "RunError"]
