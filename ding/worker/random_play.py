"""An actor that takes uniformly random actions, and only legal ones."""

import copy

import numpy as np
import torch
from gymnasium.vector.utils import batch_space

from ding.core.observations import Packer, is_nested
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.model.actions import action_head
from ding.model.spaces import mask_in


class RandomActor:
    def __init__(self, spec: EnvSpec, envs: int, seed: int) -> None:
        self._spec, self._head, self._rng = spec, action_head(spec.action_space), np.random.default_rng(seed)
        self._actions = batch_space(copy.deepcopy(spec.action_space), envs)
        self._actions.seed(seed)

    def __call__(self, obs: np.ndarray, obs_mask: np.ndarray | None = None) -> Columns:
        action, space = self._actions.sample(), self._spec.action_space
        action = Packer(space).pack(action) if is_nested(space) else action
        return {"action": self.made_legal(action, obs, obs_mask)}

    def made_legal(self, action: np.ndarray, obs: np.ndarray, obs_mask: np.ndarray | None = None) -> np.ndarray:
        """Each illegal choice gives way to a random legal one."""
        if self._spec.mask_paths:
            obs_mask = mask_in(torch.tensor(obs), self._spec).numpy()
        if obs_mask is None:
            return action
        head = self._head
        parts = getattr(head, "parts", [head])
        is_option = np.repeat([part.options > 0 for part in parts], [part.size for part in parts])
        tie_breaks = torch.tensor(0.5 * self._rng.random((len(obs), head.size)) * is_option, dtype=torch.float32)
        output = head.mask(head.encode(torch.tensor(action)) + tie_breaks, torch.tensor(obs_mask))
        return head.in_env_dtype(head.to_env(head.greedy(output)).numpy())
