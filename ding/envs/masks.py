"""Finds an env's mask of legal actions: in its observation, in its info, or from its `action_masks()`."""

from typing import Any, Literal

import gymnasium as gym
import numpy as np

from ding.core.choices import MASK_KEY, MaskFormat, observes_mask
from ding.core.conformance import Misfit
from ding.utils.log import logger

Place = Literal["observation", "info", "method"]


class MaskReader:
    """An env's first reset shows where its mask is, if it has one."""

    def __init__(self, env: gym.Env, name: str, is_wanted: bool, warns: bool) -> None:
        self._env, self._name, self._format = env, name, MaskFormat(env.action_space)
        self._must_look = is_wanted and self._format.size > 0
        self._may_warn = self._must_look and warns
        self._place: Place | None = None
        self.latest: np.ndarray | None = None  # unless it is in the observation, where a policy finds it itself

    def after_reset(self, obs: Any, info: Any) -> dict[str, np.ndarray]:
        if self._must_look:
            self._must_look, self._place = False, self._find(info)
        return self.after_step(obs, info, has_ended=False)

    def after_step(self, obs: Any, info: Any, has_ended: bool) -> dict[str, np.ndarray]:
        """What to pass on as the info."""
        if self._place is None:
            if self._may_warn and _in(info):
                self._may_warn = False
                logger.warning(
                    "The env %s gives an action_mask from step, but not from reset. It is ignored.", self._name
                )
            return {}
        if self._place == "observation":
            self._format.read(obs[MASK_KEY], has_ended)
            return {}
        if self._place == "method":
            self.latest = self._format.read(self._env.get_wrapper_attr("action_masks")(), has_ended)
        elif _in(info) or has_ended:
            self.latest = self._format.read(info[MASK_KEY] if _in(info) else np.ones(self._format.size), has_ended)
        else:
            raise Misfit(f"its info lacks the {MASK_KEY} that it had before")
        return {MASK_KEY: self.latest}

    def _find(self, info: Any) -> Place | None:
        if observes_mask(self._env.observation_space, self._env.action_space):
            return "observation"
        if _in(info):
            return "info"
        return "method" if self._env.has_wrapper_attr("action_masks") else None


def _in(info: Any) -> bool:
    return isinstance(info, dict) and info.get(MASK_KEY) is not None
