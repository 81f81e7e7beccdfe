"""Converts the values of an env's spaces to the flat float vectors that networks use."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete, flatdim
from torch import Tensor, nn

from ding.core.choices import option_counts
from ding.core.observations import Leaf, channels_last, holds_bytes, image_shape, is_nested, leaves
from ding.core.packed import as_floats, columns_by_leaf
from ding.core.spec import EnvSpec
from ding.model.moments import RunningMoments
from ding.model.pixels import Image


def flat_features(values: Tensor, space: Any) -> Tensor:
    """Packed values, [..., *shape], to float32 [..., flatdim(space)].

    Discrete values become one-hot. Images are scaled to [0, 1], with their channels first.
    """
    if isinstance(space, Discrete):
        return _one_hot(values, int(space.start), int(space.n))
    if is_nested(space):
        return torch.cat([flat_features(part, leaf.space) for leaf, part in _parts(values, space)], -1)
    is_image = image_shape(space) is not None
    if is_image and channels_last(space.shape):
        values = values.movedim(-1, -3)
    if len(space.shape) != 1:
        values = values.reshape(*values.shape[: values.ndim - len(space.shape)], -1)
    if isinstance(space, MultiDiscrete):
        parts = zip(values.unbind(-1), space.start.flat, space.nvec.flat, strict=True)
        return torch.cat([_one_hot(part, int(start), int(count)) for part, start, count in parts], -1)
    if is_image or (space.dtype == np.uint8 and len(space.shape) > 1):
        return values * (1 / max(float(space.high.max()), 1))
    return values.float()


def _one_hot(values: Tensor, start: int, count: int) -> Tensor:
    return (values.unsqueeze(-1) == torch.arange(start, start + count, device=values.device)).float()


def _parts(
    packed: Tensor, space: Space, only: Collection[tuple[str, ...]] | None = None
) -> Iterator[tuple[Leaf, Tensor]]:
    """The values of each part of a Dict or Tuple, [..., *shape]."""
    for leaf, columns in columns_by_leaf(space, packed.dtype == torch.uint8):
        if only is None or leaf.path in only:
            part = packed[..., columns] if holds_bytes(leaf.space) else as_floats(packed[..., columns])
            yield leaf, part.reshape((*packed.shape[:-1], *leaf.space.shape))


def mask_in(packed: Tensor, spec: EnvSpec) -> Tensor:
    """The mask that these observations hold. At an episode's end, a choice may have no legal option, and allows all."""
    parts = {leaf.path: part for leaf, part in _parts(packed, spec.observation_space, spec.mask_paths)}
    legal = torch.cat([parts[path].reshape(*packed.shape[:-1], -1) != 0 for path in spec.mask_paths], -1)
    choices = legal.split(option_counts(spec.action_space), -1)
    return torch.cat([options | ~options.any(-1, keepdim=True) for options in choices], -1)


def images_in(space: Space, start: int = 0) -> tuple[Image, ...]:
    """Where the images are, if the space's features begin at `start`."""
    found = []
    for _, leaf in leaves(space):
        if shape := image_shape(leaf):
            found.append(Image(start, shape))
        start += flatdim(leaf)
    return tuple(found)


def features_outside(space: Space, keys: Collection[str]) -> Tensor:
    """1 for each feature of a Dict that lies under none of these keys, and 0 for the others."""
    return torch.cat([torch.full((flatdim(leaf),), float(path[0] not in keys)) for path, leaf in leaves(space)])


class ObservationEncoder(nn.Module):
    """Observations as features, standardised by running statistics if asked."""

    visible: Tensor | None

    def __init__(self, spec: EnvSpec, normalize: bool = False, clip: tuple[float, float] = (-10.0, 10.0)) -> None:
        super().__init__()
        self.space, self.size, self.clip = spec.observation_space, flatdim(spec.observation_space), clip
        self.images = images_in(self.space)
        self.moments = RunningMoments(self.size) if normalize else None
        # A policy that was trained without some values ignores them on the plain env too.
        visible = torch.ones(self.size).index_fill(0, torch.tensor(spec.hidden), 0) if spec.hidden else None
        self.register_buffer("visible", visible, persistent=False)

    def update(self, obs: Tensor) -> None:
        if self.moments is not None:
            self.moments.update(flat_features(obs, self.space))

    def forward(self, obs: Tensor) -> Tensor:
        features = flat_features(obs, self.space)
        if self.visible is not None:
            features = features * self.visible
        return features if self.moments is None else self.moments(features).clamp(*self.clip)


def wrong_shapes(
    obs_shape: tuple[int, ...] | None, action_shape: tuple[int, ...] | None, spec: EnvSpec, obs_key: str = "obs_shape"
) -> list[str]:
    """For optional shape keys. Each may give the space's shape, or its flat size."""
    claims = {obs_key: (obs_shape, spec.observation_space), "action_shape": (action_shape, spec.action_space)}
    return [
        f"{key} is {shape[0] if len(shape) == 1 else list(shape)}, but the env {spec.name} has {space}. "
        "Correct the key, or leave it out."
        for key, (shape, space) in claims.items()
        if shape is not None
        and shape
        not in ((flatdim(space),), space.shape or None, image_shape(space), tuple(option_counts(space)) or None)
    ]
