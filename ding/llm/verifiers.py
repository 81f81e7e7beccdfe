"""Reward models that score a completion's text: what they share, and the simple ones."""

import math
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from torch import Tensor

from ding.config.settings import REQUIRED, setting
from ding.core.errors import InputError
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch, Columns
from ding.llm.answers import as_number, final_answer, numbers_in
from ding.llm.policy import SCORE
from ding.llm.prompts import Row, column_name
from ding.reward_model.base import Annotator, Needs, RewardConfig, RewardModel

Scores = Sequence[float | None]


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

    def judge(self, rows: Sequence[Row], completions: list[str]) -> Scores:
        raise NotImplementedError

    def scores(self, steps: Columns) -> Scores:
        """One that needs more than the text supplies this, in place of `judge`."""
        return self.judge(steps["row"].tolist(), steps["completion"].tolist())

    def annotator(self, of_run: bool = False) -> Annotator:
        def annotate(steps: Columns) -> Columns:
            column = SCORE + self.context.name  # resampling has scored the steps already
            return {} if column in steps else {column: np.array(self.scores(steps), np.float32)}

        return annotate

    def score(self, steps: Batch) -> Tensor:
        return steps[SCORE + self.context.name].nan_to_num(0)


@dataclass(frozen=True, kw_only=True)
class AnswerConfig(VerifierConfig):
    answer_column: str = setting("column", "answer", "The column of right answers. A row without one is not scored.")


A = TypeVar("A", bound=AnswerConfig)


class AnswerVerifier(Verifier[A]):
    @abstractmethod
    def agrees(self, completion: str, answer: Any) -> bool | None: ...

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
    """1 for a completion whose last number is the answer. If it has a `\\boxed{}`, only that is read."""

    Config = NumericConfig

    def check(self, rows: Sequence[Row]) -> None:
        super().check(rows)
        for row in rows:
            if (answer := self.answer(row)) is not None and not math.isfinite(as_number(final_answer(str(answer)))):
                raise InputError(f"{row.place}: {self.config.answer_column} is {answer!r}, which is not a number.")

    def agrees(self, completion: str, answer: Any) -> bool:
        said, index = numbers_in(completion), -1 if self.config.position == "last" else 0
        return bool(said) and abs(said[index] - as_number(final_answer(str(answer)))) <= self.config.tolerance


def _pattern(value: Any) -> str:
    try:
        re.compile(value + "")
    except (re.error, TypeError) as error:
        raise ValueError(f"must be a regular expression, as text, not {value!r} ({error})") from None
    return value


@dataclass(frozen=True, kw_only=True)
class RegexConfig(VerifierConfig):
    pattern: str = setting("pattern", REQUIRED, "The regular expression to look for in each completion.", _pattern)
    whole: bool = setting(
        "whole", False, "The pattern must match the whole completion, apart from white space around it."
    )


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
    scale: float = setting(
        "scale", 100.0, "The difference from `target`, in characters, that costs a reward of 1.", above=0
    )


@REWARD_MODEL_REGISTRY.register("length")
class Length(Verifier[LengthConfig]):
    """Minus a completion's distance from a length."""

    Config = LengthConfig

    def judge(self, rows: Sequence[Row], completions: list[str]) -> Scores:
        return [-abs(len(text) - self.config.target) / self.config.scale for text in completions]


@dataclass(frozen=True, kw_only=True)
class OverlongConfig(VerifierConfig):
    ramp: int = setting("ramp", 0, "The penalty starts so many tokens before the limit, as in DAPO.", at_least=0)


@REWARD_MODEL_REGISTRY.register("overlong")
class Overlong(Verifier[OverlongConfig]):
    """-1 for a completion that `max_completion_length` cuts off."""

    Config = OverlongConfig

    def scores(self, steps: Columns) -> Scores:
        left, ramp = steps["completion_ids"].shape[1] - steps["length"], self.config.ramp
        return np.where(steps["is_cut"], -1, -np.maximum(ramp - left, 0) / max(ramp, 1)).tolist()
