"""The reward model `function`: a user's own, written for ding or for TRL."""

import asyncio
import inspect
import numbers
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

from ding.config.settings import REQUIRED, setting
from ding.core.errors import RunError, describe
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Columns
from ding.llm.prompts import Row
from ding.llm.verifiers import Scores, Verifier, VerifierConfig


def _function(value: Any) -> Callable[..., Any]:
    try:
        function = pkgutil.resolve_name(value) if isinstance(value, str) else value
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"is {value!r}, which cannot be imported: {describe(error)}") from None
    if not callable(function):
        raise ValueError(f"must be a function, or its `module:name`, not {value!r}")
    return function


@dataclass(frozen=True, kw_only=True)
class FunctionConfig(VerifierConfig):
    function: Callable[..., Any] = setting(
        "function", REQUIRED, "`(prompts, completions, **columns) -> scores`, or its `module:name`.", _function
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
        messages = [[{"role": "assistant", "content": text}] for text in texts]
        try:
            return self._call(rows, messages if self._form == "messages" else texts, ids)
        except (TypeError, AttributeError, IndexError) as on_text:
            if self._form or all(isinstance(row.prompt, str) for row in rows):
                raise
            try:
                found = self._call(rows, messages, ids)
            except Exception as on_messages:  # the user's function can raise anything
                raise RuntimeError(f"{describe(on_text)} on text, and {describe(on_messages)} on messages") from on_text
        self._form = "messages"
        return found

    def _call(self, rows: Sequence[Row], completions: list[Any], ids: list[list[int]] | None) -> Any:
        """It is given the columns that it takes, and `prompts` by name unless that comes first."""
        function, prompts = self.config.function, [row.prompt for row in rows]
        parameters = inspect.signature(function).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        first = [prompts, completions]
        named: dict[str, Any] = {name: [row.columns.get(name) for row in rows] for name in self._columns}
        order = list(parameters)
        if "completions" in order[:1] or "prompts" in order[1:] or "completion_ids" in order[:2]:
            first, named = [], named | {"prompts": prompts, "completions": completions}
        named = {name: value for name, value in named.items() if name not in order[: len(first)]}
        named = {name: value for name, value in named.items() if takes_all or name in parameters}
        found = function(*first, **({"completion_ids": ids} if "completion_ids" in parameters else {}) | named)
        return _awaited(found) if inspect.iscoroutine(found) else found


def _awaited(coroutine: Any) -> Any:
    """In a thread of its own, since a notebook's already runs an event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()
