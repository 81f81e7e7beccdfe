"""Group-relative policy optimisation of causal language models. Running it needs the `llm` extra."""

from ding.llm import advantages, function_registry, functions, judges, loss, policy, verifiers  # noqa: F401  (they register themselves)
from ding.llm.config import DrGRPOConfig, GRPOConfig

__all__ = ["DrGRPOConfig", "GRPOConfig", "function_registry"]
