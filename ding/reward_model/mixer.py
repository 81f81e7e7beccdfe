"""Weighs the env's reward and any number of models. It is all that the training loop sees of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from ding.accel.runtime import Runtime
from ding.core.errors import RunError
from ding.core.teams import REWARD_OFFSETS
from ding.core.types import Batch, Columns
from ding.data.demos.base import known_transitions
from ding.data.replay.recorded import Mixed, Recorded, one_env
from ding.data.replay.ring import Replay, RingReplay
from ding.data.replay.storage import StoredSteps
from ding.data.replay.view import ReplayView
from ding.reward_model.base import Annotator, RunServices
from ding.reward_model.env import EnvReward
from ding.reward_model.terms import CustomTerm, Term


class Mixer:
    def __init__(self, terms: Sequence[Term], runtime: Runtime) -> None:
        self.terms = terms
        self.learned = [term for term in terms if not isinstance(term.model, EnvReward)]
        self._training = [term for term in self.learned if not term.frozen]
        self._built_in = [term for term in self._training if not isinstance(term, CustomTerm)]
        self._custom = any(isinstance(term, CustomTerm) for term in terms)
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
        if self._custom:
            assert isinstance(replay, StoredSteps)
            replay.with_episode_ids = True
        for term in self._training:
            if share := term.model.config.needs.expert_share:
                assert term.demos is not None and isinstance(replay, RingReplay)
                steps = one_env(known_transitions(term.demos, term.model.context.bootstraps_ends))
                replay = Mixed(replay, Recorded(steps, replay.plan, term.model.rng, replay.to_tensor), share)
        return replay

    def open(self, services: RunServices) -> None:
        for term in self._built_in:
            term.model.open(services)

    def is_waiting(self) -> bool:
        return any(term.model.is_waiting() for term in self._built_in)

    def observe(self, steps: Columns) -> Columns:
        """The steps as they are to be stored."""
        self.show(steps := self._annotate(steps) if self.learned else steps)
        return steps

    def show(self, steps: Columns) -> None:
        """Let the models see steps that have their columns."""
        for term in self._training:
            term.observe(steps)

    def train(self, replay: ReplayView | None) -> Batch:
        if replay is None:
            return {}
        return {f"{term.name}/{k}": value for term in self._training for k, value in term.train(replay).items()}

    def score(self, window: Batch) -> Batch:
        """The window with its `reward`, and its `intrinsic_reward` where a bonus has its own critic."""
        if self._plain:
            return window | {"reward": window["env_reward"]}
        totals = self._score(window)
        if self._custom and not totals["reward"].isfinite().all():
            with torch.no_grad():
                faulty = [type(term.model).__name__ for term in self.learned if not term.score(window).isfinite().all()]
            raise RunError(f"{' and '.join(faulty) or 'The reward model'} gave a NaN or infinite reward.")
        # Where the env's reward is hidden, so is how it differs between a team's agents.
        return {name: column for name, column in window.items() if name != REWARD_OFFSETS} | totals

    @torch.no_grad()
    def rewards(self, steps: Batch) -> Batch:
        totals: Batch = {}
        for term in self.terms:
            for column, part in zip((term.column, REWARD_OFFSETS), term.score_agents(steps), strict=True):
                if part is not None:
                    part = part if term.weight == 1 else term.weight * part
                    totals[column] = totals[column] + part if column in totals else part
        if "reward" not in totals:
            totals["reward"] = torch.zeros_like(steps["env_reward"])
        return totals

    def shared_tensors(self) -> Iterator[torch.Tensor]:
        """What several learners must copy from the first, since no averaged gradient keeps it equal."""
        for term in self.learned:
            yield from term.shared_tensors()

    def state_dict(self) -> dict[str, dict]:
        return {term.name: term.state_dict() for term in self.learned}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for term in self.learned:
            term.load_state_dict(state[term.name])


def unique_names(names: Iterable[str]) -> Iterator[str]:
    """The second `gail` of a list is `gail_2`."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}_{seen[name]}"
