"""Tells the values in an observation from its images, and an observation that was shown from one that was not."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d

from ding.model.moments import RunningMoments
from ding.model.pixels import Image

_SKETCH_SIDE, _LONGEST_SIDE = 8, 128


class Parts(nn.Module):
    """Of an encoder's features. The values at `angles` become a cosine and a sine, which do not jump at a full turn."""

    plain: Tensor
    angles: Tensor

    def __init__(self, features: int, images: Sequence[Image], angles: Sequence[int] = ()) -> None:
        super().__init__()
        is_plain = torch.ones(features, dtype=torch.bool)
        is_plain[list(angles)] = False
        for image in images:
            is_plain[image.start : image.stop] = False
        self.register_buffer("plain", is_plain.nonzero()[:, 0], persistent=False)
        self.register_buffer("angles", torch.tensor(angles, dtype=torch.long), persistent=False)
        self.images, self.size = images, max(len(self.plain) + 2 * len(angles), 1)
        self._factors = [min(-(-max(shape[1:]) // _LONGEST_SIDE), *shape[1:]) for _, shape in images]
        self.shapes = [(c, h // by, w // by) for (_, (c, h, w)), by in zip(images, self._factors, strict=True)]
        self.sketch_size = self.size + sum(image.shape[0] for image in images) * _SKETCH_SIDE**2

    def values(self, features: Tensor) -> Tensor:
        """[..., size]. An observation that is all images has one value, which is zero."""
        found = [features.index_select(-1, self.plain)] if len(self.plain) else []
        if len(self.angles):
            angles = features.index_select(-1, self.angles)
            found += [angles.cos(), angles.sin()]
        return torch.cat(found, -1) if found else torch.zeros_like(features[..., :1])

    def pixels(self, features: Tensor) -> Tensor:
        """The images, side by side, in `shapes`. A camera's is shrunk by a whole factor."""
        found = []
        for image, factor in zip(self.images, self._factors, strict=True):
            pixels = features[..., image.start : image.stop]
            if factor > 1:
                pixels = avg_pool2d(pixels.reshape(-1, *image.shape), factor).reshape(*features.shape[:-1], -1)
            found.append(pixels)
        return torch.cat(found, -1)

    def sketch(self, features: Tensor) -> Tensor:
        """For rows of features: the values, then a thumbnail of each image."""
        images = (features[:, image.start : image.stop].unflatten(1, image.shape) for image in self.images)
        thumbnails = [adaptive_avg_pool2d(image, _SKETCH_SIDE).flatten(1) for image in images]
        return torch.cat([self.values(features), *thumbnails], -1)

    def sketch_scale(self, sketches: Tensor) -> Tensor:
        """Each value's deviation. Pixels share one, since a pixel that is seldom lit says no more than another."""
        (moments := RunningMoments(self.size).to(sketches.device)).update(sketches[:, : self.size])
        pixels = sketches[:, self.size :]
        if not self.images:
            return moments.std
        return torch.cat([moments.std, pixels.var(0, correction=0).mean().sqrt().clamp(min=1e-3).expand_as(pixels[0])])


class Novelty(nn.Module):
    """How far an observation is from the nearest that was shown. At 1, it is further than 199 in 200 shown ones are."""

    KEPT, JUDGED, SHARE = 1024, 4096, 0.995

    shown: Tensor
    scale: Tensor
    usual: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("shown", torch.zeros(self.KEPT, size))
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("usual", torch.ones(()))

    def fit(self, sketches: Tensor, scale: Tensor, group: Tensor) -> None:
        """The rows come in random order. None is compared with its own `group`, which is near it in time."""
        kept = torch.arange(self.KEPT, device=group.device) % len(group)
        self.scale.copy_(scale)
        self.shown.copy_(sketches[kept] / scale)
        distances = self._distances(sketches[: self.JUDGED])
        nearest = torch.where(group[: self.JUDGED, None] == group[kept], distances.max(), distances).amin(1)
        self.usual.copy_(nearest.sort().values[math.ceil(self.SHARE * len(nearest)) - 1].clamp(min=0.1))

    def forward(self, sketches: Tensor) -> Tensor:
        return self._distances(sketches).amin(1) / self.usual

    def _distances(self, sketches: Tensor) -> Tensor:
        return torch.cdist(sketches / self.scale, self.shown, compute_mode="donot_use_mm_for_euclid_dist")
