"""Records episodes as video files. A failure to record is a warning, and never costs the episode."""

import importlib.util
import itertools
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.error import DependencyNotInstalled

from ding.core.errors import describe
from ding.envs.rendering import picture
from ding.utils.log import logger


class Video(gym.Wrapper):
    """Writes `episode_N.mp4` for each episode that is stepped, or a GIF without ffmpeg. No file is written over."""

    def __init__(self, env: gym.Env, folder: Path) -> None:
        super().__init__(env)
        self._folder: Path | None = folder
        self._writer: Any = None
        env.unwrapped.render_mode = "rgb_array"

    def step(self, action: Any) -> Any:
        if self._folder is not None:
            try:
                frame = picture(self.env)
                self._writer = self._writer or self._open(self._folder)
                self._writer.append_data(frame)
            except Exception as error:  # renderers and encoders raise many kinds
                hint = " It needs the 'video' extra of ding-rl." * isinstance(
                    error, ImportError | DependencyNotInstalled
                )
                logger.warning("No video is recorded (%s).%s", describe(error), hint)
                self._folder = None
        result = self.env.step(action)
        if result[2] or result[3]:
            self._finish()
        return result

    def _open(self, folder: Path) -> Any:
        import imageio.v2 as imageio

        rate, has_ffmpeg = self.metadata.get("render_fps") or 30, importlib.util.find_spec("imageio_ffmpeg")
        options: dict[str, Any]
        suffix, options = ("mp4", {"fps": rate, "macro_block_size": 2}) if has_ffmpeg else ("gif", {})
        folder.mkdir(parents=True, exist_ok=True)
        path = next(path for n in itertools.count() if not (path := folder / f"episode_{n}.{suffix}").exists())
        return imageio.get_writer(path, **options)

    def _finish(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._finish()
        return self.env.reset(seed=seed, options=options)

    def close(self) -> None:
        self._finish()
        super().close()
