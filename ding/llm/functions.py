"""The reward model `function`: a user's own, written for ding or for TRL."""

import asyncio
import functools
import inspect
import numbers
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

from ding.config.settings import REQUIRED, parse_function, setting
from ding.core.errors import RunError, describe
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Columns
from ding.llm.prompts import Row
from ding.llm.verifiers import Scores, Verifier, VerifierConfig

_OF_TRL = ("completion_ids", "trainer_state")


@dataclass(frozen=True, kw_only=True)
class FunctionConfig(VerifierConfig):
    function: Callable[..., Any] = setting(
        "function", REQUIRED, "`(prompts, completions, **columns) -> scores`, or its `module:name`.", parse_function
    )
    form: Literal["text", "messages"] | None = setting(
        "completions",
        None,
        "The form in which the function gets completions. None tries text, and then for chats, messages.",
    )

    @property
    def own_name(self) -> str | None:
        return getattr(self.function, "__name__", None)


@REWARD_MODEL_REGISTRY.register("function")
class Function(Verifier[FunctionConfig]):
    """A function of your own, for language models. Its score for a completion is a number, or None."""

    Config = FunctionConfig

    def check(self, rows: Sequence[Row]) -> None:
        self._columns = list({name: None for row in rows for name in row.columns})
        self._form = self.config.form

    def scores(self, steps: Columns) -> Scores:
        ids = [ids[:length] for ids, length in zip(steps["completion_ids"].tolist(), steps["length"], strict=True)]
        return self.judge(steps["row"].tolist(), steps["completion"].tolist(), ids)

    def judge(self, rows: Sequence[Row], completions: list[str], ids: list[list[int]] | None = None) -> Scores:
        subject = f"The reward function {self.context.name}"
        try:
            found = self._call_in_its_form(rows, completions, ids)
            found = found.tolist() if hasattr(found, "tolist") else found
            scores = list(found) if isinstance(found, Iterable) and not isinstance(found, str | Mapping) else None
        except Exception as error:  # the user's function can raise anything
            raise RunError(f"{subject} raised {describe(error)}") from error
        if scores is None or len(scores) != len(rows):
            given = f"{found!r:.60}" if scores is None else f"{len(scores)} scores"
            raise RunError(f"{subject} returned {given} for {len(rows)} completions.")
        scores = [score.tolist() if hasattr(score, "tolist") else score for score in scores]
        for row, score in zip(rows, scores, strict=True):
            if score is not None and not (isinstance(score, numbers.Real) and abs(float(score)) < 1e38):
                raise RunError(f"{subject} gave {score!r:.60} for {row.place}. A score is a finite number, or None.")
        return scores

    def _call_in_its_form(self, rows: Sequence[Row], texts: list[str], ids: list[list[int]] | None) -> Any:
        """TRL gives the completion of a chat as a list of one message."""
        if self._form == "messages":
            return self._call(rows, [[{"role": "assistant", "content": text}] for text in texts], ids)
        try:
            return self._call(rows, texts, ids)
        except (TypeError, AttributeError, IndexError) as on_text:
            if self._form or all(isinstance(row.prompt, str) for row in rows):
                raise
            messages = [_Message(role="assistant", content=text) for text in texts]
            try:
                found = self._call(rows, [[message] for message in messages], ids)
            except Exception as on_messages:  # the user's function can raise anything
                raise RuntimeError(f"{describe(on_text)} on text, and {describe(on_messages)} on messages") from on_text
            if not any(message.was_read for message in messages):  # such as `text[-1] == "."` on an empty text
                advice = 'If it takes messages, set its completions="messages"'
                raise RuntimeError(f"{describe(on_text)} on text. {advice}") from on_text
        self._form = "messages"
        return found

    def _call(self, rows: Sequence[Row], completions: list[Any], ids: list[list[int]] | None) -> Any:
        """Calls the function with the columns that it takes, and with any of TRL's extra arguments that it names."""
        function, prompts = self.config.function, [row.prompt for row in rows]
        parameters = inspect.signature(function).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        state = SimpleNamespace(global_step=self.context.runtime.clock.train_iter)
        of_trl = zip(_OF_TRL, (ids, state), strict=True)
        named: dict[str, Any] = {name: value for name, value in of_trl if name in parameters}
        named |= {name: [row.columns.get(name) for row in rows] for name in self._columns}
        first = [prompts, completions]
        if _goes_by_name(parameters, self._columns if takes_all else ()):
            first, named = [], named | {"prompts": prompts, "completions": completions}
        named = {name: value for name, value in named.items() if name not in list(parameters)[: len(first)]}
        found = function(*first, **{name: value for name, value in named.items() if takes_all or name in parameters})
        if inspect.iscoroutine(found):
            return asyncio.run_coroutine_threadsafe(found, _event_loop(os.getpid())).result()
        return found


def _goes_by_name(parameters: Mapping[str, inspect.Parameter], columns: Sequence[str]) -> bool:
    """Whether to pass prompts and completions by name, as TRL does, since they are not its first two arguments."""
    if "completions" in list(parameters)[:1] or "prompts" in list(parameters)[1:]:
        return True
    places = [name for name, parameter in parameters.items() if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    if len(places) < 2:
        return all(parameter.kind is not parameter.VAR_POSITIONAL for parameter in parameters.values())
    first, second, *others = places
    return (
        first in _OF_TRL
        or second in _OF_TRL
        or "completions" in others
        or (first in columns and second == "completions")
    )


class _Message(dict[str, str]):
    """Notes whether a function looks into it, as one that is written for text does not."""

    was_read = False

    def __getitem__(self, key: str) -> str:
        self.was_read = True
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.was_read = True
        return super().get(key, default)


@functools.cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop serves a process, since async clients are bound to theirs.

    It runs in a thread of its own, since a notebook's main thread already runs a loop.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async rewards", daemon=True).start()
    return loop
