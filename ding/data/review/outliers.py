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
    for name, values in (("observations", signals.obs), ("actions", signals.action)):
        if values.size:
            change = signals.moved(values, 1) - values
            jerk = sizes(change - signals.moved(change, -1)).clip(0, 2 * np.percentile(sizes(change), 99) + 0.1)
            yield _beyond(signals, sizes(change), signals.has(1), f"its {name} change {{:.1f}} times as fast")
            yield _beyond(signals, jerk, signals.has(1) & signals.has(-1), f"its {name} are {{:.1f}} times as jerky")


def _beyond(signals: Signals, values: np.ndarray, where: np.ndarray, words: str) -> Finding:
    means = np.where(signals.lengths > 8, signals.means(values, where), np.nan) + 0.05 * values.mean() + 1e-9
    ratio = means / usual(means)
    return Finding(log_excess(means, 0.1) / 7, lambda n: f"It is unlike the rest: {words.format(ratio[n])}.")
