"""Weighs the env's reward and any number of models. It is all that the training loop sees of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from ding.accel.runtime import Runtime
from ding.core.state import Parts, as_arrays, as_tensors
from ding.core.types import Batch, Columns, Sampler
from ding.data.replay.expert_mix import ExpertMix
from ding.data.replay.ring import Replay, RingReplay
from ding.reward_model.base import Annotator, RewardModel
from ding.reward_model.env import EnvReward
from ding.reward_model.imitation.base import ImitationModel


@dataclass(frozen=True)
class Term:
    """One part of the reward."""

    kind: str  # the registered type
    model: RewardModel
    weight: float
    frozen: bool = False

    @property
    def name(self) -> str:
        return self.model.context.name

    @cached_property
    def column(self) -> str:
        """The column of a window that its scores are added to."""
        return "intrinsic_reward" if self.model.config.needs.second_critic and not self.frozen else "reward"

    @property
    def parts(self) -> Parts:
        return Parts({"model": self.model.model, **self.model.training_state})


class Mixer:
    def __init__(self, terms: Sequence[Term], runtime: Runtime) -> None:
        self.terms = terms
        self.learned = [term for term in terms if not isinstance(term.model, EnvReward)]
        self._training = [term for term in self.learned if not term.frozen]
        self._plain = not self.learned and [term.weight for term in terms] == [1]
        self._annotate = self.annotator(of_run=True)
        captured = self.learned and all(term.model.capturable for term in terms)
        self._score = runtime.capture(self.rewards) if captured else self.rewards

    def annotator(self, of_run: bool = False) -> Annotator:
        """Returns the steps that it is given, with the columns that the models add."""
        annotators = [term.model.annotator(of_run) for term in self.learned]
        return lambda steps: steps | {name: column for add in annotators for name, column in add(steps).items()}

    def wrap(self, replay: Replay) -> Replay:
        """The replay that the policy draws from."""
        for term in self._training:
            if share := term.model.config.needs.expert_share:
                assert isinstance(term.model, ImitationModel) and isinstance(replay, RingReplay)
                replay = ExpertMix(replay, term.model.demos, share, term.model.rng, term.model.runtime.tensor)
        return replay

    def observe(self, steps: Columns) -> Columns:
        """The steps as they are to be stored."""
        for term in self._training:
            term.model.observe(steps)
        return self._annotate(steps)

    def train(self, sample: Sampler) -> Batch:
        return {f"{term.name}/{k}": value for term in self._training for k, value in term.model.train(sample).items()}

    def score(self, window: Batch) -> Batch:
        """The window with its `reward`, and its `intrinsic_reward` where a bonus has its own critic."""
        return window | ({"reward": window["env_reward"]} if self._plain else self._score(window))

    @torch.no_grad()
    def rewards(self, steps: Batch) -> Batch:
        totals: Batch = {}
        for term in self.terms:
            part, column = term.model.score(steps), term.column
            part = part if term.weight == 1 else term.weight * part
            totals[column] = totals[column] + part if column in totals else part
        if "reward" not in totals:
            totals["reward"] = torch.zeros_like(steps["env_reward"])
        return totals

    def shared_tensors(self) -> Iterator[torch.Tensor]:
        """What several learners must copy from the first, since no averaged gradient keeps it equal."""
        for term in self.learned:
            yield from term.model.model.buffers()

    def state_dict(self) -> dict[str, dict]:
        return {
            term.name: {
                **term.parts.state_dict(),
                "running": as_tensors({name: part.state_dict() for name, part in term.model.running.items()}),
            }
            for term in self.learned
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for term in self.learned:
            term.parts.load_state_dict(state[term.name])
            for name, part in term.model.running.items():
                part.load_state_dict(as_arrays(state[term.name]["running"][name]))


def unique_names(names: Iterable[str]) -> Iterator[str]:
    """The second `gail` of a list is `gail_2`."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}_{seen[name]}"
