"""The same collector in Ray actors, one round ahead of the learner."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from ding.core.errors import InputError, RunError
from ding.core.state import as_arrays
from ding.core.types import Columns
from ding.utils.log import logger
from ding.worker.collector import Collector
from ding.worker.sources import Source

WorkerFactory = Callable[[int, int], AbstractContextManager[tuple[Any, Collector]]]
"""A policy and its collector, for a worker's index and the number of times that it has been replaced."""


class _Worker:
    """It starts on its first call, so that an error in doing so comes back as that call's."""

    def __init__(self, worker_factory: WorkerFactory, index: int, generation: int) -> None:
        self._worker_factory, self._stack = worker_factory(index, generation), ExitStack()
        self._parts: tuple[Any, Collector] | None = None

    def _started(self) -> tuple[Any, Collector]:
        self._parts = self._parts or self._stack.enter_context(self._worker_factory)
        return self._parts

    def collect(self, weights: Mapping[str, Any], clock: Mapping[str, int], length: int) -> tuple[Any, ...]:
        policy, collector = self._started()
        policy.parts(training=False).load_state_dict(tree_map_only(np.ndarray, torch.tensor, weights))
        vars(policy.runtime.clock).update(clock)
        collector.finished.clear()
        collector.envs.reports.clear()
        return collector.collect(length), collector.finished, collector.envs.reports

    def state_dict(self) -> dict[str, Any]:
        policy, collector = self._started()
        return {"noise": policy.rng.bit_generator.state, **collector.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        policy, collector = self._started()
        policy.rng.bit_generator.state = state["noise"]
        collector.load_state_dict(tree_map_only(np.ndarray, np.copy, state))  # Ray's arrays are read-only

    def close(self) -> None:
        self._stack.close()


class RemoteSource(Source):
    """A round is played with the weights of the round before, so a seed repeats unless a worker dies.

    A worker that dies is replaced. Its envs start new episodes, which is how the replay sees that the old were cut.
    """

    TRIES = 3  # workers in a row that may die at one call

    def __init__(self, ray: Any, worker_factory: WorkerFactory, count: int, policy: Any, round_length: int) -> None:
        super().__init__()
        self._ray, self._worker_factory, self._policy, self._round_length = ray, worker_factory, policy, round_length
        self._generations = [0] * count
        self._workers = [self._spawn(index) for index in range(count)]
        self._pending: list[Any] = []
        self._ahead: Columns = {}  # the next round, once it is in

    def collect(self) -> Columns:
        if not (self._pending or self._ahead):
            self._order()
        steps, self._ahead = self._receive(), {}
        self._policy.runtime.clock.env_step += steps["first"].size
        self._order()
        self._policy.runtime.timer.lap("env")
        return steps

    def state_dict(self) -> dict[str, Any]:
        ahead = self._receive()
        states = [self._answer(index, "state_dict") for index in range(len(self._workers))]
        return {"ahead": ahead, "workers": tree_map_only(np.ndarray, np.copy, states), "generations": self._generations}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._ahead, self._generations = state["ahead"], state["generations"]
        for index, (generation, saved) in enumerate(zip(self._generations, state["workers"], strict=True)):
            if generation:
                self._workers[index] = self._spawn(index)
            self._answer(index, "load_state_dict", saved)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        closing = [worker.close.remote() for worker in self._workers]
        self._ray.wait(closing, num_returns=len(closing), timeout=1 if error_type else 30)
        for worker in self._workers:
            self._ray.kill(worker)

    def _spawn(self, index: int) -> Any:
        """A slow env mostly waits, so a worker reserves no CPU. They are spread over the nodes."""
        actor = self._ray.remote(_Worker).options(num_cpus=0, scheduling_strategy="SPREAD")
        return actor.remote(self._worker_factory, index, self._generations[index])

    def _order(self) -> None:
        weights = self._ray.put(as_arrays(self._policy.parts(training=False).state_dict()))
        self._arguments = weights, dict(vars(self._policy.runtime.clock)), self._round_length
        self._pending = [worker.collect.remote(*self._arguments) for worker in self._workers]

    def _receive(self) -> Columns:
        if self._pending:
            parts = [self._answer(i, "collect", *self._arguments, call=call) for i, call in enumerate(self._pending)]
            for _, finished, reports in parts:
                self.finished += finished
                for name, values in reports.items():
                    self.reports.setdefault(name, []).extend(values)
            self._ahead = {name: np.concatenate([steps[name] for steps, *_ in parts], 1) for name in parts[0][0]}
            self._pending = []
        return self._ahead

    def _answer(self, index: int, method: str, *arguments: Any, call: Any = None) -> Any:
        errors = self._ray.exceptions
        for _ in range(self.TRIES):
            try:
                return self._ray.get(call or getattr(self._workers[index], method).remote(*arguments))
            except errors.RayTaskError as error:
                cause = error.cause if isinstance(error.cause, InputError | RunError) else error
                raise RunError(f"Ray collector {index}: {cause}") from None
            except (errors.RayActorError, errors.ObjectLostError) as error:
                last = " ".join(str(error).split())[:400]
                logger.warning("Ray collector %d is gone, and another takes its place. %s", index, last)
                self._ray.kill(self._workers[index])
                self._generations[index] += 1
                self._workers[index], call = self._spawn(index), None
        raise RunError(f"Ray collector {index} died {self.TRIES} times in a row. {last}")
