"""Gymnasium's vector envs, made so that a failure names its env and no worker outlives the run."""

import errno
import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import wait
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.async_vector_env import _async_worker

from ding.core.errors import RunError, describe
from ding.core.observations import is_nested
from ding.envs.config import EnvConfig, Role
from ding.envs.member import EnvFailure, Member, env_failure
from ding.envs.registered import Registrations
from ding.utils.processes import forking

# With autoreset off, every episode gets a seed of its own choosing, and can be played again.
_OPTIONS: dict[str, Any] = {"copy": False, "autoreset_mode": AutoresetMode.DISABLED}
_SPARE_HANDLES = 16  # for the logs and checkpoints that a run opens once its envs have started


def _makers(config: EnvConfig, role: Role, count: int) -> list[Callable[[], gym.Env]]:
    registry = Registrations(config.name)
    return [partial(Member, config, role, index, os.getpid(), registry) for index in range(count)]


class LocalEnvs(SyncVectorEnv):
    """Envs in this process."""

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        super().__init__(_makers(config, role, count), **_OPTIONS)
        self._stack = _stacker(self.single_observation_space)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        for index in range(self.num_envs) if options is None else options["reset_mask"].nonzero()[0].tolist():
            self._env_obs[index], infos[index] = self.envs[index].reset(seed=seed[index])
        return self._stack(self._env_obs), _merged(infos)

    def step(self, actions: Any) -> Any:
        """Gymnasium's own costs as much again as a CartPole does, in bookkeeping for autoreset and for infos."""
        pairs = zip(self.envs, actions, strict=True)
        observations, rewards, terminated, truncated, infos = zip(*[env.step(a) for env, a in pairs], strict=True)
        self._env_obs = list(observations)
        flags = np.array(terminated, bool), np.array(truncated, bool)
        return self._stack(observations), np.array(rewards, np.float64), *flags, _merged(infos)

    def close_extras(self, terminate: bool = False, **options: Any) -> None:
        with suppress(*[Exception] * terminate):  # a broken env may not close either
            super().close_extras()


def _merged(infos: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    return {key: [info.get(key) for info in infos] for key in set().union(*infos)} if any(infos) else {}


def _stacker(space: Any) -> Callable[[Sequence[Any]], Any]:
    """Makes the envs' observations one array, or a dict with one for each part."""
    if not is_nested(space):
        return np.array
    pairs = space.items() if isinstance(space, gym.spaces.Dict) else enumerate(space)
    parts = [(key, _stacker(child)) for key, child in pairs]
    return lambda observations: {key: stack([obs[key] for obs in observations]) for key, stack in parts}


def _work(
    index: int, make: Callable[[], gym.Env], pipe: Any, parent_pipe: Any, memory: Any, errors: Any, *options: Any
) -> None:
    with suppress(ConnectionError, EOFError):  # the run was killed, and the worker tried to tell it so
        try:
            env = make()
        except Exception as error:  # Gymnasium's worker would only print it, and exit
            parent_pipe.close()
            pipe.recv()
            errors.put((index, None, None, f"It cannot be made in a process of its own: {describe(error)}"))
            pipe.send((None, False))
        else:
            _async_worker(index, lambda: env, pipe, parent_pipe, memory, errors, *options)


class WorkerEnvs(AsyncVectorEnv):
    """Envs in one process each."""

    def __init__(self, config: EnvConfig, role: Role, count: int) -> None:
        self._config = config
        options: dict[str, Any] = _OPTIONS | {"shared_memory": config.shared_memory, "worker": _work}
        self.processes, self.parent_pipes = [], []
        try:
            with forking():
                self._watched(partial(super().__init__, _makers(config, role, count), **options))
            self.action_space = gym.spaces.Box(0, 1, (count,))  # Gymnasium then splits any array of actions by rows
            with ExitStack() as spare:
                for _ in range(_SPARE_HANDLES):
                    spare.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        except BaseException as error:
            self.close(terminate=True)
            if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
                raise RunError(
                    f"There are too few file handles to start {count} processes of the env {config.name}. Raise the "
                    "limit (ulimit -n), lower env.collector_env_num or env.evaluator_env_num, or use "
                    "env_manager.type='base'."
                ) from None
            raise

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
            raise env_failure(
                self._config.name, index, f"gave no answer within its timeout of {timeout:g} s."
            ) from None
        except (EOFError, ConnectionError) as error:
            ended = wait([process.sentinel for process in self.processes], timeout=5)
            for index, process in enumerate(self.processes):
                if process.sentinel in ended:
                    process.join()
                    raise env_failure(self._config.name, index, f"exited with code {process.exitcode}.") from None
            raise RunError(f"A process of the env {self._config.name} stopped answering.") from error

    def _raise_if_errors(self, successes: Iterable[bool]) -> None:
        """Gymnasium's own prints each traceback, and loses the index."""
        if not all(successes):
            index, _, error, trace = self.error_queue.get()
            raise error if isinstance(error, EnvFailure) else env_failure(self._config.name, index, f"failed:\n{trace}")

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        if not terminate:
            with suppress(EOFError, ConnectionError):  # a worker died after its last step
                super().close_extras(timeout)
        for process, pipe in zip(self.processes, self.parent_pipes, strict=True):
            if process.pid is not None:  # else it could not be started
                process.kill()  # a polite close would wait for answers that may never come
                process.join()
            pipe.close()
