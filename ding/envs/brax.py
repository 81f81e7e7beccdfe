"""MuJoCo Playground's and Brax's envs, which are pure functions of a JAX state, as a Gymnasium vector env."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class BraxEnvs(VectorEnv):
    """`env` has been wrapped for training: it takes a batch, has a time limit, and resets in the step that ends."""

    def __init__(self, env: Any, num_envs: int) -> None:
        import jax

        self._random, self._reset, self._step = jax.random, jax.jit(env.reset), jax.jit(env.step)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.SAME_STEP}
        obs = self.reset(seed=0)[0]
        boxes = jax.tree.map(lambda part: Box(-np.inf, np.inf, part.shape[1:]), obs)
        self.single_observation_space = Dict(boxes) if isinstance(boxes, dict) else boxes
        self.single_action_space = Box(-1, 1, (env.action_size,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        key = self._random.PRNGKey(self.np_random.integers(2**31))
        self._state = self._reset(self._random.split(key, self.num_envs))
        return self._state.obs, {}

    def step(self, actions: Any) -> Any:
        self._state = state = self._step(self._state, actions)
        truncated = state.info["truncation"] > 0
        return state.obs, state.reward, (state.done > 0) & ~truncated, truncated, {}
