"""The choices within an action space, and masks that say which of their options are legal.

A mask is one flat vector: the options of each Discrete, of each axis of a MultiDiscrete, and the two of each bit of a
MultiBinary, in the space's order.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from ding.core.conformance import Misfit
from ding.core.observations import children, is_nested, leaves, part_at

MASK_KEY = "action_mask"
"""In an observation that is a Dict, or in an env's info."""

MASK_COLUMNS = ("obs_mask", "next_obs_mask")
"""Of steps: the legal options at `obs` and at `next_obs`."""


def option_counts(space: Any) -> list[int]:
    if is_nested(space):
        return [count for leaf in leaves(space) for count in option_counts(leaf.space)]
    if isinstance(space, Discrete):
        return [int(space.n)]
    if isinstance(space, MultiDiscrete):
        return space.nvec.ravel().tolist()
    return [2] * int(np.prod(space.shape)) if isinstance(space, MultiBinary) else []


def mask_paths(observations: Any, actions: Any) -> list[tuple[str, ...]]:
    """The parts of an observation that make up its mask, in the actions' order. None do if it has no mask that fits."""
    if not (isinstance(observations, Dict) and MASK_KEY in observations.spaces):
        return []
    sizes = {path: math.prod(leaf.shape or ()) for path, leaf in leaves(observations[MASK_KEY])}
    by_name = [path for path, leaf in leaves(actions) if option_counts(leaf)]
    paths = by_name if sizes.keys() >= set(by_name) else list(sizes)
    fits = sum(sizes[path] for path in paths) == sum(option_counts(actions))
    return [(MASK_KEY, *path) for path in paths] if fits else []


class MaskFormat:
    """Reads the masks of one action space."""

    def __init__(self, space: Any) -> None:
        self._space, counts = space, option_counts(space)
        self.size, self._starts = sum(counts), np.cumsum([0, *counts[:-1]])

    def read(self, given: Any, has_ended: bool = False) -> np.ndarray:
        """From a flat mask, or from Gymnasium's tuple or dict of them. Where an episode has ended, it may be empty."""
        try:
            values = np.concatenate([np.ravel(part) for part in _parts(given, self._space)]).astype(float)
        except (TypeError, ValueError):
            values = np.empty(0)
        if len(values) != self.size or ((legal := values == 1) == (values == 0)).any():
            raise Misfit(
                f"the mask of legal actions is {given!r:.120}, but {self._space} needs {self.size} values of 0 or 1. "
                "To ignore it, set env.use_action_mask=False"
            )
        if np.logical_or.reduceat(legal, self._starts).all():
            return legal
        if not has_ended:
            raise Misfit(f"there is no legal action, and the episode has not ended: the mask is {given!r:.120}")
        return np.ones_like(legal)


def _parts(given: Any, space: Any) -> Iterator[Any]:
    if isinstance(given, Mapping):
        for key, child in children(space).items() if is_nested(space) else ():
            yield from () if isinstance(child, Box) else _parts(part_at(given, (key,)), child)
    elif isinstance(given, tuple | list) and not all(map(np.isscalar, given)):
        is_by_part = is_nested(space) and len(space) == len(given)
        for part, its in zip(given, children(space).values() if is_by_part else [None] * len(given), strict=True):
            yield from () if part is None else _parts(part, its)
    else:
        yield given
