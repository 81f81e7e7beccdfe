"""What is known of an env before it is stepped."""

from dataclasses import dataclass

from gymnasium import Space
from gymnasium.spaces import Box, Discrete

ActionSpace = Box | Discrete


@dataclass(frozen=True)
class EnvSpec:
    """An env's name, spaces and time limit."""

    name: str
    observation_space: Space
    action_space: ActionSpace
    horizon: int | None = None  # the time limit, where the env declares one
    hidden: tuple[int, ...] = ()  # the indices of an observation that are zeroed
