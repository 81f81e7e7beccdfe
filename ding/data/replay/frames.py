"""Keeps each frame of a pixel observation once, however many frame stacks and `next_obs` it appears in."""

import numpy as np

from ding.core.observations import channels_last


class FramePool:
    """Turns observations into references to frames. A frame is freed with the last row that refers to it.

    Frames are shared by their content, so nothing is assumed of how an env stacks them.
    """

    def __init__(self, example: np.ndarray) -> None:
        self._axis = -1 if example.ndim == 3 and channels_last(example.shape) else 0
        self._dtype, self._shape = example.dtype, np.moveaxis(example, self._axis, 0).shape
        self.count = self._shape[0] if example.ndim > 2 else 1
        self._recent: dict[bytes, bytes] = {}

    def share(self, obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """Both [time, env, ...], to objects, [2, time, env, frame]."""
        shared = np.empty((2, *obs.shape[:2], self.count), object)
        for t, pair in enumerate(zip(obs, next_obs, strict=True)):
            earlier, self._recent = self._recent, {}
            frames = np.moveaxis(np.array(pair), self._axis if self._axis else 2, 2).reshape(shared[:, t].size, -1)
            contents = (frame.tobytes() for frame in frames)
            shared[:, t].flat[:] = np.array([self._recent.setdefault(c, earlier.get(c, c)) for c in contents], object)
        return shared

    def join(self, references: np.ndarray) -> np.ndarray:
        """[..., frame] to observations."""
        batch = references.shape[:-1]
        values = np.frombuffer(bytearray().join(references.flat), self._dtype).reshape(*batch, *self._shape)
        return np.ascontiguousarray(np.moveaxis(values, len(batch), -1)) if self._axis else values


def numbered(references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a file: the distinct frames, [frame, byte], and each reference as the number of one."""
    numbers: dict[bytes, int] = {}
    index = np.array([numbers.setdefault(frame, len(numbers)) for frame in references.flat])
    return np.frombuffer(bytearray().join(numbers), np.uint8).reshape(len(numbers), -1), index.reshape(references.shape)


def referenced(frames: np.ndarray, index: np.ndarray) -> np.ndarray:
    """The inverse of `numbered`."""
    return np.array([frame.tobytes() for frame in frames], object)[index]
