"""Finds where and how episodes end, from a file's ids, flags and `next_obs`, and reports where these disagree."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import plain_arrays
from ding.core.types import Columns
from ding.data.demos import continuity
from ding.data.demos.base import Demos, assembled
from ding.data.demos.names import FLAGS, HOW_TO_GIVE
from ding.data.demos.ordering import by_chain, by_labels, flagged, follows, numbered, run_ends, same_rows

LEAST_FOLLOWING = 0.1
"""Where a smaller share of steps follow one another, the rows are thinned or shuffled, and a break ends nothing."""


@dataclass(frozen=True)
class Origin:
    """What the file's format and column names say about its steps."""

    flag: str = ""  # the file's name for its end flags, or their position
    named: Collection[str] = ()  # the columns that the user gave
    has_ids: bool = False  # whether it has a column of episodes, and not merely an axis that may hold several
    is_buffer: bool = False  # a dump of step tuples, which may begin anywhere
    is_di_engines: bool = False  # its envs take turns, and its flags mark time limits too
    has_wrapped: bool = False  # a ring buffer, whose first steps have been written over
    is_one_of_several: bool = False  # files

    @property
    def is_flag_named(self) -> bool:
        return any(name in self.named for name in FLAGS)

    @property
    def flag_in_columns(self) -> str:
        return self.flag if self.flag.isdigit() else f'"{self.flag}"'


def find_episodes(steps: Columns, origin: Origin, notes: list[str]) -> Demos:
    """`steps` are as `flat_steps` gives them. Warnings are added to `notes`."""
    has_flags = "terminated" in steps or "truncated" in steps
    steps = _without_padding(by_labels(_without_unwritten_rows(steps, notes), notes), notes)
    _check_sense_of_flags(steps, origin)
    cut = run_ends(steps["env"]) if "env" in steps else np.arange(len(steps["obs"])) == len(steps["obs"]) - 1
    takes_turns = origin.is_di_engines
    if "next_obs" in steps and (linked := _linked(steps, origin)) is not None:
        steps, takes_turns = linked, True
        last, cut = run_ends(steps["episode"]), np.zeros_like(cut)
    elif "episode" in steps:
        last, cut = run_ends(steps["episode"]), np.zeros_like(cut)
        steps = _reconciled(steps, last, origin, notes)
    else:
        last = cut | _breaks(steps, cut, notes)

    ended = flagged(steps)
    terminated, truncated = (steps.get(name, np.zeros_like(ended)) for name in ("terminated", "truncated"))
    if has_flags:
        last = last | ended
        if "truncated" not in steps and not takes_turns:
            truncated = _unflagged_time_limits(last, ended, cut, notes)
    elif "episode" in steps or "next_obs" in steps or origin.is_one_of_several:
        steps["unknown_end"] = truncated = last
    else:
        notes.append("Nothing in it marks where episodes end, so its steps are read as one unfinished episode.")
        steps["unknown_next_obs"] = continuity.resets(steps["obs"])
    if "next_obs" not in steps and "env" not in steps and "env" not in origin.named:
        _refuse_envs_in_turns(steps["obs"], last)

    demos = assembled(steps, terminated, truncated, last)
    # A buffer that ends mid-episode is a slice of a longer run, and so begins mid-episode too.
    is_slice = origin.is_buffer and not (terminated | truncated)[-1] and not truncated[last.argmax()]
    is_said = "starts_mid_episode" in steps and steps["starts_mid_episode"][0]
    return replace(demos, starts_mid_episode=bool(is_slice or origin.has_wrapped or is_said))


def _refuse_envs_in_turns(obs: np.ndarray, last: np.ndarray) -> None:
    if (envs := continuity.envs_taking_turns(obs, last)) is not None:
        raise InputError(
            f"Each of its observations is less like the next than like the one {envs} rows on, as if several envs took "
            'turns. Name the column that tells them apart, as in columns={"env": "worker"}, or add one. If the rows '
            f'are of one env, set columns={{"env": None}}.\n{HOW_TO_GIVE}'
        )


def _are_zeros(steps: Columns, names: Collection[str]) -> np.ndarray:
    blank = np.ones(len(steps["obs"]), bool)
    for part in (part for name in steps.keys() & names for part in plain_arrays(steps[name])):
        blank &= ~part.any(tuple(range(1, part.ndim)))
    return blank


