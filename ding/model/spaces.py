"""Converts the values of an env's spaces to the flat float vectors that networks use."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete, flatdim
from torch import Tensor, nn

from ding.core.choices import MASK_KEY, option_counts
from ding.core.observations import channels_last, holds_bytes, image_shape, is_nested, leaves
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
        return torch.cat(_nested_features(values, space), -1)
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


def _nested_features(packed: Tensor, space: Space, only: str | None = None) -> list[Tensor]:
    parts, start = [], 0
    for path, leaf in leaves(space):
        floats_as_bytes = packed.dtype == torch.uint8 and not holds_bytes(leaf)
        stop = start + math.prod(leaf.shape) * (4 if floats_as_bytes else 1)
        part, start = packed[..., start:stop], stop
        if only not in (None, path[0]):
            continue
        if floats_as_bytes:
            part = part.clone(memory_format=torch.contiguous_format).view(torch.float32)
        parts.append(flat_features(part.reshape((*packed.shape[:-1], *leaf.shape)), leaf))
    return parts


def mask_in(packed: Tensor, space: Space) -> Tensor:
    """The mask of legal actions that these observations hold. An episode's last may be empty, and then allows all."""
    legal = torch.cat(_nested_features(packed, space, only=MASK_KEY), -1) != 0
    return legal | ~legal.any(-1, keepdim=True)


def images_in(space: Space, start: int = 0) -> tuple[Image, ...]:
    """Where the images are, if the space's features begin at `start`."""
    found = []
    for _, leaf in leaves(space):
        if shape := image_shape(leaf):
            found.append(Image(start, shape))
        start += flatdim(leaf)
    return tuple(found)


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
