"""Reward models that score a completion's text: a user's function, and four that are built in."""

import inspect
import math
import numbers
import pkgutil
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from torch import Tensor

from ding.config.settings import REQUIRED, setting
from ding.core.errors import InputError, RunError, describe
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch, Columns
from ding.llm.policy import SCORE
from ding.llm.prompts import Row, column_name
from ding.reward_model.base import Annotator, Needs, RewardConfig, RewardModel

Scores = Sequence[float | None]
_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?")


@dataclass(frozen=True, kw_only=True)
class VerifierConfig(RewardConfig):
    no_effect = ()

    @property
    def needs(self) -> Needs:
        return Needs(text=True)


def functions_as_sections(main: dict[str, Any]) -> None:
    """In a main config's `reward_model`, a function stands for a section of type `function`."""
    section = main.get("reward_model")
    if callable(section) or isinstance(section, list | tuple):
        entries = [section] if callable(section) else section
        main["reward_model"] = [entry if isinstance(entry, Mapping) else {"function": entry} for entry in entries]
    for entry in main["reward_model"] if isinstance(main.get("reward_model"), list) else [section]:
        if isinstance(entry, dict) and "function" in entry:
            entry.setdefault("type", "function")


def verifier_mismatches(rewards: Sequence[tuple[str, str, RewardConfig]], is_given: bool) -> list[str]:
    """What keeps these (key, type, config) from being the reward of a policy that learns from prompts."""
    if not is_given:
        return ["reward_model is missing. It is a function that scores completions, or a list of them."]
    verifiers = ", ".join(name for name, model in REWARD_MODEL_REGISTRY.items() if issubclass(model, Verifier))
    return [
        f"{key}.type {kind!r} cannot score text. Choose from: {verifiers}."
        for key, kind, config in rewards
        if not config.needs.text
    ]


C = TypeVar("C", bound=VerifierConfig)


class Verifier(RewardModel[C]):
    """Text is judged once, when it is sampled. A score of None counts as 0 beside another function's."""

    portable = capturable = False

    def check(self, rows: Sequence[Row]) -> None:
        """Refuse, before the run, rows that cannot be judged."""

    @abstractmethod
    def judge(self, rows: Sequence[Row], completions: list[str]) -> Scores: ...

    def annotator(self, of_run: bool = False) -> Annotator:
        def annotate(steps: Columns) -> Columns:
            scores = self.judge(steps["row"].tolist(), steps["completion"].tolist())
            return {SCORE + self.context.name: np.array(scores, np.float32)}

        return annotate

    def score(self, steps: Batch) -> Tensor:
        return steps[SCORE + self.context.name].nan_to_num(0)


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

    @property
    def own_name(self) -> str | None:
        return getattr(self.function, "__name__", None)


@REWARD_MODEL_REGISTRY.register("function")
class Function(Verifier[FunctionConfig]):
    """A function of your own, for language models. Its score for a completion is a number, or None."""

    Config = FunctionConfig

    def check(self, rows: Sequence[Row]) -> None:
        self._columns = list({name: None for row in rows for name in row.columns})

    def judge(self, rows: Sequence[Row], completions: list[str]) -> Scores:
        subject = f"The reward function {self.context.name}"
        try:
            found = self._call(rows, completions)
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

    def _call(self, rows: Sequence[Row], completions: list[str]) -> Any:
        """It is given the columns that it takes, and `prompts` by name unless that comes first."""
        function, prompts = self.config.function, [row.prompt for row in rows]
        parameters = inspect.signature(function).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        first = [prompts, completions]
        named: dict[str, Any] = {name: [row.columns.get(name) for row in rows] for name in self._columns}
        if "completions" in list(parameters)[:1] or "prompts" in list(parameters)[1:]:
            first, named = [], named | {"prompts": prompts, "completions": completions}
        named = {name: value for name, value in named.items() if name not in list(parameters)[: len(first)]}
        return function(*first, **{name: value for name, value in named.items() if takes_all or name in parameters})


@dataclass(frozen=True, kw_only=True)
class AnswerConfig(VerifierConfig):
    answer_column: str = setting("column", "answer", "The column of right answers. A row without one is not scored.")


A = TypeVar("A", bound=AnswerConfig)


