"""Stretches in which nothing happens, and observations that do not change."""

from functools import partial

import numpy as np

from ding.core.teams import STATUS
from ding.data.review.findings import Finding, Findings, excess, usual
from ding.data.review.signals import Part, Signals, sizes

_SPAN = 6  # steps over which movement is measured, so that a sensor's jitter is not taken for it
_STILL = 0.1  # of the usual movement
_THERE = 0.25  # of the observations' spread, from an episode's last one
_SHORTEST = 12  # steps, of a stretch that is worth a word


def idle_stretches(signals: Signals) -> Findings:
    """Pauses on the way are judged apart from rest where the episode ends, since many tasks are to stay there."""
    episode, lasts = signals.demos.episode, signals.starts + signals.lengths - 1
    is_away = sizes(signals.obs - signals.obs[lasts[episode]]) > _THERE
    arrival = np.maximum.reduceat(np.where(is_away, signals.time + 1, 0), signals.starts)
    movement, is_on_the_way = _movement(signals, signals.obs), signals.time < arrival[episode]
    actions_rest = _movement(signals, signals.action) <= 2 * _STILL

    # The others are held to a looser bar, or else an episode that is a little stiller than they are would stand out.
    is_paused, is_slow = ((movement <= bar) & is_on_the_way for bar in (_STILL, 2 * _STILL))
    total, slow_total = (np.add.reduceat(mask, signals.starts, dtype=int) for mask in (is_paused, is_slow))
    longest, slow_longest = (signals.longest_runs(mask)[0] for mask in (is_paused, is_slow))
    least = np.maximum(_SHORTEST / 5, 0.25 * usual(slow_total))
    scores = np.fmax(excess(longest, least, slow_longest, doubt=1), excess(total, 2 * least, slow_total)) / 5
    yield Finding(scores, partial(_words, signals, is_paused, actions_rest))

    is_resting, stay = (movement <= _STILL) & ~is_on_the_way, signals.lengths - arrival
    scores = excess(stay, np.maximum(_SHORTEST / 5, 0.25 * usual(stay))) / 4
    scores = np.minimum(scores, signals.longest_runs(is_resting)[0] / _SHORTEST)
    yield Finding(scores, partial(_words, signals, is_resting, actions_rest))


def _words(signals: Signals, is_still: np.ndarray, actions_rest: np.ndarray, episode: int) -> str:
    own = is_still[signals.rows(episode)]
    begins, ends = np.flatnonzero(np.diff(own, prepend=False, append=False)).reshape(-1, 2).T
    begin, end = max(zip(begins, ends, strict=True), key=lambda run: run[1] - run[0])
    stretch = f"for {end - begin:,} steps, from step {begin:,}"
    if actions_rest[signals.rows(episode)][begin:end].mean() <= 0.5:
        return f"Its observations stay frozen {stretch}, while its actions change."
    return f"It is idle {stretch}" + (f", and for {own.sum():,} in all." if len(begins) > 1 else ".")


def frozen_observations(signals: Signals) -> Findings:
    is_long, later = signals.lengths > 2, signals.has(-1)
    for part in signals.obs_parts if is_long.any() else ():
        if STATUS in part.name:  # in most teams, all agents always act
            continue
        is_same = part.values == signals.moved(part.values, -1)
        is_fixed = np.logical_and.reduceat(is_same.all(1), signals.starts)[is_long]
        may_be_a_goal = len(signals.obs_parts) > 1 and not part.is_pooled  # each episode then has its own
        if is_fixed.all() and not (may_be_a_goal and (len(is_long) == 1 or np.ptp(part.values, 0).any())):
            yield f"{part.name} never changes within an episode, as if its sensor had frozen."
        else:
            yield _frozen_part(signals, part, is_same.all(1, keepdims=True) if part.is_pooled else is_same, later)


def _frozen_part(signals: Signals, part: Part, is_same: np.ndarray, later: np.ndarray) -> Finding:
    """Values that are still for a whole episode though they move in the others, or for long though they never are."""
    scores = np.zeros((is_same.shape[1], len(signals.lengths)))
    runs = [signals.longest_runs(column & later) for column in is_same.T]
    for place, (longest, _) in enumerate(runs):
        is_whole = (longest == signals.lengths - 1) & (longest >= 4)
        if usual(signals.means(is_same[:, place], later)).min() < 0.1:
            scores[place] = np.fmax(excess(longest, np.maximum(_SHORTEST, signals.lengths / 5) / 5) / 5, 2 * is_whole)
        elif is_whole.mean() <= 0.15:
            scores[place] = is_whole * signals.lengths / np.median(signals.lengths) * 1.5

    def words(episode: int) -> str:
        place = scores[:, episode].argmax()
        longest, first = (column[episode] for column in runs[place])
        is_all = part.is_pooled or (scores[:, episode] > 0.9 * scores[place, episode]).all()
        name = part.name if is_all else part.name_at(int(place))
        if longest == signals.lengths[episode] - 1:
            return f"Its observations ({name}) never change, though they do in other episodes."
        return f"Its observations ({name}) stay frozen for {longest:,} steps, from step {first:,}."

    return Finding(scores.max(0), words)


def _movement(signals: Signals, values: np.ndarray) -> np.ndarray:
    """How far the values move in the stillest span that a step is in, as a share of what is usual."""
    moves = np.max([sizes(signals.moved(values, ahead) - values) for ahead in (1, _SPAN // 2, _SPAN - 1, _SPAN)], 0)
    means = signals.means(moves, signals.has(_SPAN))
    moves = np.where(signals.has(_SPAN), moves / (np.median(means[means > 0]) if (means > 0).any() else 1), np.inf)
    return np.min([signals.moved(moves, -back) for back in range(_SPAN + 1)], 0)
