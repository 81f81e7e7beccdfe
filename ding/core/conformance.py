"""Checks what an env returns against its spaces, and converts what has only one reading.

The checks run at every step, so a value that is already right passes after a comparison or two.
"""

from collections.abc import Callable
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from ding.core.errors import InputError
from ding.core.spaces import image_shape, part_at

PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.bool_})
"""The types of a reward or an end flag that need no conversion."""

OLD_GYM = (
    "In Gymnasium, unlike the older Gym, reset(seed=, options=) returns (observation, info), and step returns "
    "(observation, reward, terminated, truncated, info)"
)

Conformer = Callable[[Any], Any]


class Misfit(InputError):
    """A value does not fit. The message names the field, and leaves naming the env to whoever catches it."""


def conformer(space: Any, path: tuple[str, ...] = ()) -> Conformer:
    """A function that gives an observation the shapes and kinds of number that `space` declares, or raises `Misfit`."""
    if isinstance(space, Dict | Tuple):
        return _nested_conformer(space, path)
    if not isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary):
        return lambda value: value  # a wrapper has yet to turn it into one of those
    field = f"the observation's part {'.'.join(path)}" if path else "the observation"
    shape, dtype = space.shape, np.dtype(space.dtype)
    dtypes = {np.dtype(np.float32), np.dtype(np.float64), dtype} if dtype.kind == "f" else {dtype}

    def array(value: Any) -> Any:
        if type(value) is np.ndarray and value.shape == shape and value.dtype in dtypes:
            return value
        return _converted(value, space, field)

    if isinstance(space, Box | MultiBinary):
        return array
    starts, counts = np.ravel(space.start), np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
    ranges = [range(start, start + count) for start, count in zip(starts.tolist(), counts.tolist(), strict=True)]

    def categories(value: Any) -> Any:
        if not shape and type(value) in (int, np.int64) and int(value) in ranges[0]:
            return value
        value = array(value)
        if not all(map(range.__contains__, ranges, value.ravel().tolist())):
            raise Misfit(f"{field} is {value.tolist()!s:.200}, which is outside {space}")
        return value

    return categories


def _nested_conformer(space: Dict | Tuple, path: tuple[str, ...]) -> Conformer:
    is_dict = isinstance(space, Dict)
    pairs: Any = space.items() if isinstance(space, Dict) else enumerate(space)
    parts = [(key, conformer(child, (*path, str(key)))) for key, child in pairs]

    def part(value: Any, key: Any) -> Any:
        try:
            return value[key]
        except (KeyError, IndexError, TypeError, ValueError):
            try:
                return part_at(value, (str(key),))  # NumPy records name their fields by text
            except InputError:
                found = f"the keys {list(value)}" if isinstance(value, dict) else repr(value)
                name = ".".join((*path, str(key)))
                raise Misfit(f"the observation's part {name} is missing: there is only {found:.200}") from None

    def nested(value: Any) -> Any:
        found = {key: conform(part(value, key)) for key, conform in parts}
        return found if is_dict else tuple(found.values())

    return nested


def _converted(value: Any, space: Any, field: str) -> np.ndarray:
    given = _numbers(value, field, f"numbers of shape {space.shape}")
    if given.shape != space.shape:
        # A vector has only one order. But of two grids of different shapes, one may be the other transposed.
        sides, declared = given.squeeze().shape, tuple(side for side in space.shape if side != 1)
        scrambled = len(sides) > 1 and len(declared) > 1 and sides != declared
        if scrambled or given.size != np.prod(space.shape):
            raise Misfit(f"{field} has shape {given.shape}, not {space.shape} as declared")
        given = given.reshape(space.shape)
    if space.dtype.kind == "f" or given.dtype == space.dtype:
        return given.astype(space.dtype, copy=False)
    if given.dtype.kind == "f" and image_shape(space) is not None and given.max() > 1:
        given = np.trunc(given)  # a fraction of one level of brightness is no loss
    with np.errstate(invalid="ignore"):
        cast = given.astype(space.dtype)
    if (changed := cast != given).any():
        raise Misfit(f"{field} holds {given[changed].flat[0]}, which {space} cannot hold")
    return cast


def first_observation(result: Any) -> Any:
    """Of what a Gymnasium env's `reset` returned. Unpacking alone would split a bare observation of two values."""
    if isinstance(result, tuple | list) and len(result) == 2 and not isinstance(result[1], Number | np.ndarray):
        return result[0]
    raise Misfit(f"reset returned {result!r:.200}, not (observation, info). {OLD_GYM}")


def as_reward(value: Any) -> float:
    return _single(value, "the reward")


def as_flag(value: Any, name: str) -> bool:
    return value is not None and bool(_single(value, f"the flag `{name}`"))


def success_in(info: Any) -> bool | None:
    """`info["is_success"]`, or else `info["success"]`. None where neither is there, as a true or false value."""
    for key in ("is_success", "success"):
        with suppress(Misfit):
            if key in info and (value := _single(info[key], key)) in (0, 1):
                return bool(value)
    return None


def _single(value: Any, field: str) -> float:
    if type(value) in PLAIN_NUMBERS:
        return float(value)
    given = _numbers(value, field, "a single number")
    if given.size != 1:
        raise Misfit(f"{field} has shape {given.shape}, not (): it must be a single number")
    return float(given.item())


def _numbers(value: Any, field: str, expected: str) -> np.ndarray:
    try:
        given = np.asarray(value)
        if given.dtype.kind in "biuf":
            return given
        if given.dtype.kind != "c":  # such as a Decimal. NumPy itself would take None for NaN.
            return np.array([float(item) for item in given.flat]).reshape(given.shape)
    except (TypeError, ValueError):
        pass
    raise Misfit(f"{field} is {value!r:.200}, not {expected}")
