"""`review_demos`: runs every check, and ranks the episodes by the worst that any says of them."""

from typing import Any, NamedTuple

import numpy as np

from ding.data.demos.base import Demos
from ding.data.demos.loading import DemoInput, load_demos
from ding.data.review import actions, copies, ends, outliers, stillness
from ding.data.review.findings import NEARLY_WRONG, WRONG, Findings
from ding.data.review.signals import Signals
from ding.utils.log import logger

_CHECKS = (  # from the most telling to the vaguest, since one fault often trips several
    actions.leaked_actions,
    stillness.idle_stretches,
    stillness.frozen_observations,
    actions.mistimed_actions,
    ends.cut_episodes,
    ends.failures,
    outliers.strange_movement,
    outliers.strange_steps,
)
_MOST_REASONS = 2


class Review(NamedTuple):
    episodes: list[dict[str, Any]]  # the most suspect first
    notes: list[str]  # on the whole file


def review_demos(demos: DemoInput) -> list[dict[str, Any]]:
    """One dict an episode, the most suspect first, with its number as `episode`, a `score` and a `reason`.

    An episode looks wrong from a score of 1 up. Each is judged against the others, so most must be sound. What holds
    for the whole file raises no score: it is logged as a warning, and stands once, at the start of the first `reason`.
    """
    episodes, notes = review(demos if isinstance(demos, Demos) else load_demos(demos, state_only=True))
    if notes:
        logger.warning("%s", said := f"The whole file: {' '.join(notes)}")
        episodes[0]["reason"] = f"{said} This episode: {episodes[0]['reason']}"
    return episodes


def review(demos: Demos) -> Review:
    """Copies are set aside first, since they would make what they copy seem the usual thing."""
    signals, notes = Signals.of(demos), list[str]()
    said: list[list[tuple[float, str]]] = [[] for _ in signals.lengths]
    worst = np.zeros(len(said))

    def hear(findings: Findings, episodes: np.ndarray) -> None:
        for finding in findings:
            if isinstance(finding, str):
                notes.append(finding)
                continue
            scores = np.nan_to_num(finding.scores, posinf=0)
            worst[episodes] = np.maximum(worst[episodes], scores)
            for place in np.flatnonzero(scores >= NEARLY_WRONG).tolist():
                said[episodes[place]].append((scores[place], finding.words(place)))

    hear(copies.duplicates(signals), np.arange(len(said)))
    is_kept = worst < WRONG
    originals = signals.only(is_kept)
    for check in _CHECKS:
        hear(check(originals), np.flatnonzero(is_kept))

    def entry(episode: int) -> dict[str, Any]:
        reasons = [words for score, words in said[episode] if score >= min(worst[episode], WRONG)]
        reason = " ".join(reasons[:_MOST_REASONS]) or "Nothing looks wrong."
        return {"episode": episode, "score": float(worst[episode]), "reason": reason}

    return Review([*map(entry, np.argsort(-worst, kind="stable").tolist())], notes)
