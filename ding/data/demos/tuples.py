"""Tells what the values of a step are, where they have positions and no names."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ding.data.demos.names import Found
from ding.data.demos.trees import opened, shape_of

MOST_IN_A_STEP = 6
SAMPLE = 20
"""The steps that are looked at."""

USUAL_ORDER = ("obs", "action", "reward", "next_obs")


def is_mixed(values: Sequence[Any]) -> bool:
    """Whether the values differ in rank or type, as those of one step do, and those of one column do not."""
    return len(values) <= MOST_IN_A_STEP and len({(len(shape_of(value)), _is_flag(value)) for value in values}) > 1


def usual_positions(steps: Sequence[Sequence[Any]]) -> Found:
    """`obs` is first, and `next_obs` is what resembles it. The rest are the action, the reward and the flags, in order.

    Empty where the values cannot be those.
    """
    if not steps or not 2 <= len(step := steps[0]) <= MOST_IN_A_STEP:
        return {}
    is_bare = not any(map(shape_of, step)) and np.asarray(opened(step[0])).dtype.kind == "f"
    if is_bare and not any(_count_links(steps, place) for place in range(1, len(step))):  # a row of a table of numbers
        return {}
    next_obs = _place_of_next_obs(steps)
    if next_obs is None and len(step) > 3:
        return {}
    action, *others = (place for place in range(1, len(step)) if place != next_obs)
    if _is_flag(step[action]):
        return {}
    flags = [place for place in others if _is_flag(step[place])]
    numbers = [place for place in others if place not in flags and not isinstance(opened(step[place]), Mapping)]
    ends = ("terminated", "truncated") if len(numbers[1:] + flags) > 1 else ("done",)
    names = ("reward", *ends) if numbers else ends
    places = dict(zip(names, numbers + flags, strict=False), obs=0, action=action, next_obs=next_obs)
    return {ours: [str(place)] for ours, place in places.items() if place is not None}


def _place_of_next_obs(steps: Sequence[Sequence[Any]]) -> int | None:
    """Of the values with the shape of `obs`, the one that is most often the following `obs`."""
    step = steps[0]
    shapes = [tuple(size for size in shape_of(value) if size != 1) for value in step]
    places = [place for place in (3, 2, 4, 1) if place < len(step) > 2]  # the likeliest first
    links = {
        place: _count_links(steps, place)
        for place in places
        if shapes[place] == shapes[0] and not _is_flag(step[place])
    }
    if 2 * links.get(1, 0) <= len(steps):  # it is the action's place, so its shape alone is no reason
        links.pop(1, None)
    if len(step) == 3 and not shapes[0] and not any(links.values()):  # a lone number may as well be the reward
        return None
    return max(links, key=links.__getitem__, default=None)


def _is_flag(value: Any) -> bool:
    value = opened(value)
    return isinstance(value, bool) or (isinstance(value, np.ndarray | np.generic) and value.dtype == bool)


def _count_links(steps: Sequence[Sequence[Any]], place: int) -> int:
    """How often the value at `place` equals the next step's observation."""
    pairs = ((opened(step[place]), opened(following[0])) for step, following in itertools.pairwise(steps))
    return sum(not isinstance(value, Mapping) and np.array_equal(value, obs) for value, obs in pairs)
