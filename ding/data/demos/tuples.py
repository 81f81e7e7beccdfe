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

USUAL_ORDER = ("obs", "action", "reward", "next_obs", "terminated", "truncated")


def is_mixed(values: Sequence[Any]) -> bool:
    """Whether they differ in kind, as those of one step do, and those of one column do not."""
    return len(values) <= MOST_IN_A_STEP and len({(len(shape_of(value)), _kind(value) == "b") for value in values}) > 1


def usual_positions(steps: Sequence[Sequence[Any]]) -> Found:
    """`obs` is first, and `next_obs` is what resembles it. The rest are the action, the reward and the flags, in order.

    Empty where the values cannot be those.
    """
    if not steps or not 2 <= len(step := steps[0]) <= MOST_IN_A_STEP:
        return {}
    kinds = [_kind(value) for value in step]
    shapes = [tuple(size for size in shape_of(value) if size != 1) for value in step]
    alike = [
        place
        for place in (3, 2, 4, 1)
        if place < len(step) and (shapes[place], kinds[place] == "b") == (shapes[0], False)
    ]
    links = {place: _count_links(steps, place) for place in alike}
    alike = sorted(
        (place for place in alike if place > 1 or 2 * links[1] > len(steps)), key=lambda place: -links[place]
    )
    if not any(map(shape_of, step)) and kinds[0] == "f" and not any(links.values()):  # a row of a table of numbers
        return {}
    if len(step) == 2 or (len(step) == 3 and not shapes[0] and alike and not links[alike[0]]):
        alike = []
    rest = [place for place in range(1, len(step)) if place not in alike[:1] and (place < 2 or kinds[place] != "{")]
    if not rest or kinds[rest[0]] == "b" or (len(step) > 3 and not alike):
        return {}
    scalars = sorted(rest[1:], key=lambda place: kinds[place] == "b")
    names = ["reward", "terminated", "truncated"][bool(scalars) and kinds[scalars[0]] == "b" :]
    places = (
        dict(obs=0, action=rest[0])
        | dict(zip(["next_obs"], alike, strict=False))
        | dict(zip(names, scalars, strict=False))
    )
    return {ours: [str(place)] for ours, place in places.items()}


def _kind(value: Any) -> str:
    """NumPy's letter for a number or an array, and "{" for a dict."""
    value = opened(value)
    return (
        "{" if isinstance(value, Mapping) else "O" if isinstance(value, list | tuple) else np.asarray(value).dtype.kind
    )


def _count_links(steps: Sequence[Sequence[Any]], place: int) -> int:
    """How often the value there is the following step's observation."""
    pairs = ((opened(step[place]), opened(following[0])) for step, following in itertools.pairwise(steps))
    return sum(not isinstance(value, Mapping) and np.array_equal(value, obs) for value, obs in pairs)
