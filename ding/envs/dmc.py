"""DeepMind Control tasks as Gymnasium envs, in the form that papers use. Importing this registers their ids.

`dmc/walker_walk-v0` observes one vector, in dm_control's own order of parts, and acts in [-1, 1].
"""

import logging
import math
import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from ding.envs.rendering import choose_mujoco_backend

with warnings.catch_warnings(action="ignore"):  # it looks for a screen, which only rendering needs
    from dm_control import suite

EPISODE_STEPS = 1000

if not logging.root.handlers:  # else dm_control's first message adds one, which would print each of our lines again
    logging.root.addHandler(logging.NullHandler())


class DeepMindControl(gym.Env):
    def __init__(self, domain: str, task: str, render_mode: str | None = None) -> None:
        self._env, self.render_mode = suite.load(domain, task, {"time_limit": math.inf}), render_mode
        actions = self._env.action_spec()
        self._center, self._radius = (actions.maximum + actions.minimum) / 2, (actions.maximum - actions.minimum) / 2
        size = sum(math.prod(part.shape) for part in self._env.observation_spec().values())
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, actions.shape, np.float32)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / self._env.control_timestep())}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return _flat(self._env.reset().observation), {}

    def step(self, action: np.ndarray) -> Any:
        outcome = self._env.step(self._center + self._radius * action)
        return _flat(outcome.observation), float(outcome.reward), outcome.last(), False, {}

    def render(self) -> Any:
        choose_mujoco_backend()
        return self._env.physics.render(camera_id=0)

    def close(self) -> None:
        self._env.close()


def _flat(parts: dict[str, Any]) -> np.ndarray:
    return np.concatenate(list(parts.values()), axis=None, dtype=np.float32)


for _domain, _task in suite.ALL_TASKS:
    gym.register(
        f"dmc/{_domain}_{_task}-v0",
        f"{__name__}:DeepMindControl",
        max_episode_steps=EPISODE_STEPS,
        kwargs={"domain": _domain, "task": _task},
    )
