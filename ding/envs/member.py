"""One env of a vector env: what it returns is checked, and its errors say which env it is."""

import copy
import os
import random
import re
import signal
import traceback
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ding.core.conformance import (
    OLD_GYM,
    PLAIN_NUMBERS,
    Misfit,
    as_flag,
    as_reward,
    conformer,
    first_observation,
    success_in,
)
from ding.core.errors import InputError, RunError
from ding.core.observations import Packer, is_nested
from ding.core.secrets import without_secrets
from ding.core.teams import REWARD_OFFSETS
from ding.envs.config import EnvConfig, Role
from ding.envs.masks import MaskReader
from ding.envs.normalizers import UnscaledReward, observation_normalizer, refuse_normalizer, unscaled_reward
from ding.envs.registered import Registrations
from ding.utils.processes import exit_with_parent

_OLD_GYM_SYMPTOMS = {
    "reset": re.compile(r"unpack \(expected 2|cannot unpack non-iterable|keyword argument '(seed|options)'"),
    "step": re.compile(r"unpack \(expected 5, got 4"),
}
"""What Python says when a wrapper, or we, meet an env that was written for the older Gym."""


class EnvFailure(RunError):
    """One env raised, exited, hung, or returned what does not fit its spaces."""

    index = 0


def env_failure(name: str, index: int, cause: str) -> EnvFailure:
    failure = EnvFailure(f"The env {name} (index {index}) {cause}")
    failure.index = index
    return failure


class Member(gym.Wrapper):
    """Its errors survive the trip from a worker process."""

    def __init__(self, config: EnvConfig, role: Role, index: int, owner_pid: int, registry: Registrations) -> None:
        self._name, self._index, self._in_worker = config.name, index, os.getpid() != owner_pid
        if self._in_worker:
            exit_with_parent()
            for number in (signal.SIGINT, signal.SIGTERM):  # a signal to the whole job is the run's to answer
                signal.signal(number, lambda *_: None)  # SIG_IGN would pass on to any program that the env starts
            registry.install()
        super().__init__(config.make(role, index))
        self._conform = conformer(self.observation_space)
        self._masks = MaskReader(self.env, config.name, config.use_action_mask, index == 0, config.strict)
        self._unpack = Packer(self.action_space).unpack_action if is_nested(self.action_space) else None
        self._metric, self._role, self._strict = config.info_metric, role, config.strict
        # Some envs build their wrappers in the first reset, after `probe` has looked.
        self._is_new, self._may_add_normalizer = True, index == 0 and observation_normalizer(self.env) is None
        self._unscaled: UnscaledReward | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if self._in_worker and seed is not None:  # forked workers all inherit one generator state
            random.seed(seed)
            np.random.seed(seed % 2**32)
        try:
            obs = self._conform(first_observation(result := self.env.reset(seed=seed)))
            mask = self._masks.after_reset(obs, result[1])
        except Exception as error:
            raise self._failure(error, "reset") from error
        if self._is_new and self._may_add_normalizer:
            try:
                refuse_normalizer(self.env, self._name, self._strict)
            except InputError as error:
                raise env_failure(self._name, self._index, f"cannot be used. {error}") from None
        if self._role != "train" and (self._is_new or self._unscaled):
            self._unscaled = unscaled_reward(self.env)
        self._is_new = False
        return obs, mask

    def step(self, action: Any) -> Any:
        try:
            obs, reward, terminated, truncated, info = self.env.step(self._unpack(action) if self._unpack else action)
            if self._unscaled:
                reward = self._unscaled.take()
            if type(reward) not in PLAIN_NUMBERS:
                reward = as_reward(reward)
            if terminated is not False:
                terminated = as_flag(terminated, "terminated")
            if truncated is not False:
                truncated = as_flag(truncated, "truncated")
            obs, has_ended = self._conform(obs), terminated or truncated
            kept = self._masks.after_step(obs, info, has_ended)
            if info and REWARD_OFFSETS in info:
                kept[REWARD_OFFSETS] = info[REWARD_OFFSETS]
            return obs, reward, terminated, truncated, kept | self._report(info) if info and has_ended else kept
        except Exception as error:
            raise self._failure(error, "step") from error

    def _report(self, info: dict[str, Any]) -> dict[str, Any]:
        """All that is passed on from the info, since merging all of it is slow."""
        found = dict(info.get("episode_info", {}))
        if (success := success_in(info)) is not None:
            found["is_success"] = success
        if self._metric in info:
            found[self._metric] = info[self._metric]
        return {"report": (found,)} if found else {}

    def repeat(self, actions: Sequence[Sequence[Any]]) -> tuple[Any, float] | None:
        """Take this env's list of actions. Returns the last observation and the return, unless the episode ended."""
        obs, total = None, 0.0
        for action in actions[self._index]:
            obs, reward, terminated, truncated, _ = self.step(copy.copy(action))
            total += np.float32(reward).item()
            if terminated or truncated:
                return None
        return obs, total

    def latest_mask(self) -> np.ndarray | None:
        return self._masks.latest

    def _failure(self, error: Exception, method: str) -> EnvFailure:
        if isinstance(error, Misfit):
            return env_failure(self._name, self._index, f"returned a bad value from {method}: {error}.")
        hint = f"\n{OLD_GYM}." if _OLD_GYM_SYMPTOMS[method].search(str(error)) else ""
        trace = without_secrets(traceback.format_exc().rstrip())
        return env_failure(self._name, self._index, f"raised an error:\n{trace}{hint}")
