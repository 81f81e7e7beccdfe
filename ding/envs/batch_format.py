"""Converts between what a vector env gives or takes, and packed tensors on its own device. It never waits for that."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import Tensor

from ding.core.conformance import Misfit
from ding.core.errors import InputError
from ding.core.observations import Packer, children, holds_bytes, is_nested, leaves, part_at


def observation_field(path: tuple[str, ...]) -> str:
    return f"the observation's part {'.'.join(path)}" if path else "the observation"


class BatchFormat:
    """`device` is None for an env of NumPy's arrays. `checksum` is finite while all that has been read is sound."""

    def __init__(self, observations: Any, actions: Any, count: int, device: torch.device | None) -> None:
        self._observations, self._actions, self._count = observations, actions, count
        self.is_torch, self.device = device is not None, device or torch.device("cpu")
        self.packer, self.action_packer = Packer(observations), Packer(actions)
        self.checksum = torch.zeros((), device=self.device)
        self._ranges = {
            path: [torch.from_numpy(np.array(bound)).to(self.device) for bound in (leaf.start, leaf.start + counts)]
            for path, leaf in leaves(observations)
            if (counts := getattr(leaf, "n" if isinstance(leaf, Discrete) else "nvec", None)) is not None
        }

    def column(self, values: Any, field: str, dtype: torch.dtype, shape: tuple[int, ...] = ()) -> Tensor:
        """A copy, [env, *shape], since simulators fill the same buffers again and again."""
        wanted = (self._count, *shape)
        if not isinstance(values, Tensor):
            values = torch.from_numpy(_as_array(values, field, shape))
        if values.shape != wanted and (math.prod(shape) > 1 or values.shape not in (wanted[:1], (self._count, 1))):
            is_short = values.ndim and len(values) < self._count and values.shape[1:] == shape
            place = f"from index {len(values)} on" if is_short else "at every index"
            raise Misfit(f"{field} has shape {tuple(values.shape)}, not {wanted}, so it is wrong {place}")
        values = values.detach().to(self.device, dtype, copy=True).reshape(wanted)
        if dtype.is_floating_point:
            self.checksum += values.sum()
        return values

    def observations(self, raw: Any) -> Tensor:
        """As `Packer.pack` lays them out."""
        space, packed = self._observations, _torch_dtype(self.packer.dtype)
        if not is_nested(space):
            return self._part(raw, (), space, packed)
        parts = []
        for path, leaf in leaves(space):
            try:
                part = part_at(raw, path)
            except InputError:
                raise Misfit(f"{observation_field(path)} is missing, at every index") from None
            dtype = torch.uint8 if holds_bytes(leaf) else torch.float32
            part = self._part(part, path, leaf, dtype).reshape(self._count, -1)
            parts.append(part.contiguous().view(packed))
        return torch.cat(parts, 1)

    def last_observations(self, raw: Any, obs: Tensor) -> Tensor:
        """Gymnasium's own vector envs give one object for each env that has ended, and None for the others."""
        if not (isinstance(raw, np.ndarray) and raw.dtype == object):
            return self.observations(raw)
        found = obs.clone()
        for row in np.flatnonzero([last is not None for last in raw]).tolist():
            found[row] = torch.from_numpy(self.packer.pack_one(raw[row])[0, ...])
        self.checksum += found.sum()
        return found

    def require(self, holds: Tensor) -> None:
        """Spoil the checksum unless all of these are true."""
        self.checksum += torch.where(holds.all(), 0, torch.nan)

    def _part(self, raw: Any, path: tuple[str, ...], space: Any, dtype: torch.dtype) -> Tensor:
        part = self.column(raw, observation_field(path), dtype, space.shape)
        if path in self._ranges:
            start, stop = self._ranges[path]
            self.require((part >= start) & (part < stop))
        return part

    def actions(self, packed: Tensor) -> Any:
        """A copy, which the env may change."""
        sizes = [math.prod(leaf.space.shape) for leaf in leaves(self._actions)]
        return self._nested(self._actions, iter(packed.reshape(self._count, -1).split(sizes, 1)))

    def _nested(self, space: Any, pieces: Iterator[Tensor]) -> Any:
        if is_nested(space):
            parts = [self._nested(child, pieces) for child in children(space).values()]
            return dict(zip(space.keys(), parts, strict=True)) if isinstance(space, Dict) else tuple(parts)
        piece = next(pieces).reshape(self._count, *space.shape)
        if self.is_torch:
            return piece.to(_torch_dtype(space.dtype), copy=True)
        array = piece.numpy().astype(space.dtype)
        return array.clip(space.low, space.high) if isinstance(space, Box) else array  # float32 rounds other bounds


def _torch_dtype(dtype: Any) -> torch.dtype:
    return getattr(torch, np.dtype(dtype).name)


def _as_array(values: Any, field: str, shape: tuple[int, ...]) -> np.ndarray:
    """An info that only some envs gave holds None for the others."""
    if isinstance(values, np.ndarray | np.generic) and values.dtype.kind in "biuf":
        return np.array(values, order="C")
    if not np.iterable(values) or isinstance(values, str | dict):
        raise Misfit(f"{field} is {values!r:.80}, not an array with a row for each env")
    rows = [np.zeros(shape) if row is None and field.startswith("info") else np.asarray(row) for row in values]
    for index, row in enumerate(rows):
        if row.dtype.kind not in "biuf" or (row.shape != shape and row.size * math.prod(shape) != 1):
            raise Misfit(f"{field} at index {index} is {row!r:.80}, not numbers of shape {shape}")
    return np.array([row.reshape(shape) for row in rows])