def _without_unwritten_rows(steps: Columns, notes: list[str]) -> Columns:
    """Drops the zero rows at the end of a buffer that was never filled. With `not_done`, they all look like ends."""
    blank = _are_zeros(steps, ("obs", "action", "reward", "next_obs"))
    count = 0 if blank.all() else int(blank[::-1].argmin())
    ended, written = flagged(steps)[len(blank) - count :], len(blank) - count
    if count < 2 or ended.any() != ended.all() or _are_zeros(steps, ["obs"]).all():
        return steps
    if "episode" in steps and steps["episode"][written - 1] == steps["episode"][-1] != 0:  # they were written to it
        return steps
    notes.append(f"Its last {count:,} rows are all zeros, as in a buffer that was never filled, and are left out.")
    return {name: column[:written] for name, column in steps.items()}


def _without_padding(steps: Columns, notes: list[str]) -> Columns:
    """Drops the zero rows that pad an episode after its end flag."""
    if sum(part[0].size for part in plain_arrays(steps["obs"])) < 2:
        return steps
    blank, rows = _are_zeros(steps, ("obs", "action")), len(steps["obs"])
    label = numbered(run_ends(steps["episode"])) if "episode" in steps else np.zeros(rows, int)
    last_filled = np.full(label[-1] + 1, -1)
    last_filled[label[~blank]] = np.flatnonzero(~blank)
    tail = (np.arange(rows) > last_filled[label]) & (last_filled[label] >= 0)
    ended = flagged(steps)
    # Zeros are an ordinary state of a grid, but real values do not stay at exactly 0 without a flag.
    is_padded = (np.bincount(label, tail) > 1) & ~ended[run_ends(label)] & (steps["obs"].dtype.kind == "f")
    is_padded &= np.bincount(label, tail & ~_are_zeros(steps, ("reward", "next_obs"))) == 0
    if not (unused := tail & (ended[last_filled] | is_padded)[label]).any():
        return steps
    notes.append(f"{unused.sum():,} rows of zeros at the ends of episodes are taken for padding, and left out.")
    return {name: column[~unused] for name, column in steps.items()}


def _check_sense_of_flags(steps: Columns, origin: Origin) -> None:
    """Refuses end flags that are set on most steps, since they may mean "not done"."""
    ended = flagged(steps)[:-1]
    if len(ended) < 3 or ended.mean() <= 0.5 or origin.is_flag_named:
        return
    problem, name = f"Its end flags ({origin.flag}) are set on {ended.mean():.0%} of its steps", origin.flag_in_columns
    advice = f'If they mean "not done", set columns={{"not_done": {name}}}.'
    if "next_obs" not in steps:
        if not origin.flag.isdigit():  # a title says what they mean
            return
    elif follows(steps)[:-1][ended].mean() > 0.9 and not same_rows(steps["obs"], steps["next_obs"]).all():
        problem += ", but they contradict the chain of observations, where each next_obs is the following obs"
        advice += ' To go by the observations alone, set columns={"terminated": None}.'
    else:
        return
    raise InputError(f'{problem}.\n{advice} If they are right, set columns={{"terminated": {name}}}.\n{HOW_TO_GIVE}')


def _share_following(steps: Columns, last: np.ndarray) -> float:
    inside = ~(last | flagged(steps))
    return float(follows(steps)[inside].mean()) if inside.any() else 1.0


def _linked(steps: Columns, origin: Origin) -> Columns | None:
    """The steps regrouped by `next_obs`, or None. Episode ids win if `next_obs` bears them out on half the rows."""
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


def _reconciled(steps: Columns, last: np.ndarray, origin: Origin, notes: list[str]) -> Columns:
    """Warns of, or refuses, end flags and jumps of the observation inside what the file marks as one episode."""
    ended = flagged(steps)
    goes_on = follows(steps) if "next_obs" in steps else ~last
    if (gaps := ~goes_on & ~ended & ~last).any():
        notes.append(
            f"After {gaps.sum():,} steps, next_obs is not the following obs, though the episode goes on. The file's "
            'episodes are kept. To part them there, set columns={"episode": None}.'
        )
    if (held := ended & np.append(ended[1:], False) & goes_on & ~last).any():
        notes.append("Its end flags stay set over several steps of one episode. Only the last of those ends it.")
        steps = steps | {
            name: steps[name] & ~held for name in ("terminated", "truncated", "unknown_end") if name in steps
        }
    if (inside := ended & ~held & ~last).any():
        if (origin.has_ids or "next_obs" in steps) and goes_on[inside].all() and not origin.is_flag_named:
            raise InputError(
                f"{inside.sum():,} of its end flags lie inside what it marks as one episode. If they end episodes, set "
                f'columns={{"done": {origin.flag_in_columns}}}. If they mean something else, such as success, set '
                f'columns={{"terminated": None}}.\n{HOW_TO_GIVE}'
            )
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
