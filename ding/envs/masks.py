"""Finds an env's mask of legal actions: in its observation, in its info, or from its `action_masks()`."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from ding.core.choices import MASK_KEY, MaskFormat, mask_paths
from ding.core.conformance import Misfit
from ding.core.spaces import part_at
from ding.utils.log import logger

Place = Literal["observation", "info", "method"]

_IGNORED = "It is ignored."
_TRUSTING = "If the mask is for the outer actions, set env.strict=False. env.use_action_mask=False ignores it"


class MaskReader:
    """An env's first reset shows where its mask is, if it has one."""

    def __init__(self, env: gym.Env, name: str, is_wanted: bool, warns: bool, strict: bool = False) -> None:
        self._env, self._name, self._format = env, name, MaskFormat(env.action_space)
        self._must_look = is_wanted and self._format.size > 0
        self._may_warn, self._strict = self._must_look and warns, strict
        self._paths = mask_paths(env.observation_space, env.action_space)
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
                self._doubt("gives an action_mask from step, but not from reset", _IGNORED)
            return {}
        if self._place == "observation":
            self._format.read([part_at(obs, path) for path in self._paths], has_ended)
            return {}
        if self._place == "method":
            self.latest = self._format.read(self._from_method(), has_ended)
        elif _in(info) or has_ended:
            self.latest = self._format.read(info[MASK_KEY] if _in(info) else np.ones(self._format.size), has_ended)
        else:
            raise Misfit(
                f"its info lacks the {MASK_KEY} that it had before. To ignore it, set env.use_action_mask=False"
            )
        return {MASK_KEY: self.latest}

    def _from_method(self) -> Any:
        found = self._env.get_wrapper_attr("action_masks")
        return found() if callable(found) else found

    def _find(self, info: Any) -> Place | None:
        env, inner = self._env, self._env.unwrapped
        has_method = env.has_wrapper_attr("action_masks") and self._from_method() is not None
        place: Place | None = (
            "observation" if self._paths else "info" if _in(info) else "method" if has_method else None
        )
        spaces = env.observation_space, getattr(inner, "observation_space", None)
        if place is None and any(isinstance(space, gym.spaces.Dict) and MASK_KEY in space.spaces for space in spaces):
            self._doubt(f"has an {MASK_KEY} in its observation that is hidden or does not fit its actions", _IGNORED)
        if place is None or not any(isinstance(layer, gym.ActionWrapper) for layer in self._outside_mask(place)):
            return place
        if not self._paths and MaskFormat(inner.action_space).size not in (0, self._format.size):
            self._doubt("has a mask for the actions inside a wrapper that changes them", _IGNORED)
            return None
        self._doubt("has a mask, and a wrapper that changes its actions", "The mask is taken to be for the outer ones.")
        return place

    def _outside_mask(self, place: Place) -> Iterator[gym.Env]:
        """The wrappers that may stand between the mask and the policy. Only a method shows which layer it is of."""
        layers = _layers(self._env)
        return takewhile(lambda layer: not hasattr(layer, "action_masks"), layers) if place == "method" else layers

    def _doubt(self, problem: str, outcome: str) -> None:
        if self._may_warn and self._strict:
            way_out = "env.use_action_mask=False ignores the mask" if outcome == _IGNORED else _TRUSTING
            raise Misfit(f"it {problem}, so the policy could take illegal actions. {way_out}")
        if self._may_warn:
            self._may_warn = False
            logger.warning("The env %s %s. %s", self._name, problem, outcome)


def _layers(env: gym.Env) -> Iterator[gym.Env]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _in(info: Any) -> bool:
    return isinstance(info, dict) and info.get(MASK_KEY) is not None
