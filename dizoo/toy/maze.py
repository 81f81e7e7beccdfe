"""A maze that is drawn anew for each episode, so that knowing which views are rare does not help to cross it."""

from typing import Any

import gymnasium as gym
import numpy as np

_HEADINGS = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]])  # clockwise from north
_SIGHT = 3  # in tiles. Cells lie two tiles apart, with a wall or a gap between them.


class Maze(gym.Env[np.ndarray, np.int64]):
    """A size by size maze without loops. The agent sees the walls near it, turned so that it faces up.

    The actions go ahead, right, back and left, and a wall stops them. The exit is the cell farthest from the start. It
    cannot be seen, and pays 1. The time limit is enough to visit every cell, by keeping one hand on the wall.
    """

    def __init__(self, size: int = 8) -> None:
        self.size = size
        self.observation_space = gym.spaces.Box(0, 1, ((2 * _SIGHT + 1) ** 2,), np.float32)
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._place = _SIGHT + 2 * self.np_random.integers(self.size, size=2)
        self._heading, self._steps = int(self.np_random.integers(4)), 0
        self._dig()
        return self._observe(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict]:
        heading = (self._heading + int(action)) % 4
        if not self._walls[tuple(self._place + _HEADINGS[heading])]:
            self._place, self._heading = self._place + 2 * _HEADINGS[heading], heading
        self._steps += 1
        is_out = tuple(self._place) == self._exit
        return self._observe(), float(is_out), is_out, self._steps >= 2 * self.size**2, {"is_success": is_out}

    def _dig(self) -> None:
        """Depth first, from the agent's cell."""
        self._walls = np.ones((2 * (self.size + _SIGHT) - 1,) * 2, np.float32)
        cells = range(_SIGHT, _SIGHT + 2 * self.size, 2)
        path, longest = [tuple(self._place.tolist())], 0
        undug = {(row, column) for row in cells for column in cells} - {path[0]}
        choices = iter(self.np_random.random(self.size**2).tolist())
        while path:
            row, column = path[-1]
            self._walls[row, column] = 0
            if len(path) > longest:
                self._exit, longest = path[-1], len(path)
            around = (row - 2, column), (row, column + 2), (row + 2, column), (row, column - 2)
            if ways := [cell for cell in around if cell in undug]:
                path.append(cell := ways[int(next(choices) * len(ways))])
                undug.remove(cell)
                self._walls[(row + cell[0]) // 2, (column + cell[1]) // 2] = 0
            else:
                path.pop()

    def _observe(self) -> np.ndarray:
        row, column = self._place
        view = self._walls[row - _SIGHT : row + _SIGHT + 1, column - _SIGHT : column + _SIGHT + 1]
        return np.rot90(view, self._heading).flatten()
