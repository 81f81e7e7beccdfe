"""Steps several envs at once, and hands back true transitions whatever the vector env does at an episode's end."""

import math
import os
import random
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ding.envs.config import EnvConfig, Role
from ding.utils.errors import RunError
from ding.utils.observations import Packer, as_records, plain_arrays
from ding.utils.types import Columns

ManagerType = Literal["base", "subprocess"]
EpisodeSeeds = Callable[[int, int], int]
"""The seed of an episode, from its env's index and the number of episodes that this env has started."""

Reports = dict[str, list[Any]]
"""The values that envs gave in `info["episode_info"]` as episodes ended."""


class EnvManager:
    """Owns a Gymnasium vector env. `obs` is what to act on next."""

    def __init__(self, envs: VectorEnv, name: str, seeds: EpisodeSeeds) -> None:
        self.name, self.count = name, envs.num_envs
        self._envs, self._seeds = envs, seeds
        self._resets_itself = envs.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
        self.packer = Packer(envs.single_observation_space)
        self._episodes = np.zeros(self.count, int)
        self.obs = np.empty(0)
        self.reports: Reports = {}  # for the owner to read and to empty
        self.first = np.ones(self.count, bool)

    @classmethod
    def start(
        cls, config: EnvConfig, kind: ManagerType, count: int, seeds: EpisodeSeeds, role: Role = "evaluate"
    ) -> Self:
        makers = [partial(_Labelled, config, role, index, os.getpid()) for index in range(count)]
        # With autoreset off, every episode gets a seed of its own choosing, and can be played again.
        options: dict[str, Any] = {"copy": False, "autoreset_mode": AutoresetMode.DISABLED}
        if kind == "subprocess":
            return cls(AsyncVectorEnv(makers, shared_memory=config.shared_memory, **options), config.name, seeds)
        return cls(SyncVectorEnv(makers, **options), config.name, seeds)

    def reset(self) -> None:
        """Start every env on its first episode."""
        self._episodes[:] = 0
        self.restart(np.ones(self.count, bool))

    def step(self, action: np.ndarray) -> Columns:
        """One transition for each env. Its `next_obs` is the true last observation where an episode ended."""
        try:
            raw_obs, reward, terminated, truncated, info = self._envs.step(action)
        except (EOFError, ConnectionError) as error:
            raise self._worker_death() from error
        step = {
            "obs": self.obs,
            "action": action,
            "env_reward": reward.astype(np.float32),
            "next_obs": self._packed(raw_obs),
            "terminated": terminated,
            "truncated": truncated,
            "first": self.first,
        }
        self.obs, self.first = step["next_obs"], terminated | truncated
        if self.first.any():
            for (report,) in filter(None, info.get("report", ())):
                for name, value in report.items():
                    self.reports.setdefault(name, []).append(value)
            if self._resets_itself:
                step["next_obs"] = self.obs.copy()
                step["next_obs"][self.first] = self._packed(as_records(list(info["final_obs"][self.first])))
            else:
                self.restart(self.first)
        self._require_finite(step["env_reward"], "reward")
        return step

    def restart(self, mask: np.ndarray) -> None:
        """Start these envs on their next episode."""
        self.first = self.first | mask
        seeds: Any = [self._seeds(i, int(self._episodes[i])) if mask[i] else None for i in range(self.count)]
        self._episodes += mask
        try:
            raw_obs, _ = self._envs.reset(seed=seeds, options=None if mask.all() else {"reset_mask": mask})
        except (EOFError, ConnectionError) as error:
            raise self._worker_death() from error
        self.obs = self._packed(raw_obs)

    def _packed(self, raw_obs: Any) -> np.ndarray:
        packed = self.packer.pack(raw_obs)
        for values in [packed] if packed.dtype.kind == "f" else plain_arrays(self.packer.unpack(packed)):
            self._require_finite(values, "observation")
        return packed

    def _require_finite(self, values: np.ndarray, what: str) -> None:
        if values.dtype.kind == "f" and not math.isfinite(values.sum(dtype=np.float64)):
            index = np.argwhere(~np.isfinite(values))[0, 0]
            raise RunError(f"The env {self.name} (index {index}) gave a NaN or infinite {what}: {values[index]}.")

    def _worker_death(self) -> RunError:
        assert isinstance(self._envs, AsyncVectorEnv)
        wait([process.sentinel for process in self._envs.processes], timeout=5)
        for index, process in enumerate(self._envs.processes):
            process.join(0.05)
            if process.exitcode is not None:
                return RunError(f"The env {self.name} (index {index}) exited with code {process.exitcode}.")
        return RunError(f"A process of the env {self.name} stopped answering.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None or not isinstance(self._envs, AsyncVectorEnv):
            self._envs.close()
            return
        for process in self._envs.processes:  # a polite close would wait for answers that may never come
            process.kill()
            process.join()
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            self._envs.close(terminate=True)
        self._envs.closed = True


class _Labelled(gym.Wrapper):
    """One of a manager's envs. Its errors say which, in a form that survives the trip from a worker process."""

    def __init__(self, config: EnvConfig, role: Role, index: int, manager_pid: int) -> None:
        super().__init__(config.make(role, index))
        self._label = f"The env {config.name} (index {index})"
        self._in_worker = os.getpid() != manager_pid

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if self._in_worker and seed is not None:  # forked workers all inherit one generator state
            random.seed(seed)
            np.random.seed(seed % 2**32)
        try:
            return self.env.reset(seed=seed)
        except Exception as error:
            raise self._failure() from error

    def step(self, action: Any) -> Any:
        try:
            *result, info = self.env.step(action)
            return *result, {"report": (info["episode_info"],)} if "episode_info" in info else {}  # merging is slow
        except Exception as error:
            raise self._failure() from error

    def _failure(self) -> RunError:
        return RunError(f"{self._label} raised an error:\n{traceback.format_exc().rstrip()}")
