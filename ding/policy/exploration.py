"""Exploration noise for policies that act on Q-values."""

import numpy as np


def epsilon_noise(rng: np.random.Generator, count: int, actions: int, epsilon: float) -> np.ndarray:
    """[count, actions]. With probability epsilon a row has random values that swamp any Q-value, and else zeros."""
    draws = rng.random((count, 1 + actions))
    return 1e30 * draws[:, 1:] * (draws[:, :1] < epsilon)
