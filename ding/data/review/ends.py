"""Episodes that are cut short, or that begin or end unlike the others."""

import numpy as np

from ding.data.demos.base import episode_lengths, whole_episodes
from ding.data.review.findings import Finding, Findings, excess, log_excess, usual
from ding.data.review.signals import Signals, sample

_FEWEST = 6  # episodes, that show where episodes begin and end
_FINEST = 0.02  # of a value's spread over the whole file. Nearer than that is the same place.


def cut_episodes(signals: Signals) -> Findings:
    lengths = episode_lengths(signals.demos)
    middle = usual(lengths)
    shortness = np.nan_to_num(excess(-lengths, np.maximum(0.07 * middle, 1))).clip(0)

    def length_of(episode: int) -> str:
        return f"it has {lengths[episode]:,} steps, where the others have about {middle[episode]:,.0f}"

    is_partial = ~np.isin(np.arange(len(lengths)), whole_episodes(signals.demos))
    if is_partial.mean() <= 0.5:
        yield Finding(1.5 * is_partial, lambda _: "It is incomplete: the recording lacks its beginning or its end.")
    late, before = _oddness(signals, signals.time)
    early, after = _oddness(signals, signals.lengths[signals.demos.episode] - 1 - signals.time)

    def of_end(episode: int) -> str:
        if shortness[episode] > 0.5:
            place = ", and it stops away from where they do" if early[episode] + after[episode] > 3 else ""
            return f"It looks cut short: {length_of(episode)}{place}."
        return "It stops away from where the others do, as if it had failed or were cut short."

    weight = (1 + 1.2 * shortness.clip(0, 2)) / 18  # an odd end says more of an episode that is also short
    yield Finding(np.maximum(weight * (early + after), shortness / 3), of_end)
    yield Finding(weight * (late + before), lambda _: "It begins away from where the others do.")
    yield Finding(log_excess(lengths, 0.15) / 5, lambda episode: f"It is unusually long: {length_of(episode)}.")


def failures(signals: Signals) -> Findings:
    demos = signals.demos
    if (success := demos.success) is not None and success.mean() >= 0.5:
        yield Finding(1.2 * ~success, lambda _: f"It does not succeed, where {success.mean():.0%} of the episodes do.")
    if len(found := demos.episode_returns):
        returns = np.full(len(signals.lengths), np.nan)
        returns[whole_episodes(demos)] = found
        middle, (low, high) = usual(returns), np.percentile(found, [15, 85], method="nearest")
        least_spread = max(0.15 * abs(np.median(found)), (high - low) / 2 * (len(found) > _FEWEST), 1e-9)
        yield Finding(
            excess(-returns, least_spread) / 5,
            lambda episode: (
                f"Its return is {returns[episode]:,.4g}, where the others' is about {middle[episode]:,.4g}."
            ),
        )


def _oddness(signals: Signals, steps_away: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each episode's state at one end, given each step's distance from that end. Both are in standard deviations.

    The first is how far it is from the others' ends. The second is how far from their own ends they pass it.
    """
    from scipy.spatial.distance import cdist  # every run would wait half a second for it

    count, episode = len(signals.lengths), signals.demos.episode
    if count < _FEWEST or not signals.obs.size:
        return np.zeros(count), np.zeros(count)
    scaling = _whitening(states := signals.obs[steps_away == 0])
    white, known = states @ scaling, sample(np.arange(len(episode)), 8000)
    others, passed, distance, onward = sample(white, 400), signals.obs[known] @ scaling, [], []
    for block in np.array_split(np.arange(count), count // 500 + 1):
        distance.append(np.sort(cdist(white[block], others), 1)[:, max(len(others) // 7, 2)])
        apart = np.where(block[:, None] == episode[known], np.inf, cdist(white[block], passed))
        onward.append(np.median(steps_away[known][apart.argpartition(4)[:, :5]], 1))
    least = max(0.02 * np.median(signals.lengths), 1)
    return log_excess(np.hypot(np.hstack(distance), 1), 0.2).clip(0), excess(np.hstack(onward), least).clip(0, 8)


def _whitening(states: np.ndarray) -> np.ndarray:
    """A matrix under which the directions in which most of the states agree count the most."""
    count, width = states.shape
    low, middle, high = np.percentile(states, [15, 50, 85], axis=0)
    scaling = np.diag(1 / np.hypot((high - low) / 2, _FINEST))
    for _ in range(3 * (count >= 8 * width)):  # with enough episodes, relations count too, such as being at the goal
        core = states[np.argsort(np.square((states - middle) @ scaling).sum(1))[: count * 4 // 5]]
        spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(core.T)))
        middle, scaling = core.mean(0), axes / np.sqrt(spreads + _FINEST**2)
    return scaling
