"""What a person is shown of two segments: films of the env, or else plots."""

import io

import numpy as np

from ding.core.errors import describe
from ding.core.observations import Packer, plain_arrays
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.reward_model.base import Film
from ding.reward_model.comparison.segments import SegmentPool
from ding.reward_model.comparison.teachers import segment_for_users
from ding.utils.log import logger

_SIDE = 360  # pixels, at most
_PAUSE = 400  # milliseconds on the last frame, before a clip starts again
_MOST_PLOTS = 8


class Clips:
    """A film is made by playing the episode again from its seed. If that gives other states, there is none."""

    def __init__(self, spec: EnvSpec, pool: SegmentPool, film: Film) -> None:
        self._pool, self._film, self._spec, self._packer = pool, film, spec, Packer(spec.observation_space)
        self._has_warned = False

    def of(self, pair: Columns) -> list[bytes]:
        """Two WebP files. Both are of one kind, so that neither is favoured."""
        try:
            return [self._filmed(pair, side) for side in (0, 1)]
        except Exception as error:  # renderers raise many kinds
            if not self._has_warned:
                self._has_warned = True
                logger.warning("Segments that cannot be filmed are shown as plots (%s).", describe(error))
            return self._plotted(pair)

    def _filmed(self, pair: Columns, side: int) -> bytes:
        from PIL import Image

        (env, episode, _), valid = pair["origin"][side], pair["valid"][side]
        if (before := self._pool.actions_before(pair["origin"][side])) is None:
            raise LookupError("the start of the episode is no longer kept")
        frames, last_obs, rate = self._film(int(env), int(episode), before, pair["action"][side][valid])
        if not np.allclose(self._packer.pack_one(last_obs)[0], pair["next_obs"][side][valid][-1], atol=1e-4):
            raise LookupError("the env does not repeat an episode from its seed and actions")
        pictures = [Image.fromarray(frame) for frame in frames]
        for picture in pictures:
            picture.thumbnail((_SIDE, _SIDE))
        # Both clips last equally long, so that they stay in step.
        times = [round(1000 / rate)] * len(pictures)
        times[-1] += _PAUSE + times[0] * (len(valid) - len(pictures))
        pictures[0].save(
            content := io.BytesIO(), "WEBP", save_all=True, append_images=pictures[1:], duration=times, method=0
        )
        return content.getvalue()

    def _plotted(self, pair: Columns) -> list[bytes]:
        from matplotlib.figure import Figure

        sides, files = [_series(segment_for_users(pair, side, self._spec)) for side in (0, 1)], []
        for series in sides:
            figure = Figure((3.6, 0.7 + 0.55 * len(series)), layout="constrained")
            rows = figure.subplots(len(series), sharex=True, squeeze=False)[:, 0]
            for axes, (name, values) in zip(rows, series.items(), strict=True):
                both = np.concatenate([side[name] for side in sides])
                margin = 0.1 * np.ptp(both) or 1
                axes.plot(values, ".-", color="#0072b2", markersize=2)
                axes.set(xlim=(-0.5, pair["valid"].shape[1] - 0.5), ylim=(both.min() - margin, both.max() + margin))
                axes.set_ylabel(name, fontsize=8)
                axes.tick_params(labelsize=7)
            rows[-1].set_xlabel("Step", fontsize=8)
            figure.savefig(content := io.BytesIO(), format="webp", dpi=130)
            files.append(content.getvalue())
        return files


def _series(segment: Columns) -> dict[str, np.ndarray]:
    """The first values of the observation and of the action."""
    found: dict[str, np.ndarray] = {}
    for name, most in (("obs", _MOST_PLOTS - 2), ("action", 2)):
        values = np.hstack([part.reshape(len(part), -1)[:, :most] for part in plain_arrays(segment[name])])
        found |= {f"{name} {place}": column.astype(float) for place, column in enumerate(values.T[:most])}
    return found
