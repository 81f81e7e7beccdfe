"""A reward from choices between segments (Christiano et al., 2017), with exploration first (Lee et al., 2021)."""

import os
import re
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding.config.settings import REQUIRED, default, parse_function, setting
from ding.core.errors import InputError, RunError
from ding.core.observations import Packer, has_images, is_nested, packed_shape
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos, as_steps
from ding.data.demos.checks import load_for_env
from ding.data.replay.view import ReplayView
from ding.distributed import ranks
from ding.reward_model.base import Context, Needs, RunServices
from ding.reward_model.comparison.base import ComparisonConfig, ComparisonModel
from ding.reward_model.comparison.labels import SAVED, Labels, digest_of
from ding.reward_model.comparison.page import PageTeacher, require_server
from ding.reward_model.comparison.segments import SegmentPool
from ding.reward_model.comparison.taught import Progress
from ding.reward_model.comparison.teachers import EnvTeacher, FunctionTeacher, Teacher
from ding.utils.files import user_path
from ding.utils.log import logger
from ding.utils.run_folder import RunFolder

CANDIDATES = 10
"""Pairs that are drawn for each one that is asked."""

_POOL_STEPS, _POOL_STEPS_OF_IMAGES = 20_000, 4000
_NEIGHBOURS = 256  # the states that novelty is measured from
_RECENT = 50  # the labels that held-out accuracy is taken over


def _parse_teacher(value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and re.fullmatch(r"env|page|[\w.<>]{2,}:[\w.<>]+", value)):
        return value
    if isinstance(value, str | os.PathLike) and value:
        return user_path(value)
    raise ValueError(f"must be 'env', 'page', a function or a file of labels, not {value!r:.60}")


def _parse_paths(value: Any) -> Any:
    return tuple(map(_parse_path, value)) if isinstance(value, list | tuple) else _parse_path(value)


def _parse_path(value: Any) -> Path:
    if isinstance(value, str | os.PathLike) and value:
        return user_path(value)
    raise ValueError(f"must be a path or a list of paths, not {value!r:.60}")


@dataclass(frozen=True, kw_only=True)
class PreferenceConfig(ComparisonConfig):
    teacher: Any = setting(
        "teacher", REQUIRED, "Who answers: `env`, `page`, a function, or a file of earlier labels.", _parse_teacher
    )
    labels: int = setting("labels", 200, "The most pairs that are asked.", at_least=0)
    labels_path: Any = setting(
        "labels_path", None, "An earlier run, its `labels.db`, or a list of these, to start from.", _parse_paths
    )
    questions: int = setting("questions", 10, "Pairs that are asked at a time.", at_least=1)
    ask_every: int = setting("ask_every", 1000, "Env steps between one set of questions and the next.", at_least=1)
    explore_steps: int = setting(
        "explore_steps", 2000, "Env steps before the first questions, in which novelty is paid.", at_least=0
    )
    segment_length: int = setting("segment_length", 50, "Steps in a segment, or the time limit if less.", at_least=1)
    update_per_collect: int = setting("update_per_collect", 100, "Updates each time that it trains.", at_least=1)
    teacher_error: float = setting(
        "teacher_error", 0.0, "The chance that the `env` teacher gives the opposite answer.", at_least=0, at_most=1
    )
    prompt: str = setting("prompt", "Which is better?", "The question on the page.")
    port: int = setting("port", 0, "The page's port on 127.0.0.1. 0 takes a free one.", at_least=0, below=65536)
    expert_data_path: Any = default(None, "Demonstrations, which count as better than a random policy's steps.")

    @property
    def needs(self) -> Needs:
        return replace(super().needs, new_steps=True)

    @property
    def earlier_labels(self) -> list[Path]:
        """The label files of earlier runs, each listed once."""
        listed = self.labels_path if isinstance(self.labels_path, tuple) else (self.labels_path,)
        paths = [path for path in (self.teacher, *listed) if isinstance(path, Path)]
        files = [RunFolder(path).labels() if path.is_dir() else path for path in paths]
        return list({file.resolve(): file for file in files}.values())

    @property
    def input_files(self) -> dict[str, Any]:
        return {"expert_data_path": self.expert_data_path} if self.expert_data_path else {}

    def read_input(self, spec: EnvSpec) -> Demos | None:
        return self.expert_data_path and load_for_env(self.expert_data_path, spec, columns=self.columns)

    def length(self, spec: EnvSpec) -> int:
        return min(self.segment_length, spec.horizon or self.segment_length)

    def problems(self) -> list[str]:
        if self.teacher_error and self.teacher != "env":
            return ["teacher_error needs teacher='env'. For the mistakes of another teacher, see assumed_error."]
        return []

    def mismatches(self, spec: EnvSpec) -> list[str]:
        if ranks.place.size > 1:
            return ["type 'preference' has one teacher and one file of labels, so it cannot go with policy.multi_gpu."]
        try:
            if self.teacher == "page":
                require_server()
            elif self.teacher != "env" and not isinstance(self.teacher, Path):
                parse_function(self.teacher)
            for file in self.earlier_labels:
                _read_labels(file, spec, self.length(spec))
        except InputError as error:
            return [f"teacher or labels_path cannot be used: {error}"]
        except ValueError as error:
            return [f"teacher {error}."]
        return []


