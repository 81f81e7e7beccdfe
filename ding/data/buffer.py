"""A first-in, first-out ring of named NumPy columns, with the `imitation` library's interface."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ding.data.types import Transitions, assert_not_dictobs

__all__ = ["Buffer", "ReplayBuffer"]

Shape = tuple[int, ...]


class Buffer:
    """Holds the last `capacity` rows. Column `k` has rows of shape `sample_shapes[k]`."""

    def __init__(self, capacity: int, sample_shapes: Mapping[str, Shape], dtypes: Mapping[str, DTypeLike]) -> None:
        if sample_shapes.keys() != dtypes.keys():
            raise KeyError(f"sample_shape and dtypes name different keys: {list(sample_shapes)} and {list(dtypes)}")
        if capacity < 1:
            raise ValueError(f"capacity must be at least 1, not {capacity}.")
        self.capacity = capacity
        self.sample_shapes = {name: tuple(shape) for name, shape in sample_shapes.items()}
        self._arrays = {name: np.zeros((capacity, *shape), dtypes[name]) for name, shape in sample_shapes.items()}
        self._idx = 0  # where the next row goes
        self._size = 0

    @classmethod
    def from_data(cls, data: Mapping[str, np.ndarray], capacity: int | None = None, truncate_ok: bool = False) -> Self:
        """A buffer with a copy of `data`, just large enough unless `capacity` is given."""
        buffer = cls(
            _count_rows(data) if capacity is None else capacity,
            {name: column.shape[1:] for name, column in data.items()},
            {name: column.dtype for name, column in data.items()},
        )
        buffer.store(data, truncate_ok)
        return buffer

    @classmethod
    def _over(cls, data: Mapping[str, np.ndarray]) -> Self:
        """A full buffer whose storage is `data` itself."""
        buffer = cls.from_data({name: column[:1] for name, column in data.items()})
        buffer._arrays = {name: np.ascontiguousarray(column) for name, column in data.items()}
        buffer.capacity = buffer._size = _count_rows(data)
        return buffer

    def store(self, data: Mapping[str, np.ndarray], truncate_ok: bool = False) -> None:
        """Copy rows in, over the oldest. With `truncate_ok`, keep the last of more rows than fit."""
        if data.keys() != self._arrays.keys():
            missing, extra = self._arrays.keys() - data.keys(), data.keys() - self._arrays.keys()
            raise ValueError(f"Missing keys: {sorted(missing)}. Unexpected keys: {sorted(extra)}.")
        rows = _count_rows(data)
        if rows > self.capacity and not truncate_ok:
            raise ValueError(f"Not enough capacity: {rows} rows do not fit in {self.capacity}.")
        for name, column in data.items():
            if column.shape[1:] != self.sample_shapes[name]:
                raise ValueError(
                    f"Wrong shape for a row of {name}: {column.shape[1:]}, not {self.sample_shapes[name]}."
                )

        self._write(data if rows <= self.capacity else {name: data[name][-self.capacity :] for name in data})

    def _write(self, data: Mapping[str, np.ndarray]) -> None:
        """Rows that are known to fit."""
        start, rows = self._idx, len(next(iter(data.values())))
        wraps = start + rows > self.capacity
        places = np.arange(start, start + rows) % self.capacity if wraps else slice(start, start + rows)
        for name, array in self._arrays.items():
            array[places] = data[name]
        self._idx, self._size = (start + rows) % self.capacity, min(self._size + rows, self.capacity)

    def sample(self, n_samples: int) -> dict[str, np.ndarray]:
        """Aligned rows, drawn uniformly with replacement."""
        if self._size == 0:
            raise ValueError("The buffer is empty.")
        rows = np.random.randint(self._size, size=n_samples)
        return {name: array[rows] for name, array in self._arrays.items()}

    def size(self) -> int:
        return self._size


def _count_rows(data: Mapping[str, np.ndarray]) -> int:
    lengths = {len(column) for column in data.values()}
    if len(lengths) > 1:
        raise ValueError(f"All columns must have the same length, not {sorted(lengths)}.")
    if not any(lengths):
        raise ValueError("The data is empty.")
    return lengths.pop()


class ReplayBuffer:
    """A `Buffer` of `Transitions`. Give either `venv`, any env with spaces, or all four shapes and dtypes."""

    def __init__(
        self,
        capacity: int,
        venv: Any = None,
        *,
        obs_shape: Shape | None = None,
        act_shape: Shape | None = None,
        obs_dtype: DTypeLike | None = None,
        act_dtype: DTypeLike | None = None,
    ) -> None:
        given = {
            "observation shape": obs_shape,
            "action shape": act_shape,
            "observation dtype": obs_dtype,
            "action dtype": act_dtype,
        }
        for name, value in given.items():
            if venv is not None and value is not None:
                raise ValueError(f"Cannot specify both {name} and also environment.")
            if venv is None and value is None:
                raise ValueError(f"Shape or dtype missing: give the {name}, or an environment.")
        if venv is not None:
            # The plain spaces of a Gymnasium vector env are batched.
            prefix = "single_" if hasattr(venv, "single_observation_space") else ""
            observations, actions = getattr(venv, f"{prefix}observation_space"), getattr(venv, f"{prefix}action_space")
            obs_shape, obs_dtype = observations.shape, observations.dtype
            act_shape, act_dtype = actions.shape, actions.dtype

        shapes: Any = {"obs": obs_shape, "acts": act_shape, "next_obs": obs_shape, "dones": (), "infos": ()}
        dtypes: Any = {"obs": obs_dtype, "acts": act_dtype, "next_obs": obs_dtype, "dones": bool, "infos": object}
        self.capacity = capacity
        self._buffer = Buffer(capacity, shapes, dtypes)

    @classmethod
    def from_data(cls, transitions: Transitions, capacity: int | None = None, truncate_ok: bool = False) -> Self:
        """A buffer with a copy of `transitions`, less any rewards."""
        obs, acts = assert_not_dictobs(transitions.obs), transitions.acts
        buffer = cls(
            len(transitions) if capacity is None else capacity,
            obs_shape=obs.shape[1:],
            act_shape=acts.shape[1:],
            obs_dtype=obs.dtype,
            act_dtype=acts.dtype,
        )
        buffer.store(transitions, truncate_ok)
        return buffer

    def store(self, transitions: Transitions, truncate_ok: bool = False) -> None:
        columns = {field.name: np.asarray(getattr(transitions, field.name)) for field in fields(Transitions)}
        self._buffer.store(columns, truncate_ok)

    def sample(self, n_samples: int) -> Transitions:
        return Transitions(**self._buffer.sample(n_samples))

    def size(self) -> int:
        return self._buffer.size()
