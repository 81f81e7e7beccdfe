"""What a person is shown of two segments: films of the env, or else of the images that it observes, or else plots."""

import io
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from ding.core.errors import describe
from ding.core.observations import Packer, leaves
from ding.core.spaces import channels_last, image_shape, part_at
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.reward_model.base import Film
from ding.reward_model.comparison.segments import SegmentPool
from ding.reward_model.comparison.teachers import segment_for_users
from ding.utils.log import logger

_SIDE = 360  # pixels, at most
_PAUSE = 400  # milliseconds on the last frame, before a clip starts again
_OBSERVED_RATE = 10  # frames a second
_MOST_PLOTS = {"obs": 6, "action": 2}
_LONGEST_NAME = 20
_STYLE: Any = {"font.size": 11, "text.parse_math": False, "axes.titlesize": 11, "axes.titlepad": 3}
_PLOT_WIDTH = 2.0  # inches. On a phone, a clip is 150 pixels wide, so that its text is over 11 pixels high.


class Clips:
    """A film is made by playing the episode again from its seed. If that gives other states, there is none."""

    def __init__(self, spec: EnvSpec, pool: SegmentPool, film: Film) -> None:
        self._pool, self._film, self._spec, self._packer = pool, film, spec, Packer(spec.observation_space)
        self._images = [leaf for leaf in leaves(spec.observation_space) if image_shape(leaf.space)]
        self._has_warned = False

    def of(self, pair: Columns) -> list[bytes]:
        """Two WebP files. Both are of one kind, so that neither is favoured."""
        length = pair["valid"].shape[1]
        try:
            return [_animated(*self._filmed(pair, side), length) for side in (0, 1)]
        except Exception as error:  # renderers raise many kinds
            if not self._has_warned:
                self._has_warned, kind = True, "their observed images" if self._images else "plots"
                logger.warning("Segments that cannot be filmed are shown as %s (%s).", kind, describe(error))
        segments = [segment_for_users(pair, side, self._spec) for side in (0, 1)]
        if self._images:
            return [_animated(frames, _OBSERVED_RATE, length) for frames in self._observed(segments)]
        return _plotted([self._series(segment) for segment in segments], length)

    def _filmed(self, pair: Columns, side: int) -> tuple[list[np.ndarray], float]:
        (env, episode, _), valid = pair["origin"][side], pair["valid"][side]
        if (before := self._pool.actions_before(pair["origin"][side])) is None:
            raise LookupError("the start of the episode is no longer kept")
        frames, last_obs, rate = self._film(int(env), int(episode), before, pair["action"][side][valid])
        if not np.allclose(self._packer.pack_one(last_obs)[0], pair["next_obs"][side][valid][-1], atol=1e-4):
            raise LookupError("the env does not repeat an episode from its seed and actions")
        return frames, rate

    def _observed(self, segments: list[Columns]) -> list[np.ndarray]:
        """Of the first image. The highest value in either segment is white, since some envs use only 0 and 1."""
        path, space = self._images[0]
        sides = [_as_pictures(part_at(segment["next_obs"], path), space.shape) for segment in segments]
        top, zoom = max(side.max() for side in sides) or 1, max(_SIDE // max(sides[0].shape[1:3]), 1)
        return [(255 / top * side).round().astype(np.uint8).repeat(zoom, 1).repeat(zoom, 2) for side in sides]

    def _series(self, segment: Columns) -> dict[str, np.ndarray]:
        """The first values of the observation and of the action. The parts of a Dict or Tuple take turns."""
        found = {}
        for name, space in (("obs", self._spec.observation_space), ("action", self._spec.action_space)):
            parts = {".".join(path): part_at(segment[name], path) for path, _ in leaves(space)}
            parts = {key: part.reshape(len(part), -1) for key, part in parts.items()}
            turns = zip_longest(*([(row, i) for i in range(part.shape[1])] for row, part in enumerate(parts.values())))
            for row, index in sorted(islice(filter(None, chain(*turns)), _MOST_PLOTS[name])):
                key, part = list(parts.items())[row]
                title = key if key and name == "obs" else f"{name} {key}".strip()
                found[f"{title} {index}" if part.shape[1] > 1 else title] = part[:, index].astype(float)
        return found


def _as_pictures(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """[time, height, width, 3]. Of stacked frames the newest is shown, and other channels are blended into colours."""
    images = images[:, -1] if len(shape) == 4 else images[:, None] if len(shape) == 2 else images
    images = (images if channels_last(shape) else np.moveaxis(images, 1, -1)).astype(np.float32)
    if (channels := images.shape[-1]) < 3:
        return images[..., [0, -1, -1]]
    return np.stack([images[..., part].max(-1) for part in np.array_split(np.arange(channels), 3)], -1)


def _animated(frames: Sequence[np.ndarray] | np.ndarray, rate: float, length: int) -> bytes:
    """It lasts as long as `length` frames, so that two clips stay in step."""
    from PIL import Image

    pictures = [Image.fromarray(frame) for frame in frames]
    for picture in pictures:
        picture.thumbnail((_SIDE, _SIDE))
    times = [round(1000 / rate)] * len(pictures)
    times[-1] += _PAUSE + times[0] * (length - len(pictures))
    content = io.BytesIO()
    pictures[0].save(content, "WEBP", save_all=True, append_images=pictures[1:], duration=times, method=0)
    return content.getvalue()


def _plotted(sides: list[dict[str, np.ndarray]], length: int) -> list[bytes]:
    """Both sides have the same axes."""
    import matplotlib
    from matplotlib.figure import Figure

    files = []
    for series in sides:
        with matplotlib.rc_context(_STYLE):
            figure = Figure((_PLOT_WIDTH, 0.5 + 0.65 * len(series)), layout="constrained")
            rows = figure.subplots(len(series), sharex=True, squeeze=False)[:, 0]
            for axes, (name, values) in zip(rows, series.items(), strict=True):
                both = np.concatenate([side[name] for side in sides])
                ends, margin = np.unique([both.min(), both.max()]), 0.15 * np.ptp(both) or 1
                axes.plot(values, ".-", color="#0072b2", markersize=2)
                axes.set(xlim=(-0.5, length - 0.5), ylim=(ends[0] - margin, ends[-1] + margin))
                axes.set_yticks(ends, [f"{end:.2g}" if abs(end) < 10 else f"{end:.0f}" for end in ends])
                axes.set_title(name if len(name) <= _LONGEST_NAME else f"{name[:8]}…{name[-11:]}", loc="right")
            rows[-1].set(xlabel="Step", xticks=[0, length - 1])
            figure.savefig(content := io.BytesIO(), format="webp", dpi=200)
        files.append(content.getvalue())
    return files
