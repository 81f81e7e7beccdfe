"""What the cloner reads, how far it plans, and its head: first from the demonstrations, and then from trials."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from ding.imitation.evidence import Evidence
from ding.pipeline.ranking import DISTANCE
from ding.worker.evaluator import Outcome

CUE = 0.4
"""The least `Evidence.cue` that calls for a memory."""

MOSTLY = 0.9
"""The rate of success at which a policy does the task."""

_CELLS, _USUAL_CHUNK, _NOISE = 64, 8, 0.3
_CLEAR_GAIN = 0.7  # of an error
_NEGLIGIBLE = 0.05  # an error, as a share of the mean action's
_STEPS_AN_AXIS = 400  # that a flow needs
_CLEAR_DISTANCE, _CLEAR_DEVIATIONS, _ENOUGH_SUCCESS = 0.1, 2.0, 0.97


@dataclass(frozen=True)
class Design:
    """Values for keys under `policy.model`, each with its reason."""

    values: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def choosing(self, key: str, value: Any, reason: str) -> Self:
        return replace(self, values=self.values | {key: value}, reasons=self.reasons | {key: reason})


class Score(NamedTuple):
    """Of a trial. It holds no return, so no design can depend on the env's reward."""

    episodes: int
    distance: float
    success: float | None  # None where the env does not tell
    is_paid: bool = False  # whether there is a reward at all, for `improve` to train on

    @classmethod
    def of(cls, outcome: Outcome) -> "Score":
        returns, measures = outcome.returns, outcome.measures
        return cls(len(returns), measures[DISTANCE], measures.get("success_rate"), any(returns))

    @property
    def is_enough(self) -> bool:
        return (self.success or 0) >= _ENOUGH_SUCCESS

    def beats(self, other: "Score") -> bool:
        """By more than luck would give: in success if either has any, and else in distance."""
        ours, theirs = self.success or 0, other.success or 0
        if not (ours or theirs):
            return self.distance < other.distance - _CLEAR_DISTANCE
        if ours < 0.5 and self.distance > other.distance + 2 * _CLEAR_DISTANCE:
            return False  # a few successes do not make up for straying in all the other episodes
        pooled = (ours * self.episodes + theirs * other.episodes) / (self.episodes + other.episodes)
        deviation = math.sqrt(pooled * (1 - pooled) * (1 / self.episodes + 1 / other.episodes))
        return ours - theirs > _CLEAR_DEVIATIONS * deviation

    def overrules_a_flow(self, flow: "Score") -> bool:
        """A short trial undersells a flow, whose precision comes late. More success is then not enough."""
        return (self.success or 0) >= MOSTLY or self.distance < flow.distance - _CLEAR_DISTANCE

    def __str__(self) -> str:
        success = "" if self.success is None else f"{self.success:.0%} success in {self.episodes} episodes and "
        return f"{success}an expert_distance of {self.distance:.2f}"


def keeps_to_a_plan(evidence: Evidence) -> bool:
    """A person's last action says more of the next than the observation does. A trained agent's seldom does."""
    return evidence.is_continuous and evidence.by_repeating < min(evidence.by_observation, 1)


def needs_history(evidence: Evidence) -> bool:
    """A history that does not clearly help is a danger: it gives the last action away, which a clone then repeats."""
    alone = evidence.by_observation
    has_room = evidence.is_continuous and (alone > _NEGLIGIBLE or keeps_to_a_plan(evidence))
    return has_room and evidence.by_history(2) < _CLEAR_GAIN * min(alone, 1)


def from_evidence(evidence: Evidence) -> Design:
    design, alone, plans = Design(), evidence.by_observation, keeps_to_a_plan(evidence)
    if evidence.angles:
        design = design.choosing("angles", list(evidence.angles), "these values wrap round at a full turn")

    history, pair = 2 if needs_history(evidence) else 1, evidence.by_history(2)
    reason = f"two observations predict an action with an error of {pair:.2g}, and one with {alone:.2g}"
    if history > 1 and pair > _NEGLIGIBLE and (longer := evidence.by_history(4)) < _CLEAR_GAIN * pair:
        history, reason = (
            4,
            f"four observations predict an action with an error of {longer:.2g}, and two with {pair:.2g}",
        )
    design = design.choosing("history", history, f"{reason}, where the mean action's is 1")

    reason = f"the episode so far settles {evidence.cue:.0%} of the doubt at the hardest steps"
    design = design.choosing("memory_size", _CELLS if evidence.cue >= CUE else 0, reason)

    reason = f"repeating the last action has an error of {evidence.by_repeating:.2g}, and the observation {alone:.2g}"
    design = design.choosing("chunk", min(2 * evidence.lasting, 16) if plans else 1, reason)

    steps = evidence.steps // evidence.axes
    if not plans:
        return design.choosing("head", "regression", "the demonstrator shows no plans to choose between")
    design = design.choosing("input_noise", _NOISE, "the demonstrator keeps to plans, and so heeds no small change")
    reason = f"there are {steps:,} steps for each axis of the action, and a flow needs {_STEPS_AN_AXIS}"
    return design.choosing("head", "flow" if steps >= _STEPS_AN_AXIS else "regression", reason)


def one_step(design: Design, reason: str) -> Design:
    return design.choosing("history", 1, reason).choosing("chunk", 1, reason).choosing("head", "regression", reason)


def after_trials(design: Design, trial: Callable[[Design], Score], tries_memory: bool = True) -> tuple[Design, Score]:
    """Tries one change at a time, and keeps it only if it is clearly better. Only success shows what a memory adds."""
    best = trial(design)
    for key, value in _changes(design, tries_memory and best.success is not None):
        if best.is_enough:
            break
        score = trial(changed := design.choosing(key, value, ""))
        if score.beats(best) and (value != "regression" or score.overrules_a_flow(best)):
            reason = f"a trial had {score}, against {best} with {design.values[key]!r}"
            design, best = changed.choosing(key, value, reason), score
    return design, best


def _changes(design: Design, tries_memory: bool) -> Iterator[tuple[str, Any]]:
    if design.values.get("input_noise"):
        yield "input_noise", 0.0
    yield "head", "flow" if design.values["head"] == "regression" else "regression"
    yield "chunk", _USUAL_CHUNK if design.values["chunk"] == 1 else 1
    if not design.values["memory_size"] and tries_memory:
        yield "memory_size", _CELLS
