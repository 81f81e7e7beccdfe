"""Captures a step for inputs of one shape, and goes on checking it if any of its code is not our own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ding.accel.recorder import Recording, collector_paused, is_recording, reason_for, record
from ding.accel.runners import EagerRunner, Runner
from ding.accel.snapshot import Snapshot
from ding.accel.trace import CaptureError, StepFunction, Trace
from ding.core.types import Batch, Clock, Columns

CHECK_AT_UPDATES = (300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
"""A recording is compared with a real call on its second batch, and then at these counts."""

MAX_PROGRAMS = 3
"""How many different recordings of one step are worth compiling."""

MAX_RECORDINGS = 12
"""How often a step is recorded for a new Python state, even where that state leads to the same ops."""


@dataclass
class _Variant:
    """A recording, and the Python state that it holds for."""

    snapshot: Snapshot
    trace: Trace
    runner: Runner
    next_check: float = 0  # in updates


class GuardedRunner(Runner):
    """A step's first runner. It hands over to a plain one if the step is all our own code, or cannot be captured.

    `build` makes a runner from a trace. `refuse` is told why the step stays eager, and may raise. `hand_over` is given
    the plain runner. `history` is saved with the run, so that a resumed run gives up where an unbroken one does.
    With `always`, it goes on checking our own code too.
    """

    def __init__(
        self,
        function: StepFunction,
        clock: Clock,
        history: dict[str, Any],
        build: Callable[[Trace], Runner],
        refuse: Callable[[str], None],
        hand_over: Callable[[Runner], None],
        always: bool = False,
    ) -> None:
        self.name, self._always = "eager", always
        self._function, self._clock, self._history = function, clock, history
        self._build, self._refuse, self._hand_over = build, refuse, hand_over
        self._variants: list[_Variant] = []  # the newest first
        self._plain: Runner | None = None
        if "refusal" in history:
            self._stay_eager(history["refusal"])

    def run(self, batch: Batch) -> Batch:
        if self._plain:
            return self._plain.run(batch)
        variant = self._matching()
        if variant is None or self._is_due(variant):
            return self._record(batch, variant)
        variant.snapshot.leave_modes()
        return variant.runner.run(batch)

    def run_arrays(self, columns: Columns, device: torch.device) -> Columns:
        variant = self._matching()
        if variant is None or self._is_due(variant):
            return super().run_arrays(columns, device)
        variant.snapshot.leave_modes()
        return variant.runner.run_arrays(columns, device)

    def scan(self, batches: Batch) -> Batch:
        """Single calls, until one leaves the Python state as it found it. Then the rest need no guard."""
        parts = []
        for index in range(len(next(iter(batches.values())))):
            runner, variant = self._plain, self._matching()
            if variant and not self._is_due(variant) and not variant.snapshot.changes_modes:
                runner = variant.runner
            if runner:
                parts.append(runner.scan({name: column[index:] for name, column in batches.items()}))
                break
            results = self.run({name: column[index] for name, column in batches.items()})
            parts.append({name: tensor[None] for name, tensor in results.items()})
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def _matching(self) -> _Variant | None:
        for variant in self._variants:
            if variant.snapshot.modes_match() and not variant.snapshot.changed():
                return variant
        return None

    def _is_due(self, variant: _Variant) -> bool:
        return self._clock.train_iter >= variant.next_check

    @collector_paused()
    @torch.inference_mode(False)
    def _record(self, batch: Batch, variant: _Variant | None) -> Batch:
        """Make a real call. If it can be captured, undo it, let the runner make it, and compare the two.

        So a result never depends on whether its call was checked, and a resumed run matches an unbroken one.
        """
        if is_recording():  # one step calls another, and records its ops as its own
            return EagerRunner(self._function).run(batch)
        try:
            recording = record(self._function, batch, self._always)
        except Exception as error:
            results = EagerRunner(self._function).run(batch)  # a fault of the step itself is raised again here
            self._stay_eager(reason_for(error))
            return results
        if refusal := recording.refusal or self._objection(recording, variant):
            self._stay_eager(refusal, remember=recording.snapshot is not None)
            return recording.effects.outputs
        assert recording.trace is not None
        recording.effects.undo()
        try:
            runner = self._accept(recording, variant)
            if not recording.effects.match(results := runner.run(batch), recording.trace):
                raise CaptureError(f"its results on {runner.name} differ from torch's")
        except Exception as error:  # a compiler may raise any kind
            recording.effects.redo()
            self._stay_eager(reason_for(error), remember=recording.snapshot is not None)
            return recording.effects.outputs
        self.name = runner.name
        if recording.snapshot is None:
            self._settle(runner)
        return results

    def _objection(self, recording: Recording, variant: _Variant | None) -> str:
        """Why a recording that is sound in itself should not be used, or an empty string."""
        assert recording.trace is not None
        if variant is not None:
            same = recording.trace.same_as(variant.trace)
            return "" if same else "two of its calls ran different ops or constants, for no reason that could be seen"
        if recording.snapshot is None:
            return ""
        programs = self._history["programs"] = sorted({*self._history.get("programs", ()), recording.trace.fingerprint})
        if len(programs) <= MAX_PROGRAMS and len(self._variants) < MAX_RECORDINGS:
            return ""
        name = self._variants[0].snapshot.changed() if self._variants else ""
        return f"{name or 'its Python state'} keeps changing between calls; keep such a value in a tensor, set in place"

    def _accept(self, recording: Recording, variant: _Variant | None) -> Runner:
        trace, snapshot = recording.trace, recording.snapshot
        assert trace is not None
        if variant is not None:
            later = (count for count in CHECK_AT_UPDATES if count > self._clock.train_iter)
            variant.next_check = next(later, float("inf"))
        elif snapshot is None:
            return self._build(trace)
        else:
            twin = next((other for other in self._variants if other.trace.same_as(trace)), None)
            variant = (
                _Variant(snapshot, twin.trace, twin.runner) if twin else _Variant(snapshot, trace, self._build(trace))
            )
            self._variants.insert(0, variant)
        return variant.runner

    def _stay_eager(self, reason: str, remember: bool = False) -> None:
        self._refuse(reason)
        if remember:
            self._history["refusal"] = reason
        self._settle(EagerRunner(self._function))

    def _settle(self, runner: Runner) -> None:
        self._plain, self._variants, self.name = runner, [], runner.name
        self._hand_over(runner)
