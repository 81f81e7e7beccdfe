"""A run's device, clock and random streams, and the choice of executor for its steps."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.changes import Changes
from ding.accel.cpu import SMALL_MODEL_WEIGHTS
from ding.accel.guarded import GuardedRunner
from ding.accel.runners import CudaGraphRunner, EagerRunner, Runner, to_device
from ding.accel.snapshot import is_foreign
from ding.accel.trace import CaptureError, StepFunction, Trace
from ding.core.errors import RunError
from ding.core.types import Batch, Clock, Columns
from ding.utils.log import logger
from ding.utils.seeding import global_states, seed_globals, set_global_states, stream
from ding.utils.timer import Timer

Executor = Literal["auto", "eager", "native", "cuda_graph"]

AUTO_SWITCH_UPDATES = 20
"""`auto` is eager for a run's first so many updates. A count, unlike a timer, keeps runs repeatable."""

_FEW_THREADS = 2  # with more, torch is quicker than the native executor on a large model
_steps: WeakSet["Step"] = WeakSet()


@dataclass(frozen=True)
class Runtime:
    """Where and how the networks of one run are computed."""

    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    executor: Executor = "eager"
    clock: Clock = field(default_factory=Clock)
    timer: Timer = field(default_factory=Timer)
    shard: str = ""  # sets apart the streams of a run's other processes
    _streams: dict[str, np.random.Generator] = field(default_factory=dict)
    _step_names: Counter[str] = field(default_factory=Counter)
    _captures: dict[str, dict[str, Any]] = field(default_factory=dict)  # the history of each `GuardedRunner`
    _changes: list[Changes] = field(default_factory=list)

    def rng(self, name: str) -> np.random.Generator:
        """Noise is drawn on the host, so that it is the same on every device and executor."""
        return self._streams.setdefault(name, stream(self.seed, name + self.shard))

    @cached_property
    def tensor(self) -> Callable[[np.ndarray], Tensor]:
        """From an array to a tensor on the device. It is called for every column of every draw."""
        return torch.from_numpy if self.device.type == "cpu" else partial(to_device, device=self.device)

    @property
    def hardware(self) -> str:
        return f"the GPU ({torch.cuda.get_device_name(self.device)})" if self.device.type == "cuda" else "the CPU"

    def batch(self, columns: Columns, names: Iterable[str] | None = None) -> Batch:
        return {name: self.tensor(columns[name]) for name in names or columns}

    def capture(self, function: StepFunction, at_once: bool = False) -> "Step":
        """`at_once` is for a step that will be called often, and whose calls the clock does not count."""
        return Step(function, self, at_once)

    def notice_changes_to(self, policy: Any, reward_models: Iterable[Any] = ()) -> None:
        """From here on, `adopt_changes` covers these. A user's own reward model minds its own weights."""
        parts = {"model": policy.model, **policy.training_state}
        ours = [model for model in reward_models if not is_foreign(type(model).__module__)]
        parts |= {f"reward_model_{index}": model.scoring_state for index, model in enumerate(ours)}
        networks = {
            name: part if isinstance(part, nn.Module) else getattr(part, "network", None)
            for name, part in parts.items()
        }
        settings = policy, policy.config, *(model.config for model in ours)
        modules = {name: network for name, network in networks.items() if network is not None}
        self._changes[:] = [Changes(modules, settings, self._guard_steps)]

    def adopt_changes(self) -> None:
        """Call it after a user's code has had its turn. Training then goes on from what that code did, or raises."""
        for changes in self._changes:
            changes.adopt()

    def _guard_steps(self) -> None:
        for step in _steps:
            if step._runtime is self:
                step.guard()

    def state_dict(self) -> dict[str, Any]:
        return {
            "clock": dict(vars(self.clock)),
            "seconds": dict(self.timer.seconds),
            "streams": {name: rng.bit_generator.state for name, rng in self._streams.items()},
            "globals": global_states(),
            "captures": {name: dict(history) for name, history in self._captures.items() if history},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self.clock).update(state["clock"])
        if self.executor == "auto":  # one that is asked for by name is tried afresh
            self._captures.update(copy.deepcopy(state["captures"]))
        for phase, seconds in state["seconds"].items():
            self.timer.seconds[phase] += seconds
        for name, position in state["streams"].items():
            if self.shard:  # the state is rank 0's. This one goes on from a place that it has not drawn from.
                position = stream(self.seed, f"{name}{self.shard} {self.clock.env_step}").bit_generator.state
            self.rng(name).bit_generator.state = position
        if self.shard:
            seed_globals(int(self.rng("globals").integers(2**32)))
        else:
            set_global_states(state["globals"])


