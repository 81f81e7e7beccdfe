"""A cue at the start of a corridor, and a choice at its end. It pays no reward, and says whether the turn was right."""

from typing import Any

import gymnasium as gym
import numpy as np

AHEAD, LEFT, RIGHT = range(3)


class Cue(gym.Env):
    """It observes the cue, which shows only at the first step, its place, and two values of noise. Chance is a half.

    With `hidden`, the cue never shows, though the demonstrator knows it.
    """

    def __init__(self, length: int = 30, hidden: bool = False) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (4,))
        self.action_space = gym.spaces.Discrete(3)
        self.length, self._hidden = length, hidden

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.place, self.side = 0, int(self.np_random.choice([LEFT, RIGHT]))
        return self._observed(0 if self._hidden else 2 * self.side - 3), {}

    def step(self, action: Any) -> Any:
        has_turned = bool(self.place == self.length and action != AHEAD)
        self.place = min(self.place + int(action == AHEAD), self.length)
        return self._observed(0), 0.0, has_turned, False, {"is_success": has_turned and bool(action == self.side)}

    def _observed(self, cue: int) -> np.ndarray:
        return np.array([cue, self.place / self.length, *self.np_random.uniform(-1, 1, 2)], np.float32)


def demonstrator(_: Any, env: Any) -> int:
    """A script that remembers the cue."""
    return AHEAD if env.unwrapped.place < env.unwrapped.length else env.unwrapped.side
