"""The teachers of the `preference` model, which say which of two segments is better."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ding.core.errors import RunError
from ding.core.observations import Packer
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.reward_model.comparison.labels import Labels


class Teacher(ABC):
    """Answers questions about pairs of segments, and keeps both in `labels`."""

    answers_at_once: ClassVar[bool] = False

    def __init__(self, labels: Labels) -> None:
        self.labels = labels

    @abstractmethod
    def ask(self, pair: Columns) -> int:
        """Returns the question's number."""

    @property
    def is_behind(self) -> bool:
        """Whether so many questions are open that no more should be asked."""
        return False

    def wait_if(self, is_due: bool) -> bool:
        """Whether the run is to wait for answers, given whether new questions are due."""
        return False


class Script(Teacher):
    """A scripted teacher, which answers at once."""

    answers_at_once = True

    def ask(self, pair: Columns) -> int:
        """A question that was answered before the run was resumed is not asked again."""
        question = self.labels.ask(pair)
        if question in self.labels.unanswered():
            self.labels.answer(question, self.judge(pair, question))
        return question

    @abstractmethod
    def judge(self, pair: Columns, question: int) -> float | None:
        """0 or 1 for the better segment, 0.5 for a tie, or None."""


class EnvTeacher(Script):
    """Goes by the env's reward, and gives the opposite answer with a chance of `error`."""

    def __init__(self, labels: Labels, error: float, seed: int) -> None:
        super().__init__(labels)
        self._error, self._seed = error, seed

    def judge(self, pair: Columns, question: int) -> float:
        left, right = (pair["env_reward"] * pair["valid"]).sum(1)
        label = 0.5 if left == right else float(right > left)
        return 1 - label if np.random.default_rng([self._seed, question]).random() < self._error else label


class FunctionTeacher(Script):
    def __init__(self, labels: Labels, function: Callable[..., Any], spec: EnvSpec) -> None:
        super().__init__(labels)
        self._function, self._spec = function, spec

    def judge(self, pair: Columns, question: int) -> float | None:
        answer = self._function(*(segment_for_users(pair, side, self._spec) for side in (0, 1)))
        if answer is None:
            return None
        if not isinstance(answer, numbers.Real | np.bool_) or float(answer) not in (0, 0.5, 1):
            raise RunError(f"reward_model.teacher must return 0, 1, 0.5 or None, not {answer!r:.60}.")
        return float(answer)


def segment_for_users(pair: Columns, side: int, spec: EnvSpec) -> Columns:
    """A copy, without padding, and with the parts of a Dict or Tuple as records."""
    spaces = {"obs": spec.observation_space, "action": spec.action_space, "next_obs": spec.observation_space}
    return {name: Packer(space).unpack(pair[name][side][pair["valid"][side]]) for name, space in spaces.items()}
