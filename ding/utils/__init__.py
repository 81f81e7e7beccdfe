"""What every layer shares: errors, registries, the log, and the types that parts exchange."""

from ding.utils.errors import InputError, RunError
from ding.utils.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY

__all__ = ["ENV_REGISTRY", "POLICY_REGISTRY", "REWARD_MODEL_REGISTRY", "InputError", "RunError"]
