"""Tells a run's callbacks what happens, and keeps the state of those that a user gave."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from ding.core.errors import InputError, RunError
from ding.pipeline.callback import Callback
from ding.reward_model.mixer import unique_names


class Events:
    """An error in a user's callback is held back until the others have had their turn, and the run can be saved."""

    def __init__(self, trainer: Any, callbacks: Callback | Iterable[Callback] | None) -> None:
        given = list(callbacks) if isinstance(callbacks, Iterable) else [] if callbacks is None else [callbacks]
        for callback in given:
            if not isinstance(callback, Callback):
                raise InputError(f"callbacks must be instances of ding.entry.Callback, and {callback!r} is not.")
        self.users = dict(zip(unique_names(type(callback).__name__ for callback in given), given, strict=True))
        self.error: Exception | None = None  # the one that is being held back
        self.raised: Exception | None = None  # the one that was last let through
        self._trainer, self._under_way = trainer, set[str]()
        self.after_users: Callable[[], None] = lambda: None  # looks for what a callback has changed
        self.loggers: list[Callback] = []  # they hear of an event before the user's callbacks do

    def send(self, hook: str, *arguments: Any) -> None:
        """A callback that saves in `on_checkpoint`, or evaluates in `on_evaluation`, is not called again for that."""
        if hook in self._under_way or (hook == "on_round" and not self.users):
            return
        self._under_way.add(hook)
        try:
            for own in self.loggers if hook != "on_round" else ():  # a round can be so short that they would show
                getattr(own, hook)(self._trainer, *arguments)
            for callback in self.users.values():
                with self._holding_errors():
                    getattr(callback, hook)(self._trainer, *(dict(a) if isinstance(a, dict) else a for a in arguments))
                    self.after_users()
        finally:
            self._under_way.remove(hook)

    def conclusions(self, job: Any, result: Mapping[str, Any]) -> dict[str, Any]:
        """What our own callbacks, such as `imitate`'s verdict, add to the result before it is written."""
        ours = [found for found in self.users.values() if type(found).__module__.startswith("ding.")]
        return {k: v for found in ours if hasattr(found, "conclude") for k, v in found.conclude(job, result).items()}

    def raise_any(self) -> None:
        if self.error is not None:
            self.raised, self.error = self.error, None
            raise self.raised

    def state_dict(self) -> dict[str, Any]:
        """A state that would keep the checkpoint from opening is left out, and is an error once the rest is saved."""
        states = {}
        for name, callback in self.users.items():
            with self._holding_errors():
                state = tree_map_only(np.generic, np.generic.item, callback.state_dict())
                if not _is_plain_data(state):
                    raise RunError(
                        f"The state_dict of the callback {name} cannot be saved. It may hold only numbers, text and "
                        "tensors, and lists and dicts of those."
                    )
                states[name] = state
        return states

    def load_state_dict(self, states: Mapping[str, Any]) -> None:
        for name, callback in self.users.items():
            if states.get(name):
                callback.load_state_dict(states[name])

    @contextmanager
    def _holding_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a user's code can raise anything
            self.error = self.error or error


def _is_plain_data(state: Any) -> bool:
    try:
        torch.save(state, stream := io.BytesIO())
        torch.load(io.BytesIO(stream.getvalue()), weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError):
        return False
    return True
