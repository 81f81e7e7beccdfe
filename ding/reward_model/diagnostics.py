"""Measures what each model pays the expert, the agent and a random policy, and warns if it tells nothing."""

import numpy as np
import torch

from ding.core.types import Batch, Columns
from ding.data.demos.base import as_steps
from ding.reward_model.imitation.base import ImitationModel
from ding.reward_model.mixer import Mixer
from ding.reward_model.terms import Term
from ding.rl_utils.rank_statistics import chance_of_higher, rank_correlation
from ding.utils.log import logger

ROWS = 2000
"""Of the expert's, and of the random policy's."""


class Diagnostics:
    """Scores eagerly, and changes nothing in the run."""

    def __init__(self, mixer: Mixer) -> None:
        self._terms = mixer.learned
        self._fixed: dict[str, dict[str, Batch]] = {}
        self._scores: dict[str, dict[str, list[float]]] = {}
        self._warned: set[str] = set()
        self._once_could: set[str] = set()
        for term in self._terms:
            self._fixed[term.name] = {"random": _annotated(term, term.model.context.random_steps, expert=False)}
            if (demos := term.demos) is not None:
                step_number = np.arange(len(demos)) - np.searchsorted(demos.episode, demos.episode)
                rows = np.flatnonzero(step_number < (term.model.context.spec.horizon or len(demos)))[:ROWS]
                steps = {name: column[rows, None] for name, column in as_steps(demos).items()}
                self._fixed[term.name]["expert"] = _annotated(term, steps, expert=True)

    @torch.no_grad()
    def __call__(self, window: Batch) -> dict[str, float]:
        if not window:
            return {}
        own = ~window["expert"] if "expert" in window else torch.ones_like(window["terminated"])
        agent = {name: column[own][:ROWS] for name, column in window.items()}
        report: dict[str, float] = {}
        for term in self._terms:
            # Without the lump sum at a termination, which would swamp a mean.
            method = "reward" if isinstance(term.model, ImitationModel) else "score"
            groups = {"agent": agent, **self._fixed[term.name]}
            scores = {group: _scores(term, steps, method) for group, steps in groups.items()}
            found = {f"{group}_mean": values.mean() for group, values in scores.items() if len(values)}
            found["rank_correlation"] = rank_correlation(scores["agent"], agent["env_reward"].cpu().numpy())
            if "expert" in scores:
                found["expert_over_random"] = chance_of_higher(scores["expert"], scores["random"])
                self._check(term.name, found)
            shown = scores | {"env": agent["env_reward"].cpu().numpy()}
            self._scores[term.name] = {group: _thinned(values) for group, values in shown.items()}
            report |= {f"{term.name}/{name}": float(value) for name, value in found.items()}
        return report

    def summary(self) -> dict[str, object]:
        """For a report: some of the latest scores of each model, with the env's reward for the agent's steps."""
        return {"scores": self._scores}

    def _check(self, name: str, found: dict[str, float]) -> None:
        expert, random = found["expert_mean"], found["random_mean"]
        if found["expert_over_random"] >= 0.6 and expert - random >= 0.01 * abs(expert):
            self._once_could.add(name)
        elif name not in self._warned:
            self._warned.add(name)
            logger.warning(
                "The reward model %s cannot tell the expert from a random policy: a step earns %.3g and %.3g. %s",
                *(name, expert, random),
                "It could earlier. A discriminator forgets poor steps as the agent improves, so do not reuse this one."
                if name in self._once_could
                else "Check the demonstrations, and their units.",
            )


def _scores(term: Term, steps: Batch, method: str) -> np.ndarray:
    """In parts, since the features of images are large."""
    parts = zip(*(column.chunk(steps["obs"].numel() // 2**20 + 1) for column in steps.values()), strict=True)
    return (
        torch.cat([term.score(dict(zip(steps, part, strict=True)), method).flatten() for part in parts]).cpu().numpy()
    )


def _thinned(values: np.ndarray) -> list[float]:
    return [float(f"{value:.4g}") for value in values[:: len(values) // 200 + 1]]


def _annotated(term: Term, steps: Columns, expert: bool) -> Batch:
    steps = {**steps, **term.model.annotator()(steps), "expert": np.full(steps["first"].shape, expert)}
    steps["episode"] = np.maximum(steps["first"].T.cumsum().reshape(-1, len(steps["first"])).T - 1, 0)
    return term.model.runtime.batch(steps)
