"""Reward models that rest on another library: `math` on Math-Verify, and `classifier` on a model of the hub's."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import torch

from ding.config.settings import REQUIRED, setting
from ding.core.errors import InputError
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.llm.answers import final_answer
from ding.llm.model import pretrained
from ding.llm.prompts import Row
from ding.llm.verifiers import AnswerConfig, AnswerVerifier, Scores, Verifier, VerifierConfig
from ding.utils.extras import import_extra
from ding.utils.log import logger


@REWARD_MODEL_REGISTRY.register("math")
class Math(AnswerVerifier[AnswerConfig]):
    """1 where Math-Verify finds the right answer in a completion. It reads GSM8K's and MATH's as published."""

    Config = AnswerConfig

    def answer(self, row: Row) -> Any:
        found = super().answer(row)
        return row.columns.get("solution") if found is None and self.config.answer_column == "answer" else found

    def check(self, rows: Sequence[Row]) -> None:
        super().check(rows)
        sample = [row for row in rows[:: len(rows) // 50 + 1] if self.answer(row) is not None]
        if unread := [row for row in sample if not self._right(self.answer(row))]:
            logger.warning("%s: its answer cannot be read as maths, so such rows are not scored.", unread[0].place)

    def agrees(self, completion: str, answer: Any) -> bool | None:
        if not (right := self._right(answer)):
            return None
        said = re.sub(r"(?<![\w$])-\\?\$(?=\d)", "-", completion.replace("{,}", ","))  # it misreads both outside a box
        return self._library.verify(right, self._parsed(said), timeout_seconds=_patience())

    @property
    def _library(self) -> Any:
        return import_extra("math_verify", "math", "The reward model 'math'")

    def _right(self, answer: Any) -> list[Any]:
        text = f"{Decimal(str(answer)):f}" if isinstance(answer, float) else str(answer)  # in LaTeX, 2e-05 is 2e - 5
        return self._parsed(f"\\boxed{{{final_answer(text).strip('$')}}}")

    def _parsed(self, text: str) -> list[Any]:
        return self._library.parse(text, parsing_timeout=_patience())


def _patience() -> int | None:
    """In seconds, for one expression. The library times itself by a signal, which only the main thread can have."""
    return 5 if threading.current_thread() is threading.main_thread() else None


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig(VerifierConfig):
    name: str = setting("name", REQUIRED, "A sequence classifier: its name on the hub, or its folder.", str)
    label: str | None = setting("label", None, "The label whose probability is paid. Not for a model with one output.")
    with_prompt: bool = setting(
        "with_prompt", True, "The classifier reads the prompt too, and not the completion alone."
    )
    batch_size: int = setting("batch_size", 16, "Completions in one pass.", at_least=1)


@REWARD_MODEL_REGISTRY.register("classifier")
class Classifier(Verifier[ClassifierConfig]):
    """A Hugging Face sequence classifier's one output, or its probability of a label."""

    Config = ClassifierConfig

    def check(self, rows: Sequence[Row]) -> None:
        name, key = self.config.name, f"The name of {self.context.name}"
        self._tokenizer = pretrained("AutoTokenizer", name, key, truncation_side="left", padding_side="right")
        network, loading = pretrained("AutoModelForSequenceClassification", name, key, output_loading_info=True)
        if missing := sorted(loading["missing_keys"]):
            raise InputError(f"{name} is not a trained sequence classifier: it has no weights for {missing[0]}.")
        self._network = network.to(self.device).eval()
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._network.config.pad_token_id = self._tokenizer.pad_token_id
        self._labels = {label: index for index, label in self._network.config.id2label.items()}
        if len(self._labels) > 1 and self.config.label not in self._labels:
            raise InputError(
                f"{name} has several outputs. Set the reward's label to one of: {', '.join(self._labels)}."
            )

    @torch.no_grad()
    def judge(self, rows: Sequence[Row], completions: list[str]) -> Scores:
        scores: list[float] = []
        pairs = [self._text(row, completion) for row, completion in zip(rows, completions, strict=True)]
        for start in range(0, len(pairs), self.config.batch_size):
            texts, is_chat = zip(*pairs[start : start + self.config.batch_size], strict=True)
            options = {"padding": True, "truncation": True, "add_special_tokens": not all(is_chat)}
            inputs = self._tokenizer(list(texts), return_tensors="pt", return_token_type_ids=False, **options)
            scores += self._paid(self._network(**inputs.to(self.device)).logits.float()).tolist()
        return scores

    def _paid(self, logits: torch.Tensor) -> torch.Tensor:
        if len(self._labels) == 1:
            return logits[:, 0]
        are_independent = self._network.config.problem_type == "multi_label_classification"
        return (logits.sigmoid() if are_independent else logits.softmax(-1))[:, self._labels[self.config.label]]

    def _text(self, row: Row, completion: str) -> tuple[str, bool]:
        """And whether a chat template has given it its special tokens."""
        if not self.config.with_prompt:
            return completion or " ", False
        if isinstance(row.prompt, str):
            return row.prompt + completion, False
        messages = list(row.prompt)
        begun = messages.pop()["content"] if messages[-1]["role"] == "assistant" else ""
        messages.append({"role": "assistant", "content": begun + completion})
        if self._tokenizer.chat_template:
            return self._tokenizer.apply_chat_template(messages, tokenize=False), True
        return "\n".join(message["content"] for message in messages), False
