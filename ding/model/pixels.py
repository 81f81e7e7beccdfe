"""Convolutions over the images in a flat feature vector."""

import copy
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ding.model.precision import in_bfloat16

_ATARI_KERNELS, _ATARI_SIDE = ((8, 4), (4, 2), (3, 1)), 36  # (size, stride), and the least side that they fit


class Image(NamedTuple):
    """Where an image lies in a feature vector."""

    start: int
    shape: tuple[int, int, int]  # channels, height, width

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)


def default_widths(images: Sequence[Image]) -> tuple[int, ...]:
    large = any(min(image.shape[1:]) >= _ATARI_SIDE for image in images)
    return (32, 64, 64, 512) if large else (16, 32, 32, 128)


class Pixels(nn.Module):
    """Replaces each image by `widths[-1]` features, and passes the rest on. The first three widths are channels."""

    def __init__(
        self,
        features: int,
        images: Sequence[Image],
        widths: Sequence[int],
        activation: nn.Module,
        is_half: bool = False,
    ) -> None:
        super().__init__()
        self.images, self.is_half = images, is_half
        self.stacks = nn.ModuleList(_stack(image.shape, widths, activation) for image in images)
        self.size = features + sum(widths[-1] - math.prod(image.shape) for image in images)

    def forward(self, features: Tensor) -> Tensor:
        parts, done = [], 0
        for image, stack in zip(self.images, self.stacks, strict=True):
            pixels = features[..., image.start : image.stop].reshape(-1, *image.shape)
            if torch.is_grad_enabled():  # a convolution's backward pass is a third quicker with the channels last
                pixels = pixels.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
            with in_bfloat16(pixels) if self.is_half else nullcontext():
                seen = stack(pixels).float()
            parts += [features[..., done : image.start], seen.view(*features.shape[:-1], -1)]
            done = image.stop
        return torch.cat([part for part in (*parts, features[..., done:]) if part.shape[-1]], -1)


def _stack(shape: tuple[int, int, int], widths: Sequence[int], activation: nn.Module) -> nn.Sequential:
    """The convolutions of Mnih et al. (2015), or 3 by 3 ones where the image is too small for those."""
    stack, (channels, *sides) = nn.Sequential(), shape
    large = min(sides) >= _ATARI_SIDE
    for width, atari in zip(widths, _ATARI_KERNELS, strict=False):
        kernel, stride, padding = (*atari, 0) if large else (3, 2 if min(sides) >= 8 else 1, 1)
        stack += nn.Sequential(nn.Conv2d(channels, width, kernel, stride, padding), copy.deepcopy(activation))
        channels, sides = width, [(side + 2 * padding - kernel) // stride + 1 for side in sides]
    return stack + nn.Sequential(nn.Flatten(), nn.Linear(channels * math.prod(sides), widths[-1]))
