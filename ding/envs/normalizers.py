"""Finds a wrapper that normalises observations by running statistics, which no checkpoint would hold."""

from typing import Any

from ding.utils.log import logger

_NORMALIZERS = {"NormalizeObservation", "ObsNormWrapper", "VecNormalize"}  # Gym's, DI-engine's, Stable-Baselines3's


def find_normalizer(env: Any) -> str | None:
    """Its class's name. The search follows wrappers, and any env that another holds as an attribute."""
    waiting, seen = [env], {id(env)}
    while waiting:
        env = waiting.pop()
        if _NORMALIZERS & {kind.__name__ for kind in type(env).__mro__} and getattr(env, "update_running_mean", True):
            return type(env).__name__
        for held in getattr(env, "__dict__", {}).values():
            if id(held) not in seen and hasattr(type(held), "step") and hasattr(type(held), "reset"):
                seen.add(id(held))
                waiting.append(held)
    return None


def warn_of_normalizer(env: Any, name: str) -> None:
    if found := find_normalizer(env):
        logger.warning(
            "The env %s is wrapped in %s, whose statistics are not saved and differ between training and evaluation, "
            "so a checkpoint may score far below its run. Remove the wrapper, and set policy.obs_norm=True.",
            *(name, found),
        )
