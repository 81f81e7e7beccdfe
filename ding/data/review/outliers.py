"""Episodes that are unlike the rest: in where they go, in what they do there, or in how they move."""

import numpy as np

from ding.data.review.findings import Finding, Findings, log_excess, usual
from ding.data.review.signals import Signals, sample, sizes

_STEPS = 24  # of each episode, that are looked up among
_KNOWN = 3000  # steps of all


def strange_steps(signals: Signals) -> Findings:
    """By the distance from its steps to the nearest steps of other episodes."""
    if len(signals.lengths) < 2 or not signals.obs.size:
        return
    episode, known = signals.demos.episode, sample(np.arange(len(signals.demos)), _KNOWN)
    places = (np.arange(_STEPS) + 0.5) / _STEPS
    rows = (signals.starts[:, None] + places * signals.lengths[:, None]).astype(int).ravel()
    both = np.hstack([values / max(values.shape[1], 1) ** 0.5 for values in (signals.obs, signals.action)])
    others, distances = both[known], []
    for block in np.array_split(rows, len(rows) // 1000 + 1):
        apart = np.square(others).sum(1) - 2 * both[block] @ others.T
        apart[episode[block, None] == episode[known]] = np.inf
        distances.append(np.sqrt((apart.min(1) + np.square(both[block]).sum(1)).clip(0)))
    distance = np.concatenate(distances).reshape(-1, _STEPS).mean(1)
    yield Finding(
        log_excess(distance + 0.15, 0.15) / 6,
        lambda _: "It is unlike the rest: no other episode has steps like its own.",
    )


def strange_movement(signals: Signals) -> Findings:
    """Speed is judged over all values. Jerks are judged value by value, since noise shows most in the smoothest."""
    for name, values in (("observations", signals.obs), ("actions", signals.action)):
        if values.size:
            change = signals.moved(values, 1) - values
            jerk = np.abs(change - signals.moved(change, -1))
            jerk = jerk.clip(0, np.percentile(sample(jerk), 98, axis=0) + 0.01)  # an angle that wraps is no jerk
            yield _beyond(signals, sizes(change)[:, None], 7, f"its {name} change {{:.1f}} times as fast")
            yield _beyond(signals, jerk, 10, f"some of its {name} are {{:.1f}} times as jerky")


def _beyond(signals: Signals, values: np.ndarray, bar: float, words: str) -> Finding:
    """By the column of `values` in whose mean an episode stands out most. `bar` is in standard deviations."""
    means = signals.means(values, signals.has(1) & signals.has(-1)) + 0.1 * values.mean(0) + 1e-3
    means[signals.lengths <= 8] = np.nan
    scores = np.nan_to_num([log_excess(column, 0.1) / bar for column in means.T])

    def said(episode: int) -> str:
        column = means[:, scores[:, episode].argmax()]
        return f"It is unlike the rest: {words.format((column / usual(column))[episode])}."

    return Finding(scores.max(0), said)
