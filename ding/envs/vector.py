"""Gymnasium's vector envs, made so that a failure names its env and no worker outlives the run."""

import copy
import multiprocessing
import os
import random
import signal
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.async_vector_env import _async_worker
from gymnasium.vector.utils import concatenate

from ding.core.errors import RunError
from ding.core.observations import is_nested
from ding.envs.config import EnvConfig, Role
from ding.utils.processes import exit_with_parent

# With autoreset off, every episode gets a seed of its own choosing, and can be played again.
_OPTIONS: dict[str, Any] = {"copy": False, "autoreset_mode": AutoresetMode.DISABLED}


class EnvFailure(RunError):
    """One env raised, exited or hung."""

    index = 0


def _failure(name: str, index: int, cause: str) -> EnvFailure:
    failure = EnvFailure(f"The env {name} (index {index}) {cause}")
    failure.index = index
    return failure


def _makers(config: EnvConfig, role: Role, count: int) -> list[Callable[[], gym.Env]]:
    return [partial(_Member, config, role, index, os.getpid()) for index in range(count)]


class LocalEnvs(SyncVectorEnv):
    """Envs in this process."""

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        super().__init__(_makers(config, role, count), **_OPTIONS)
        self._plain = not is_nested(self.single_observation_space)

    def step(self, actions: Any) -> Any:
        """Gymnasium's own costs as much again as a CartPole does, in bookkeeping for autoreset and for infos."""
        pairs = zip(self.envs, actions, strict=True)
        observations, rewards, terminated, truncated, infos = zip(*[env.step(a) for env, a in pairs], strict=True)
        self._env_obs = list(observations)
        obs: Any
        if self._plain:
            obs = np.array(observations).reshape(self._observations.shape)
        else:
            obs = concatenate(self.single_observation_space, observations, self._observations)
        info = {"report": [info.get("report") for info in infos]} if any(infos) else {}
        try:
            columns = np.array([rewards, terminated, truncated], np.float64).reshape(3, self.num_envs)
        except ValueError:  # some are arrays of one value
            columns = np.array([[np.asarray(value).item() for value in c] for c in (rewards, terminated, truncated)])
        return obs, columns[0], columns[1] != 0, columns[2] != 0, info

    def close_extras(self, terminate: bool = False, **options: Any) -> None:
        with suppress(*[Exception] * terminate):  # a broken env may not close either
            super().close_extras()


def _work(*arguments: Any) -> None:
    with suppress(ConnectionError):  # the run was killed, and Gymnasium's worker tried to tell it so
        _async_worker(*arguments)


class WorkerEnvs(AsyncVectorEnv):
    """Envs in one process each."""

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        self._config = config
        options: dict[str, Any] = _OPTIONS | {"shared_memory": config.shared_memory, "worker": _work}
        self._watched(partial(super().__init__, _makers(config, role, count), **options))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        timeout = self._config.reset_timeout or self._config.step_timeout
        self._watched(partial(self.reset_async, seed, options))
        return self._watched(partial(self.reset_wait, timeout), timeout)

    def step(self, actions: Any) -> Any:
        self._watched(partial(self.step_async, actions))
        return self._watched(partial(self.step_wait, self._config.step_timeout), self._config.step_timeout)

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        steps = max(map(len, args[0])) + 1 if name == "repeat" else 1
        timeout = self._config.step_timeout and self._config.step_timeout * steps
        self._watched(partial(self.call_async, name, *args, **kwargs))
        return self._watched(partial(self.call_wait, timeout), timeout)

    def _watched(self, exchange: Callable[[], Any], timeout: float | None = None) -> Any:
        try:
            return exchange()
        except multiprocessing.TimeoutError:
            index = next((index for index, pipe in enumerate(self.parent_pipes) if not pipe.poll()), 0)
            raise _failure(self._config.name, index, f"gave no answer within its timeout of {timeout:g} s.") from None
        except (EOFError, ConnectionError) as error:
            ended = wait([process.sentinel for process in self.processes], timeout=5)
            for index, process in enumerate(self.processes):
                if process.sentinel in ended:
                    process.join()
                    raise _failure(self._config.name, index, f"exited with code {process.exitcode}.") from None
            raise RunError(f"A process of the env {self._config.name} stopped answering.") from error

    def _raise_if_errors(self, successes: Iterable[bool]) -> None:
        """Gymnasium's own prints each traceback, and loses the index."""
        if not all(successes):
            index, _, error, trace = self.error_queue.get()
            raise error if isinstance(error, EnvFailure) else _failure(self._config.name, index, f"failed:\n{trace}")

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        if not terminate:
            with suppress(EOFError, ConnectionError):  # a worker died after its last step
                super().close_extras(timeout)
        for process, pipe in zip(self.processes, self.parent_pipes, strict=True):
            process.kill()  # a polite close would wait for answers that may never come
            process.join()
            pipe.close()


class _Member(gym.Wrapper):
    """One of a vector's envs. Its errors say which, in a form that survives the trip from a worker process."""

    def __init__(self, config: EnvConfig, role: Role, index: int, owner_pid: int) -> None:
        self._name, self._index, self._in_worker = config.name, index, os.getpid() != owner_pid
        if self._in_worker:
            exit_with_parent()
            for number in (signal.SIGINT, signal.SIGTERM):  # a signal to the whole job is the run's to answer
                signal.signal(number, lambda *_: None)  # SIG_IGN would pass on to any program that the env starts
        super().__init__(config.make(role, index))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if self._in_worker and seed is not None:  # forked workers all inherit one generator state
            random.seed(seed)
            np.random.seed(seed % 2**32)
        try:
            obs, _ = self.env.reset(seed=seed)
        except Exception as error:
            raise self._raised() from error
        return obs, {}

    def step(self, action: Any) -> Any:
        try:
            obs, reward, terminated, truncated, info = self.env.step(action)
            report = {"report": (info["episode_info"],)} if "episode_info" in info else {}  # merging all is slow
        except Exception as error:
            raise self._raised() from error
        return obs, reward, terminated, truncated, report

    def repeat(self, actions: Sequence[Sequence[Any]]) -> tuple[Any, float] | None:
        """Take this env's list of actions. Returns the last observation and the return, unless the episode ended."""
        obs, total = None, 0.0
        for action in actions[self._index]:
            obs, reward, terminated, truncated, _ = self.step(copy.copy(action))
            total += np.float32(reward).item()
            if terminated or truncated:
                return None
        return obs, total

    def _raised(self) -> EnvFailure:
        return _failure(self._name, self._index, f"raised an error:\n{traceback.format_exc().rstrip()}")