def _read_labels(file: Path, spec: EnvSpec, length: int) -> list[tuple[Columns, float]]:
    with closing(Labels(file, must_exist=True)) as labels:
        found = [(labels.pair(question), label) for question, label in labels.answers() if label is not None]
    if not found:
        raise InputError(f"{file} holds no labels.")
    _require_fit(file, [pair for pair, _ in found], spec, length)
    return found


def _is_action(packed: np.ndarray, space: Any) -> bool:
    return space.contains(Packer(space).unpack_action(packed) if is_nested(space) else np.asarray(packed))


def _require_fit(file: Path, pairs: list[Columns], spec: EnvSpec, length: int) -> None:
    obs = Packer(spec.observation_space).pack_one(spec.observation_space.sample())
    actions = np.concatenate([pair["action"][pair["valid"]] for pair in pairs])
    if pairs[0]["obs"].shape[2:] != obs.shape[1:] or not all(
        extreme.shape == packed_shape(spec.action_space) and _is_action(extreme, spec.action_space)
        for extreme in (actions.min(0), actions.max(0))
    ):
        raise InputError(f"{file} holds labels of an env with other spaces than {spec.name}.")
    if (theirs := pairs[0]["valid"].shape[1]) != length:
        raise InputError(f"{file} holds segments of {theirs} steps. Set reward_model.segment_length={theirs}.")


