"""Scripted players of Gymnasium's Pendulum."""

import numpy as np


def swinging_action(obs: np.ndarray) -> np.ndarray:
    """Gives the pendulum about the energy that it needs to reach the top, but never tries to hold it there."""
    cos, _, speed = obs
    lack = 15 * (1 - cos) - speed**2 / 2 + 1
    return np.clip([lack * (speed + 0.01)], -2, 2).astype(np.float32)


def slow_action(obs: np.ndarray) -> np.ndarray:
    """Holds the pendulum up, but gets it there with a quarter of the torque that it could use."""
    cos, sin, speed = obs
    if cos < 0.85:
        return swinging_action(obs) / 4
    return np.clip([-10 * np.arctan2(sin, cos) - 2 * speed], -2, 2).astype(np.float32)
