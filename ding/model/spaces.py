"""Converts between the values of an env's spaces and the flat float vectors that networks use."""

import numpy as np
import torch
from gymnasium.spaces import Discrete, flatdim
from torch import Tensor, nn

from ding.model.moments import RunningMoments
from ding.utils.types import Space, Task


def flat_features(values: Tensor, space: Space) -> Tensor:
    """[..., *space.shape] to float32 [..., flatdim(space)]. Discrete values become one-hot."""
    if isinstance(space, Discrete):
        choices = torch.arange(int(space.start), int(space.start + space.n), device=values.device)
        return (values.unsqueeze(-1) == choices).float()
    if len(space.shape) != 1:
        values = values.reshape(*values.shape[: values.ndim - len(space.shape)], -1)
    return values.float()


class ObservationEncoder(nn.Module):
    """Observations as features, standardised by running statistics if asked."""

    def __init__(self, space: Space, normalize: bool = False, clip: tuple[float, float] = (-10.0, 10.0)) -> None:
        super().__init__()
        self.space, self.size, self.clip = space, flatdim(space), clip
        self.moments = RunningMoments(self.size) if normalize else None

    def update(self, obs: Tensor) -> None:
        if self.moments is not None:
            self.moments.update(flat_features(obs, self.space))

    def forward(self, obs: Tensor) -> Tensor:
        features = flat_features(obs, self.space)
        return features if self.moments is None else self.moments(features).clamp(*self.clip)


class ActionCodec(nn.Module):
    """Networks work in indices from 0, or in [-1, 1]; envs, replay and demonstrations hold the env's own units."""

    center: Tensor
    radius: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.space, self.size = space, flatdim(space)
        self.discrete = isinstance(space, Discrete)
        if not isinstance(space, Discrete):
            low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
            scaled = is_bounded(low, high) & (low < high)  # any other dimension is left in the env's units
            inner, outer = np.where(scaled, low, -1.0), np.where(scaled, high, 1.0)
            buffers = {"center": (outer + inner) / 2, "radius": (outer - inner) / 2, "low": low, "high": high}
            for name, array in buffers.items():
                self.register_buffer(name, torch.from_numpy(array).float(), persistent=False)

    def to_env(self, action: Tensor) -> Tensor:
        if isinstance(self.space, Discrete):
            return action + int(self.space.start)
        in_units = (self.center + self.radius * action).maximum(self.low).minimum(self.high)
        return in_units.reshape((*action.shape[:-1], *self.space.shape))

    def forward(self, action: Tensor) -> Tensor:
        """An env's action as features: one-hot, or in [-1, 1]."""
        features = flat_features(action, self.space)
        return features if self.discrete else (features - self.center) / self.radius


def is_bounded(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """By dimension. Some envs write the largest float where they mean infinity."""
    return (low > -1e30) & (high < 1e30)


def wrong_shapes(obs_shape: tuple[int, ...] | None, action_shape: tuple[int, ...] | None, task: Task) -> list[str]:
    """For optional shape keys. Each may give the space's shape, or its flat size."""
    claims = {"obs_shape": (obs_shape, task.observation_space), "action_shape": (action_shape, task.action_space)}
    return [
        f"{key} is {shape[0] if len(shape) == 1 else list(shape)}, but the env {task.name} has {space}. "
        "Correct the key, or leave it out."
        for key, (shape, space) in claims.items()
        if shape is not None and shape not in ((flatdim(space),), space.shape or None)
    ]
