"""Wrappers that normalise by running statistics, which no checkpoint holds, and which differ from env to env."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from ding.core.errors import InputError
from ding.utils.log import logger

# Gym's, DI-engine's and Stable-Baselines3's
_OF_OBSERVATIONS = {"NormalizeObservation", "ObsNormWrapper", "VecNormalize"}


def _held_envs(env: Any) -> Iterator[Any]:
    """The env, what it wraps, and any env that one of these holds as an attribute, from the outside in."""
    waiting, seen = [env], {id(env)}
    while waiting:
        yield (env := waiting.pop())
        for held in getattr(env, "__dict__", {}).values():
            if id(held) not in seen and hasattr(type(held), "step") and hasattr(type(held), "reset"):
                seen.add(id(held))
                waiting.append(held)


def _named(env: Any, names: set[str]) -> list[Any]:
    return [held for held in _held_envs(env) if names & {kind.__name__ for kind in type(held).__mro__}]


def observation_normalizer(env: Any) -> str | None:
    """Its class's name. One whose statistics are frozen is the same in every env, and does not count."""
    running = [found for found in _named(env, _OF_OBSERVATIONS) if getattr(found, "update_running_mean", True)]
    return type(running[0]).__name__ if running else None


def refuse_normalizer(env: Any, name: str, strict: bool) -> None:
    if found := observation_normalizer(env):
        problem = (
            f"The env {name} is wrapped in {found}, whose statistics are not saved and differ between training and "
            "evaluation, so a checkpoint would score below its run. Remove the wrapper, and set policy.obs_norm=True."
        )
        if strict:
            raise InputError(problem)
        logger.warning("%s", problem)


class UnscaledReward(gym.Wrapper):
    """Stands just inside a `NormalizeReward`, and sums what the env itself pays."""

    def __init__(self, env: gym.Env) -> None:
        self.env, self._paid = env, 0.0  # the inner env may be the older Gym's, which `super` would refuse

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self._paid += np.asarray(outcome[1], float).item()
        return outcome

    def reset(self, *args: Any, **options: Any) -> Any:
        outcome, self._paid = self.env.reset(*args, **options), 0.0
        return outcome

    def take(self) -> float:
        """The reward since the last call."""
        paid, self._paid = self._paid, 0.0
        return paid


def reward_normalizer(env: Any) -> Any:
    """The innermost, or None."""
    return next(reversed(_named(env, {"NormalizeReward"})), None)


def unscaled_reward(env: Any) -> UnscaledReward | None:
    """Puts one into the env, if its reward is normalised."""
    if (normalizer := reward_normalizer(env)) is None:
        return None
    if not isinstance(normalizer.env, UnscaledReward):
        normalizer.env = UnscaledReward(normalizer.env)
    return normalizer.env