class AnswerVerifier(Verifier[A]):
    @abstractmethod
    def agrees(self, completion: str, answer: Any) -> bool: ...

    def answer(self, row: Row) -> Any:
        wanted = column_name(self.config.answer_column)
        return next((value for name, value in row.columns.items() if column_name(name) == wanted), None)

    def check(self, rows: Sequence[Row]) -> None:
        if all(self.answer(row) is None for row in rows):
            name, known = self.config.answer_column, ", ".join(rows[0].columns) or "none"
            raise InputError(f"{self.context.name} needs a column {name!r}. Those of {rows[0].place} are: {known}.")

    def judge(self, rows: Sequence[Row], completions: list[str]) -> Scores:
        pairs = zip(completions, map(self.answer, rows), strict=True)
        return [None if answer is None else self.agrees(completion, answer) for completion, answer in pairs]


@dataclass(frozen=True, kw_only=True)
class ExactMatchConfig(AnswerConfig):
    ignore_case: bool = setting("ignore_case", False, "Letter case makes no difference.")


@REWARD_MODEL_REGISTRY.register("exact_match")
class ExactMatch(AnswerVerifier[ExactMatchConfig]):
    """1 for a completion that is the answer, but for white space around it."""

    Config = ExactMatchConfig

    def agrees(self, completion: str, answer: Any) -> bool:
        said, right = completion.strip(), str(answer).strip()
        return said.casefold() == right.casefold() if self.config.ignore_case else said == right


@dataclass(frozen=True, kw_only=True)
class NumericConfig(AnswerConfig):
    position: Literal["last", "first"] = setting("position", "last", "Which number of a completion is its answer.")
    tolerance: float = setting("tolerance", 1e-6, "The largest difference that counts as right.", at_least=0)


@REWARD_MODEL_REGISTRY.register("numeric")
class Numeric(AnswerVerifier[NumericConfig]):
    """1 for a completion whose last number is the answer. In a completion, commas group thousands."""

    Config = NumericConfig

    def check(self, rows: Sequence[Row]) -> None:
        super().check(rows)
        for row in rows:
            if (answer := self.answer(row)) is not None and not math.isfinite(_value(answer)):
                raise InputError(f"{row.place}: {self.config.answer_column} is {answer!r}, which is not a number.")

    def agrees(self, completion: str, answer: Any) -> bool:
        said = _NUMBER.findall(completion.replace("\N{MINUS SIGN}", "-"))
        index = -1 if self.config.position == "last" else 0
        return bool(said) and abs(_value(said[index]) - _value(answer)) <= self.config.tolerance


def _value(number: Any) -> float:
    """NaN for what is no number. A comma that cannot be grouping thousands is a decimal mark."""
    text = str(number).strip().replace("\N{MINUS SIGN}", "-")
    groups = re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text)
    try:
        return float(text.replace(",", "" if groups else "."))
    except ValueError:
        return math.nan


def _pattern(value: Any) -> str:
    try:
        re.compile(value + "")
    except (re.error, TypeError) as error:
        raise ValueError(f"must be a regular expression, as text, not {value!r} ({error})") from None
    return value


@dataclass(frozen=True, kw_only=True)
class RegexConfig(VerifierConfig):
    pattern: str = setting("pattern", REQUIRED, "A regular expression.", _pattern)
    whole: bool = setting("whole", False, "It must match all of the completion, but for white space around it.")


@REWARD_MODEL_REGISTRY.register("regex")
class Regex(Verifier[RegexConfig]):
    """1 for a completion that holds a match."""

    Config = RegexConfig

    def judge(self, rows: Sequence[Row], completions: list[str]) -> Scores:
        pattern = re.compile(self.config.pattern)
        return [bool(pattern.fullmatch(t.strip()) if self.config.whole else pattern.search(t)) for t in completions]


@dataclass(frozen=True, kw_only=True)
class LengthConfig(VerifierConfig):
    target: int = setting("target", 0, "The best length, in characters.", at_least=0)
    scale: float = setting("scale", 100.0, "The distance from it that costs 1.", above=0)


@REWARD_MODEL_REGISTRY.register("length")
class Length(Verifier[LengthConfig]):
    """Minus a completion's distance from a length."""

    Config = LengthConfig

    def judge(self, rows: Sequence[Row], completions: list[str]) -> Scores:
        return [-abs(len(text) - self.config.target) / self.config.scale for text in completions]