class Step:
    """A function from tensors to tensors that may change tensors in place, run by the runtime's executor.

    It is called with gradients on, whatever the caller's mode. docs/executors.md says which functions can be captured.
    """

    def __init__(self, function: StepFunction, runtime: Runtime, at_once: bool = False) -> None:
        self._function, self._runtime, self._at_once = function, runtime, at_once
        self._name = getattr(function, "__qualname__", type(function).__name__)
        runtime._step_names[self._name] += 1
        self._number = runtime._step_names[self._name]  # tells it from others of that name, in a resumed run too
        self._eager = EagerRunner(function)
        self._latest: Runner = self._eager
        self._runners: dict[tuple[tuple[int, ...], ...], Runner] = {}
        self._is_guarded = False

    @property
    def executor(self) -> str:
        """The executor that made the latest call."""
        return self._latest.name

    def __call__(self, batch: Batch) -> Batch:
        return self._runner(batch, stacked=False).run(batch)

    def on_arrays(self, columns: Columns) -> Columns:
        """A call from arrays on the host and back, which need never be tensors."""
        return self._runner(columns, stacked=False).run_arrays(columns, self._runtime.device)

    def scan(self, batches: Batch) -> Batch:
        """Call it for each index of the leading axis, and stack the results."""
        return self._runner(batches, stacked=True).scan(batches)

    def guard(self) -> None:
        """Something was changed from outside, so check this step from here on, as one with a user's code is."""
        if not self._is_guarded:
            self._is_guarded = True
            for shapes, runner in list(self._runners.items()):
                if not isinstance(runner, GuardedRunner | EagerRunner):
                    del self._runners[shapes]

    def _runner(self, batch: Batch | Columns, stacked: bool) -> Runner:
        runtime, columns = self._runtime, batch.values()
        is_early = runtime.clock.train_iter < AUTO_SWITCH_UPDATES
        if runtime.executor == "eager" or (is_early and self._waits(columns, stacked)):
            return self._eager
        shapes = tuple([column.shape[1:] for column in columns] if stacked else [column.shape for column in columns])
        if shapes not in self._runners:
            history = self._runtime._captures.setdefault(f"{self._name} {self._number} {[*map(tuple, shapes)]}", {})
            hand_over = partial(self._runners.__setitem__, shapes)
            callbacks = self._build, self._refuse, hand_over
            hand_over(GuardedRunner(self._function, self._runtime.clock, history, *callbacks, self._is_guarded))
            _steps.add(self)
        self._latest = self._runners[shapes]
        return self._latest

    def _waits(self, columns: Iterable[Any], stacked: bool) -> bool:
        """Early in a run, `auto` captures only a scan that goes past the switch."""
        reached = self._runtime.clock.train_iter + (len(next(iter(columns))) if stacked else 0)
        return self._runtime.executor == "auto" and not self._at_once and reached <= AUTO_SWITCH_UPDATES

    def _build(self, trace: Trace) -> Runner:
        if self._runtime.device.type == "cuda":
            return CudaGraphRunner(trace, self._runtime.device)
        is_threaded = trace.trainable > SMALL_MODEL_WEIGHTS and torch.get_num_threads() > _FEW_THREADS
        if self._runtime.executor == "auto" and is_threaded:
            raise CaptureError(f"with {trace.trainable:,} weights, it gains more from torch's threads")
        from ding.accel.native.runner import NativeRunner  # if LLVM cannot be loaded, the step stays eager

        return NativeRunner(trace)

    def _refuse(self, reason: str) -> None:
        if (wanted := self._runtime.executor) != "auto":
            raise RunError(f"policy.executor is {wanted!r}, which cannot run {self._name}: {reason}.")
        logger.info("%s stays eager: %s.", self._name, reason)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_runners": {}, "_latest": self._eager}  # runners point into this process's memory


def forget_captures() -> None:
    """Have every step recorded again at its next call, because weights that it may be bound to have moved."""
    for step in _steps:
        step._runners.clear()
