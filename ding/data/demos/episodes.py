"""Finds where episodes end, and how, from all that a file says of it. Where its marks disagree, it says so."""

from dataclasses import dataclass, replace

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import plain_arrays
from ding.core.types import Columns
from ding.data.demos.base import Demos, assembled
from ding.data.demos.names import HOW_TO_GIVE
from ding.data.demos.ordering import by_chain, by_labels, flagged, follows, numbered, run_ends, same_rows

LEAST_FOLLOWING = 0.1
"""Where a smaller share of steps follow one another, the rows are thinned or shuffled, and a break ends nothing."""


@dataclass(frozen=True)
class Origin:
    """What is known of the steps apart from their values."""

    flag: str = ""  # the file's name for its end flags, or their position
    is_flag_named: bool = False  # by the user
    is_buffer: bool = False  # a dump of step tuples, which may begin anywhere
    is_di_engines: bool = False  # its envs take turns, and its flags mark time limits too
    has_wrapped: bool = False  # a ring buffer, whose first steps have been written over
    is_one_of_several: bool = False  # files


def find_episodes(steps: Columns, origin: Origin, notes: list[str]) -> Demos:
    """`steps` are as `flat_steps` gives them. Warnings are added to `notes`."""
    has_flags = "terminated" in steps or "truncated" in steps
    steps = _without_unused_rows(by_labels(steps, notes), notes)
    _check_sense_of_flags(steps, origin, notes)
    cut = run_ends(steps["env"]) if "env" in steps else np.arange(len(steps["obs"])) == len(steps["obs"]) - 1
    takes_turns = origin.is_di_engines
    if "next_obs" in steps and (linked := _linked(steps, origin)) is not None:
        steps, takes_turns = linked, True
        last, cut = run_ends(steps["episode"]), np.zeros_like(cut)
    elif "episode" in steps:
        last, cut = run_ends(steps["episode"]), np.zeros_like(cut)
        steps = _reconciled(steps, last, notes)
    else:
        last = cut | _breaks(steps, cut, notes)

    ended = flagged(steps)
    terminated, truncated = (steps.get(name, np.zeros_like(ended)) for name in ("terminated", "truncated"))
    if has_flags:
        last = last | ended
        if "truncated" not in steps and not takes_turns:
            truncated = _unflagged_time_limits(last, ended, cut, notes)
    elif "episode" in steps or (last & ~cut).any():
        terminated = last  # until an env's time limit says otherwise
    elif "next_obs" in steps:
        truncated = last
    elif origin.is_one_of_several:
        terminated = last
    else:
        notes.append("Nothing in it marks where episodes end, so its steps are read as one unfinished episode.")

    demos = assembled(steps, terminated, truncated, last)
    # A buffer that ends mid-episode is a slice of a longer run, and so begins mid-episode too.
    is_slice = origin.is_buffer and not (terminated | truncated)[-1] and not truncated[last.argmax()]
    return replace(demos, starts_mid_episode=bool(is_slice or origin.has_wrapped))


def _without_unused_rows(steps: Columns, notes: list[str]) -> Columns:
    """Zeros that pad an episode after its flag, or that are left in a buffer that was never filled."""
    if sum(part[0].size for part in plain_arrays(steps["obs"])) < 2:
        return steps
    blank = np.ones(rows := len(steps["obs"]), bool)
    for part in (*plain_arrays(steps["obs"]), *plain_arrays(steps["action"])):
        blank &= ~part.any(tuple(range(1, part.ndim)))
    label = numbered(run_ends(steps["episode"])) if "episode" in steps else np.zeros(rows, int)
    last_filled = np.full(label[-1] + 1, -1)
    last_filled[label[~blank]] = np.flatnonzero(~blank)
    tail = (np.arange(rows) > last_filled[label]) & (last_filled[label] >= 0)
    ended = flagged(steps)
    is_unfilled = (label == label[-1]) & ~ended[-1] & (tail.sum() > 1) & ("terminated" in steps)
    if (
        steps["obs"].dtype.kind != "f"
    ):  # zeros are an ordinary state of a grid, so they must also lead nowhere and pay 0
        is_unfilled &= not any(
            part[tail].any() for name in steps.keys() & {"reward", "next_obs"} for part in plain_arrays(steps[name])
        )
    if (unused := tail & (ended[last_filled[label]] | is_unfilled)).any():
        notes.append(f"{unused.sum():,} rows of zeros after the end of an episode are taken for padding, and left out.")
        return {name: column[~unused] for name, column in steps.items()}
    if np.bincount(label, tail).max() > 1:
        notes.append(f"Episodes end in {tail.sum():,} rows of zeros. If those are padding, give episode_lengths.")
    return steps


