"""Small teams, whose right answers can be worked out by hand. They need the `teams` extra."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class TwoStepGame(ParallelEnv):
    """The game of Rashid et al. (2018). The first agent picks one of two matrices, and then both play it.

    The first matrix pays 7 whatever they do. The second pays 8 only if both choose 1, which no sum of one value for
    each agent can represent. So under uniform exploration VDN takes the 7, and QMIX the 8.
    """

    metadata = {"name": "two_step_game"}  # noqa: RUF012
    possible_agents = ["agent_0", "agent_1"]  # noqa: RUF012
    state_space = Box(0, 1, (3,))

    MATRICES = np.array([[[7, 7], [7, 7]], [[0, 1], [1, 8]]])

    def observation_space(self, agent: str) -> Box:
        return self.state_space

    def action_space(self, agent: str) -> Discrete:
        return Discrete(2)

    def state(self) -> np.ndarray:
        return np.eye(3, dtype=np.float32)[self._stage]

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents, self._stage = self.possible_agents[:], 0
        return dict.fromkeys(self.agents, self.state()), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, int]) -> Any:
        first, second = (actions[agent] for agent in self.possible_agents)
        if has_ended := self._stage > 0:
            reward, self.agents = float(self.MATRICES[self._stage - 1, first, second]), []
        else:
            reward, self._stage = 0.0, 1 + first
        results: Sequence[Any] = self.state(), reward, has_ended, False, {}
        return tuple(dict.fromkeys(self.possible_agents, result) for result in results)
