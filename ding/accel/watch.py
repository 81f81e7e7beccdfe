"""Watches the Python side of one call of a step: which code runs, and what it does that a replay would leave out."""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor

from ding.accel.internals import global_module_hooks
from ding.accel.snapshot import Snapshot, is_foreign
from ding.accel.trace import StepFunction
from ding.core.errors import describe
from ding.core.types import Batch
from ding.utils.seeding import global_states

_ESCAPES = {
    *("numpy", "tolist", "item", "data_ptr", "const_data_ptr", "untyped_storage", "apply_", "map_", "map2_"),
    *("__bool__", "__int__", "__index__", "__float__", "__complex__"),
}
"""The methods of a tensor that hand its values or its memory to Python."""

_OUTSIDE_WORLD = {"time", "datetime", "random", "os", "posix", "nt", "io", "socket", "select", "threading", "print"}
"""The modules, and one built-in function, whose calls have effects or give a new answer each time."""

_UNRELATED = ("importlib", "_frozen_importlib", "warnings", "_py_warnings")
"""The modules whose work is done once, whichever call comes first."""

_COMPUTED_NAMES = {"getattr", "setattr", "hasattr", "delattr", "vars", "__dict__", "__setattr__", "__getattribute__"}


class Watch:
    """A profile function, as `sys.setprofile` takes. It gives `refuse` each reason not to capture that it sees."""

    def __init__(self, function: StepFunction, refuse: Callable[[str], None]) -> None:
        self._function, self._refuse = function, refuse
        self._snapshot = Snapshot()
        self._snapshot.add(function, "the step")
        self._snapshot.add(tuple(global_module_hooks()), "the hooks of all modules")
        self._generators = _global_generators()
        self._seen: dict[int, CodeType] = {}  # by id(), since equal code in two modules has different globals
        self._skipped: FrameType | None = None  # the frame whose work is being ignored

    def call(self, inputs: Batch) -> Batch:
        previous: Any = sys.getprofile()
        sys.setprofile(self)
        try:
            return self._function(inputs)
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):  # cProfile's
                previous.enable()

    def conclude(self, always: bool) -> Snapshot | None:
        """After the call: the state that it depends on, or None if it involved only our own code and objects."""
        snapshot = self._snapshot
        if not (always or snapshot.foreign):
            return None
        snapshot.close()
        if name := snapshot.changed():
            self._refuse(f"it changes {name}, which a replay would not do")
        if _global_generators() != self._generators:
            self._refuse("it draws random numbers from a global generator; noise must be an input")
        if snapshot.obstacle:
            self._refuse(snapshot.obstacle)
        return snapshot

    def __call__(self, frame: FrameType, event: str, callee: Any) -> None:
        try:
            if self._skipped is not None:
                if event == "return" and frame is self._skipped:
                    self._skipped = None
            elif event == "call" and id(frame.f_code) not in self._seen:
                self._enter(frame)
            elif event == "c_call":
                self._call_into_c(frame, callee)
        except Exception as error:  # raised from here, it would surface inside the step
            self._snapshot.give_up(f"its Python state cannot be read ({describe(error)})")

    def _enter(self, frame: FrameType) -> None:
        """Before a function's first line runs, take down all that it can read or change."""
        code, module, snapshot = frame.f_code, _module_of(frame), self._snapshot
        if module.startswith(_UNRELATED) or (code.co_name == "__torch_function__" and is_foreign(module)):
            self._skipped = frame  # the latter is a mode around the whole run, such as a debugging tool's
            return
        self._seen[id(code)] = code
        if not is_foreign(module):
            if module == "os":  # os.environ makes no call into C
                self._reach_outside(frame, f"os.{code.co_qualname}")
            snapshot.add_names(code.co_names)
            return
        snapshot.foreign = True
        texts = [value for value in code.co_consts if isinstance(value, str)]  # as in getattr(self, "scale")
        snapshot.add_names([code.co_name, *code.co_names, *texts], computed=bool(_COMPUTED_NAMES & {*code.co_names}))
        for instruction in dis.get_instructions(code):
            if instruction.opname.endswith("_GLOBAL"):
                snapshot.add_global(frame.f_globals, instruction.argval)
            elif instruction.opname == "IMPORT_NAME":
                snapshot.add(sys.modules.get(instruction.argval), instruction.argval)
        for name in texts if "globals" in code.co_names else ():
            snapshot.add_global(frame.f_globals, name)
        if not snapshot.holds_code(code):
            snapshot.give_up(f"it runs {code.co_qualname}, whose state cannot be found")

    def _call_into_c(self, frame: FrameType, callee: Any) -> None:
        name, owner, module = callee.__name__, callee.__self__, callee.__module__
        if (name in _ESCAPES and isinstance(owner, Tensor)) or "to_dlpack" in name:
            self._refuse(f"it depends on a tensor's values in Python ({name})")
        elif module and is_foreign(module):
            self._reach_outside(frame, f"{module}.{name}")
        else:
            module = module or (owner if isinstance(owner, type) else type(owner)).__module__
            if (name if module == "builtins" else module.lstrip("_")) in _OUTSIDE_WORLD or "start_new_thread" in name:
                self._reach_outside(frame, f"{module}.{name}")

    def _reach_outside(self, frame: FrameType | None, name: str) -> None:
        """It counts only if the user's code led to it, and not, say, our handler of a signal."""
        while frame is not None and frame.f_code is not Watch.call.__code__:
            if is_foreign(_module_of(frame)):
                self._refuse(f"it calls {name}, which a replay would not do")
                return
            frame = frame.f_back


@contextmanager
def unwatched() -> Iterator[None]:
    """For work inside a step that is not the step's own, such as the recorder's."""
    watch = sys.getprofile()
    if not isinstance(watch, Watch):
        yield
        return
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(watch)


def _module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or "?"


def _global_generators() -> list[Any]:
    states = global_states()
    return [states["python"], states["numpy"], torch.cat([states["torch"], *states["cuda"]]).numpy().tobytes()]