def _check_sense_of_flags(steps: Columns, origin: Origin, notes: list[str]) -> None:
    """A flag that is set on most steps may mean "not done"."""
    ended = flagged(steps)[:-1]
    if len(ended) < 3 or ended.mean() <= 0.5:
        return
    problem = f"Its end flags ({origin.flag}) are set on {ended.mean():.0%} of its steps"
    name = origin.flag if origin.flag.isdigit() else f'"{origin.flag}"'
    advice = f'If they mean "not done", set columns={{"not_done": {name}}}.'
    if "next_obs" not in steps:
        notes += [] if origin.is_flag_named else [f"{problem}. {advice}"]
        return
    if follows(steps)[:-1][ended].mean() > 0.9 and not same_rows(steps["obs"], steps["next_obs"]).all():
        problem += ", but they contradict the chain of observations, where each next_obs is the following obs."
        if not origin.is_flag_named:
            raise InputError(
                f'{problem}\n{advice} To go by the observations alone, set columns={{"terminated": None}}. '
                f'If they are right, set columns={{"terminated": {name}}}.\n{HOW_TO_GIVE}'
            )
        notes.append(problem)


def _share_following(steps: Columns, last: np.ndarray) -> float:
    inside = ~(last | flagged(steps))
    return float(follows(steps)[inside].mean()) if inside.any() else 1.0


def _linked(steps: Columns, origin: Origin) -> Columns | None:
    """Ids give way to the chain only where it hardly ever runs along them, as in arrays of [step, env]."""
    if "episode" in steps and _share_following(steps, run_ends(steps["episode"])) >= 0.5:
        return None
    return by_chain(steps, always=origin.is_di_engines and "episode" not in steps)


def _breaks(steps: Columns, cut: np.ndarray, notes: list[str]) -> np.ndarray:
    if "next_obs" not in steps:
        return cut
    if _share_following(steps, cut) < LEAST_FOLLOWING:
        notes.append("Its steps do not follow one another, as if thinned or shuffled, so only flags end its episodes.")
        return cut
    return ~follows(steps)


def _reconciled(steps: Columns, last: np.ndarray, notes: list[str]) -> Columns:
    """Flags and breaks that lie inside what the file marks as one episode."""
    ended = flagged(steps)
    goes_on = follows(steps) if "next_obs" in steps else ~last
    if (gaps := ~goes_on & ~ended & ~last).any():
        notes.append(
            f"After {gaps.sum():,} steps, next_obs is not the following obs, though the episode goes on. The file's "
            'episodes are kept. To part them there, set columns={"episode": None}.'
        )
    if (held := ended & np.append(ended[1:], False) & goes_on & ~last).any():
        notes.append("Its end flags stay set over several steps of one episode. Only the last of those ends it.")
        steps = steps | {name: steps[name] & ~held for name in ("terminated", "truncated") if name in steps}
    if (inside := ended & ~held & ~last).any():
        notes.append(f"{inside.sum():,} end flags lie inside what it marks as one episode, which is parted there.")
    return steps


def _unflagged_time_limits(last: np.ndarray, ended: np.ndarray, cut: np.ndarray, notes: list[str]) -> np.ndarray:
    """Of the episodes that end without a flag, those that are as long as the longest reached a time limit."""
    lengths = np.bincount(episode := numbered(last))
    at_limit = last & ~ended & (lengths[episode] == lengths.max())
    if not (at_limit & ~cut)[:-1].any():
        at_limit[:] = False
    if (unflagged := np.count_nonzero((last & ~ended & ~cut)[:-1] | at_limit[:-1]) + at_limit[-1]) > 0:
        notes.append(
            f"{unflagged:,} episodes end without a flag. The {at_limit.sum():,} of them that last {lengths.max():,} "
            "steps are taken to have reached a time limit, and any others to be unfinished."
        )
    return at_limit
