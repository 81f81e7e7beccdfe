"""`review_demos`: runs every check, and ranks the episodes by the worst that any says of them."""

from typing import Any, NamedTuple

import numpy as np

from ding.data.demos.base import Demos
from ding.data.demos.loading import DemoInput, load_demos
from ding.data.review import actions, copies, ends, outliers, stillness
from ding.data.review.findings import NEARLY_WRONG, WRONG, Finding
from ding.data.review.signals import Signals
from ding.utils.log import logger

_CHECKS = (  # from the most telling to the vaguest, since one fault often trips several
    actions.leaked_actions,
    copies.duplicates,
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
    signals = Signals(demos)
    found = [one for check in _CHECKS for one in check(signals)]
    findings = [one for one in found if isinstance(one, Finding)]
    scores = np.nan_to_num([finding.scores for finding in findings], posinf=0).clip(0)  # [finding, episode]
    worst = scores.max(0)

    def entry(episode: int) -> dict[str, Any]:
        reasons = np.flatnonzero(scores[:, episode] >= (WRONG if worst[episode] >= WRONG else NEARLY_WRONG))
        words = " ".join(findings[place].words(episode) for place in reasons[:_MOST_REASONS])
        return {"episode": episode, "score": float(worst[episode]), "reason": words or "Nothing looks wrong."}

    order = np.argsort(-worst, kind="stable").tolist()
    return Review([*map(entry, order)], [one for one in found if isinstance(one, str)])
