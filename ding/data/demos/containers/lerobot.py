"""LeRobot's folders, as their `meta/info.json` describes them: Parquet tables, and a video for each camera.

Version 2 has files for each episode. Version 3 puts many in a file, and `meta/episodes` says where each begins.
"""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.containers import arrow
from ding.data.demos.frames import Frames
from ding.data.demos.names import Names
from ding.data.demos.tables import Table
from ding.data.demos.trees import Lazy, as_array
from ding.utils.extras import import_extra

_INFO = "meta/info.json"
_VISUAL = ("video", "image")


def is_dataset(folder: Path) -> bool:
    return (folder / _INFO).is_file() and b'"codebase_version"' in (folder / _INFO).read_bytes()


def read(folder: Path, names: Names) -> Table:
    """Unless `columns` chooses, the observation is every camera and every numeric feature under `observation`."""
    dataset = _Dataset(folder)
    features, named = dataset.features, {title for titles in names.given.values() for title in titles}
    states = Names().find(list(features)).get("obs", [])
    observed = [
        title
        for title, feature in features.items()
        if title not in named and not title.startswith("next") and feature["dtype"] not in ("string", "language")
        if feature["dtype"] in _VISUAL or title.startswith("observation") or title in states
    ]
    titles = dict.fromkeys([*features, *dataset.titles])
    return Table(Lazy(titles, dataset.column), is_declared=True, are_named=True, usual_obs=observed)


class _Dataset:
    """Its columns, in the order of episodes and frames."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._info = folder, json.loads((folder / _INFO).read_bytes())
        self.features, version = self._info["features"], str(self._info["codebase_version"])
        if not version.startswith(("v2.", "v3.")):
            raise InputError(f"It is a LeRobot dataset of version {version}, and only v2 and v3 can be read.")
        self._has_shared_videos, self._files = version.startswith("v3."), self._tables("data")
        with ExitStack() as stack:
            self.titles = list(arrow.read(self._files[0], stack))
        episode, frame = (_joined(self._files, title).ravel() for title in ("episode_index", "frame_index"))
        self._order = np.lexsort((frame, episode))
        self._episode, self._frame = episode[self._order], frame[self._order]
        if (twice := (np.diff(self._episode) == 0) & (np.diff(self._frame) == 0)).any():
            raise InputError(f"Its tables hold frames of episode {self._episode[twice.argmax()]} twice.")
        if len(episode) < self._info.get("total_frames", 0):
            raise InputError(
                f"{_INFO} counts {self._info['total_frames']:,} frames, but its tables hold {len(episode):,}. Fetch "
                "the rest. To read only these, correct total_frames there."
            )

    def column(self, title: str) -> Any:
        if (feature := self.features.get(title, {})).get("dtype") not in _VISUAL:
            return _joined(self._files, title)[self._order]
        notes = (feature.get("info") or {}) | (feature.get("video_info") or {})
        if notes.get("is_depth_map") or notes.get("video.is_depth_map"):
            others = [name for name in self.features if name != title and name.startswith("observation")]
            raise InputError(
                f"{title} is a depth map, which bytes cannot hold. Name the other observations, as in "
                f"columns={json.dumps({'obs': others})}."
            )
        shape = feature["shape"]
        height, width = shape[1:] if shape[0] <= 4 < shape[2] else shape[:2]
        decode = self._videos(title) if feature["dtype"] == "video" else lambda: self._images(title)
        return Frames(title, (len(self._order), height, width, 3), decode)

    def _tables(self, name: str) -> list[Path]:
        if not (files := sorted((self._folder / name).rglob("[!.]*.parquet"))):
            raise InputError(f"It has LeRobot's {_INFO}, but no Parquet file under {name}.")
        return files

    def _images(self, title: str) -> Iterator[tuple[int, np.ndarray]]:
        from PIL import Image

        parquet, rows = import_extra("pyarrow.parquet", "arrow", "Parquet"), iter(np.argsort(self._order))
        for file in self._files:
            with parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as table:
                for batch in table.iter_batches(64, columns=[title]):
                    for image in batch[title].to_pylist():
                        source = io.BytesIO(image["bytes"]) if image["bytes"] else self._folder / image["path"]
                        with Image.open(source, formats=["JPEG", "PNG"]) as opened:
                            yield next(rows), np.asarray(opened.convert("RGB"))

    def _videos(self, title: str) -> Callable[[], Iterator[tuple[int, np.ndarray]]]:
        def decode() -> Iterator[tuple[int, np.ndarray]]:
            times, rows_of = self.column("timestamp").ravel().astype(float), dict[Path, list[int]]()
            episodes, starts = np.unique(self._episode, return_index=True)
            places = self._places(title, episodes.tolist())
            for (file, offset), rows in zip(places, np.split(np.arange(len(times)), starts[1:]), strict=True):
                times[rows] += offset
                rows_of.setdefault(file, []).extend(rows)
            if lost := next((file for file in rows_of if not file.is_file()), None):
                raise InputError(
                    f"The video {lost} is missing. Fetch it, or name the observations to read without {title}, as in "
                    'columns={"obs": "observation.state"}.'
                )
            for file, own in rows_of.items():
                for place, frame in _frames_at(file, times[own], tolerance=0.25 / self._info["fps"]):
                    yield own[place], frame

        return decode

    def _places(self, title: str, episodes: list[int]) -> Iterator[tuple[Path, float]]:
        """Each episode's video, and the time in it at which the episode begins."""
        template = self._info["video_path"]
        if not self._has_shared_videos:
            for episode in episodes:
                chunk = episode // self._info["chunks_size"]
                yield self._folder / template.format(video_key=title, episode_chunk=chunk, episode_index=episode), 0.0
            return
        files, keys = self._tables("meta/episodes"), ("chunk_index", "file_index", "from_timestamp")
        columns = (_joined(files, f"videos/{title}/{key}").tolist() for key in keys)
        places = dict(zip(_joined(files, "episode_index").tolist(), zip(*columns, strict=True), strict=True))
        for episode in episodes:
            if episode not in places:
                raise InputError(f"meta/episodes does not say where episode {episode} is in the videos.")
            chunk, file, start = places[episode]
            yield self._folder / template.format(video_key=title, chunk_index=int(chunk), file_index=int(file)), start


def _joined(files: list[Path], title: str) -> np.ndarray:
    parts = []
    for file in files:
        with ExitStack() as stack:
            if title not in (table := arrow.read(file, stack)):
                raise InputError(f"{file.name} has no column {title}.")
            parts.append(as_array(table[title], title))
    return np.concatenate([part for part in parts if len(part)] or parts)


def _frames_at(file: Path, times: np.ndarray, tolerance: float) -> Iterator[tuple[int, np.ndarray]]:
    """The frame at each of the times, with that time's place among them. The video is decoded once, from its start."""
    av, waiting = import_extra("av", "lerobot", "Reading LeRobot's videos"), np.argsort(-times).tolist()
    with av.open(str(file)) as video:
        for frame in video.decode(video=0):
            while waiting and abs(frame.time - times[waiting[-1]]) <= tolerance:
                yield waiting.pop(), frame.to_ndarray(format="rgb24")
            if not waiting:
                return
    raise InputError(f"The video {file} has no frame at {times[waiting[-1]]:.3f} s, where the tables have a step.")
