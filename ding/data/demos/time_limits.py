"""Uses an env's time limit to tell truncations from terminations, and to find episode ends that a file omits."""

from dataclasses import replace
from typing import Any

import numpy as np

from ding.data.demos.base import Demos, episode_lengths, marked
from ding.data.demos.episodes import LEAST_FOLLOWING
from ding.data.demos.ordering import numbered, run_ends, same_rows
from ding.utils.log import logger


def with_time_limits(demos: Demos, limit: int | None, source: str) -> Demos:
    """Most formats have one flag for both kinds of end. An episode that lasts to the limit was truncated."""
    if limit is None:
        return demos
    demos = _parted_at_limit(_with_gaps_noted(demos, limit, source), limit, source)
    lengths = episode_lengths(demos)[demos.episode]
    is_unflagged = run_ends(demos.episode) & (lengths == limit) & ~demos.terminated
    at_limit = ~demos.truncated & (is_unflagged | (demos.terminated & (lengths >= limit)))
    stays_unknown = marked(demos, "unknown_end") & ~demos.terminated & (lengths < limit)
    return replace(
        demos,
        terminated=demos.terminated & ~at_limit,
        truncated=demos.truncated | at_limit,
        unknown_end=stays_unknown if stays_unknown.any() else None,
    )


def with_unknown_limit(demos: Demos, source: str) -> Demos:
    """Without a known limit: if several episodes with a `done` flag share the greatest length, they were truncated."""
    lengths = episode_lengths(demos)[demos.episode]
    longest = marked(demos, "unknown_end") & demos.terminated & (lengths == lengths.max()) & (lengths > 1)
    if longest.sum() < 2:
        return demos
    logger.info(
        "%s: %d episodes are done after %d steps, which may be a time limit, so their last states keep their value. "
        "env.max_episode_steps can settle that.",
        *(source, longest.sum(), lengths.max()),
    )
    return replace(demos, terminated=demos.terminated & ~longest, truncated=demos.truncated | longest)


def _parted_at_limit(demos: Demos, limit: int, source: str) -> Demos:
    """Splits an episode that outlasts the limit if it seems to be several. Otherwise it is kept whole."""
    lengths, last = np.bincount(demos.episode), run_ends(demos.episode)
    if demos.full_lengths is not None or lengths.max() <= limit:
        return demos
    time = np.arange(len(demos)) - (lengths.cumsum() - lengths)[demos.episode]
    cuts, unknown = ((time + 1) % limit == 0) & ~last, marked(demos, "unknown_next_obs")
    # A file with its own next_obs has shown that its steps go on, but a pair of arrays has only been taken to.
    is_pair = len(lengths) == 1 and marked(demos, "unknown_end")[-1] and (len(demos) + 1) % limit == 0
    may_be_several = unknown[last & (lengths[demos.episode] > limit)].all() or (is_pair and _jumps_at(demos, cuts))
    problem = f"Episodes last up to {lengths.max():,} steps, but the env's time limit is {limit:,}."
    if not (may_be_several and ((lengths[lengths > limit] % limit == 0).all() or _jumps_at(demos, cuts))):
        logger.warning("%s: %s They are kept whole. If each is several, add a column that marks them.", source, problem)
        is_unmarked = (unknown & ~demos.terminated & ~demos.truncated)[last] & (lengths > limit)
        hides_resets = is_unmarked[demos.episode]  # so any step may be the one that leads into another episode
        return replace(demos, unknown_next_obs=unknown | hides_resets) if hides_resets.any() else demos
    logger.warning("%s: %s They are parted at the limit.", source, problem)
    next_obs = demos.next_obs.copy()
    next_obs[cuts] = demos.obs[cuts]
    ends: dict[str, Any] = {"truncated": demos.truncated | cuts, "unknown_next_obs": unknown | cuts}
    return replace(demos, next_obs=next_obs, episode=numbered(last | cuts), **ends)


def _jumps_at(demos: Demos, cuts: np.ndarray) -> bool:
    """Whether the observation changes more at nearly all these rows than at nearly all others, as at a reset."""
    rows = np.flatnonzero(cuts)[:200]
    others = np.flatnonzero(~cuts)
    rows = np.append(rows, others[np.linspace(0, len(others) - 1, 200).astype(int)])
    change = np.abs(demos.next_obs[rows].astype(np.float32) - demos.obs[rows]).reshape(len(rows), -1)
    size = (change / (change[-200:].mean(0) + 1e-6)).max(1)
    return bool((size[:-200] > np.quantile(size[-200:], 0.95)).mean() >= 0.9)


def _with_gaps_noted(demos: Demos, limit: int, source: str) -> Demos:
    """A file that holds every nth step does not say how long its episodes were.

    The longest are taken to have reached the time limit, if that is a whole number of times their rows.
    """
    inside = np.flatnonzero(np.diff(demos.episode) == 0)[:1000]
    follows = same_rows(demos.next_obs[inside], demos.obs[inside + 1])
    if demos.full_lengths is not None or not len(inside) or follows.mean() > LEAST_FOLLOWING:
        return demos
    rows = np.bincount(demos.episode)
    every, remainder = divmod(limit, rows.max())
    if every < 2 or remainder:
        return demos
    logger.warning(
        "%s: its steps do not follow one another, so it is read as one step in %d of episodes of up to %d, the time "
        "limit. To leave no doubt, give the whole episodes, and set reward_model.subsample.",
        *(source, every, limit),
    )
    returns = None if demos.reward is None else every * np.bincount(demos.episode, demos.reward)
    return replace(demos, full_lengths=every * rows, full_returns=returns)