@REWARD_MODEL_REGISTRY.register("preference")
class Preference(ComparisonModel[PreferenceConfig]):
    """Learns from a teacher's choices between pairs of segments, and asks where its ensemble disagrees most."""

    Config = PreferenceConfig

    def __init__(self, config: PreferenceConfig, context: Context) -> None:
        super().__init__(config, context)
        self._length = config.length(self.spec)
        capacity = (_POOL_STEPS_OF_IMAGES if has_images(self.spec.observation_space) else _POOL_STEPS) // self._length
        self.pool = self.running_state["pool"] = SegmentPool(self._length, max(capacity, 16))
        self.teacher: Teacher | None = None
        self._is_trained = self.keep("is_trained", torch.zeros(()))
        self._neighbours = self.keep("neighbours", torch.zeros(_NEIGHBOURS, min(self.features.state_size, 256)))
        self._given: list[tuple[Columns, float]] = []  # from earlier runs and from demonstrations
        self._given_digests: set[str] = set()
        self._pairs: dict[int, Columns] = {}  # by question, as far as they have been read

        self._steps, self._next_questions, self._next_training = 0, config.explore_steps, 0
        self._asked: list[int] = []
        self._learned: list[list[Any]] = []  # the questions and labels that it was last trained on
        self._agreed: list[bool] = []  # with each label, before it was trained on it
        names = "_steps", "_next_questions", "_next_training", "_asked", "_learned", "_agreed"
        self._progress = self.running_state["progress"] = Progress(self, *names)

    def set_demos(self, demos: Demos) -> None:
        """Labels each demonstration segment as better than a random policy's segment (Ibarz et al., 2018)."""
        pools = [SegmentPool(self._length, 200) for _ in range(2)]
        pools[0].add(self.context.random_steps)
        pools[1].add({name: column[:, None] for name, column in as_steps(demos).items()})
        if not all(pools):
            raise InputError(f"No demonstration has the {self._length} steps of reward_model.segment_length.")
        for row in range(len(pools[1])):
            sides = pools[0].take(np.array(row % len(pools[0]))), pools[1].take(np.array(row))
            self._given.append(({name: np.stack([side[name] for side in sides]) for name in SAVED}, 1.0))

    def open(self, services: RunServices) -> None:
        config = self.config
        services.resources.callback(self._warn_if_untaught)
        own, asks = services.folder.labels(self.context.name), not isinstance(config.teacher, Path)
        for file in config.earlier_labels:
            if not (asks and file.resolve() == own.resolve()):  # the teacher has those already
                self._given += (examples := _read_labels(file, self.spec, self._length))
                self._progress.watch_earlier(file, examples)
        self._given_digests = {digest_of(pair) for pair, _ in self._given}
        if not asks:
            return
        labels = services.resources.enter_context(closing(Labels(own)))
        self._progress.watch_own(labels, may_undo=config.teacher == "page")
        if questions := labels.questions():
            _require_fit(own, [labels.pair(questions[0])], self.spec, self._length)
        if config.teacher == "page":
            page = PageTeacher(labels, config, self.spec, self.pool, services.film)
            self.teacher = services.resources.enter_context(page)
        elif config.teacher == "env":
            self.teacher = EnvTeacher(labels, config.teacher_error, self.runtime.seed)
        else:
            self.teacher = FunctionTeacher(labels, parse_function(config.teacher), self.spec)

    def is_waiting(self) -> bool:
        """Whether new questions are due while a person has yet to answer the last two sets."""
        is_due = self._steps >= self._next_questions
        return self.teacher is not None and self.teacher.wait_if(is_due)

    def observe_round(self, steps: Columns) -> None:
        self.pool.add(steps)
        self._steps += steps["first"].size

    def score(self, steps: Batch) -> Tensor:
        """Until there is a label, it pays for the distance to the nearest of some states that have been seen."""
        state = self._place(steps["obs"])
        squares = (
            state.square().sum(-1, keepdim=True) - 2 * state @ self._neighbours.T + self._neighbours.square().sum(-1)
        )
        novelty = (squares.amin(-1).clamp(min=0) / state.shape[-1]).sqrt().tanh()
        return torch.where(self._is_trained > 0, super().score(steps), novelty)

    def train(self, replay: ReplayView) -> Batch:
        config, metrics = self.config, {}
        if self.teacher and config.labels and self._steps >= self._next_questions and self.pool.is_starved:
            raise RunError(
                f"The episodes are truncated before the {self._length} steps of reward_model.segment_length, so there "
                "is nothing to ask about. Lower it."
            )
        is_due = self._steps >= self._next_questions and len(self.pool) > 1
        if is_due and not (self.teacher and self.teacher.is_behind):
            self._next_questions = self._steps + config.ask_every
            self._ask()
            self._next_training = 0
        if self._steps >= self._next_training:
            self._next_training = self._steps + max(config.ask_every // 4, 1)
            metrics = self._learn()
            if not self._is_trained:
                self._neighbours.copy_(self._place(replay.sample(_NEIGHBOURS, ["obs"])["obs"]))
        return {name: torch.as_tensor(value, dtype=torch.float32) for name, value in metrics.items()}

    def _warn_if_untaught(self) -> None:
        if self._steps and not self._is_trained:
            logger.warning("The reward %r has learned from no label, so it pays for novelty alone.", self.context.name)

    def _place(self, obs: Tensor) -> Tensor:
        """The features that novelty is measured in: the standardised observation, thinned evenly if it is large."""
        size = self._neighbours.shape[1]
        return self.features.state(obs)[..., :: self.features.state_size // size][..., :size]

    def _ask(self) -> None:
        if (teacher := self.teacher) is None:
            return
        asked = len(self._asked) if teacher.answers_at_once else len(teacher.labels)
        if (count := min(self.config.questions, self.config.labels - asked)) <= 0:
            return
        first = self.rng.integers(len(self.pool), size=CANDIDATES * count)
        rows = np.stack([first, (first + self.rng.integers(1, len(self.pool), len(first))) % len(self.pool)], 1)
        if self._is_trained and self.config.ensemble_size > 1:
            with torch.no_grad():
                parts = [self.differences(self.pool.take(part)) for part in np.array_split(rows, CANDIDATES)]
            rows = rows[np.argsort(-torch.cat(parts, 1).sigmoid().std(0).cpu().numpy(), kind="stable")]
        # A resumed run comes to the questions that it asked after its checkpoint, and finds them answered.
        # If it has taken another course, it uses them in place of new ones.
        is_ahead = teacher.answers_at_once and len(teacher.labels) > len(self._asked)
        ahead = sorted(set(teacher.labels.questions()) - set(self._asked)) if is_ahead else []
        for row in rows:
            known = teacher.labels.find(pair := self.pool.take(row))
            if known in ahead or (known is None and not self._has_been_asked(row, teacher)):
                self._asked.append(ahead[0] if ahead and known is None else teacher.ask(pair))
                ahead = [question for question in ahead if question != self._asked[-1]]
                if not (count := count - 1):
                    break

    def _has_been_asked(self, row: np.ndarray, teacher: Teacher) -> bool:
        """Whether this pair was asked with its sides swapped, or in an earlier run."""
        pair, swapped = self.pool.take(row), self.pool.take(row[::-1])
        is_given = not self._given_digests.isdisjoint(map(digest_of, (pair, swapped)))
        return is_given or teacher.labels.find(swapped) is not None

    def _labelled(self) -> list[list[Any]]:
        """Questions and their labels. A teacher who answers at once may have got ahead of a resumed run."""
        if (teacher := self.teacher) is None:
            return []
        asked = set(self._asked) if teacher.answers_at_once else teacher.labels.digests
        answers = teacher.labels.answers()
        return [[question, label] for question, label in answers if label is not None and question in asked]

    def _learn(self) -> dict[str, Any]:
        labelled = self._labelled()
        if (labelled == self._learned and self._is_trained) or not (labelled or self._given):
            return {}
        learned, given = dict(self._learned), len(self._given)
        new = [self._example(question, label) for question, label in labelled if learned.get(question) != label]
        if new and self._is_trained:
            self._agreed = [*self._agreed, *self.agreement(*_stacked(new)).tolist()][-_RECENT:]
        for pair, _ in new if self._is_trained else self._given + new:
            self.rescale(pair["obs"][pair["valid"]])
        count = given + len(labelled)
        for _ in range(self.config.update_per_collect * (1 if self._is_trained else 1 + count // 20)):
            rows = self.rng.integers(count, size=self.config.batch_size)
            chosen = [self._given[row] if row < given else self._example(*labelled[row - given]) for row in rows]
            loss = self.update(*_stacked(chosen))
        self._learned = labelled
        self._is_trained.fill_(1)
        accuracy = {"held_out_accuracy": np.mean(self._agreed)} if self._agreed else {}
        if len(self._asked) >= self.config.labels and self._agreed:
            logger.info(
                "The reward has %d labels, and foresaw %.0f%% of the last ones.",
                len(labelled),
                100 * np.mean(self._agreed),
            )
        return {"loss": loss, "labels": len(labelled), **accuracy}

    def _example(self, question: float, label: float) -> tuple[Columns, float]:
        assert self.teacher is not None
        if question not in self._pairs:
            self._pairs[int(question)] = self.teacher.labels.pair(int(question))
        return self._pairs[int(question)], label


def _stacked(examples: list[tuple[Columns, float]]) -> tuple[Columns, np.ndarray]:
    pairs, labels = zip(*examples, strict=True)
    return {name: np.stack([pair[name] for pair in pairs]) for name in ("obs", "action", "valid")}, np.array(labels)
