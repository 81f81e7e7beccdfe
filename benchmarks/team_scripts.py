"""Scripts that play two of mpe2's tasks, from the agents' observations."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment

Observations = Mapping[str, np.ndarray]

_PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
_COASTING, _PUSH = 0.3, 0.15  # roughly how far an agent slides for each unit of speed, and for one push


def steer(goal: np.ndarray, velocity: np.ndarray) -> int:
    """The push after which the agent would come to rest nearest to its goal."""
    return int(np.linalg.norm(goal - _COASTING * velocity - _PUSH * _PUSHES, axis=1).argmin())


def spread(observations: Observations) -> dict[str, int]:
    """Assigns agents to landmarks by least total distance, and steers there."""
    count = len(observations)
    goals = np.array([obs[4 : 4 + 2 * count].reshape(count, 2) for obs in observations.values()])
    _, chosen = linear_sum_assignment(np.linalg.norm(goals, axis=-1))
    return {agent: steer(goals[i, chosen[i]], obs[:2]) for i, (agent, obs) in enumerate(observations.items())}


def speaker_listener(observations: Observations) -> dict[str, int]:
    """The speaker names the goal, and the listener goes to the landmark that it last heard of."""
    heard, obs = observations["listener_0"][8:], observations["listener_0"]
    move = steer(obs[2:8].reshape(3, 2)[heard.argmax()], obs[:2]) if heard.any() else 0
    return {"speaker_0": int(observations["speaker_0"].argmax()), "listener_0": move}
