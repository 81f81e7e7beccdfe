"""Judges from the observations alone whether consecutive rows are consecutive steps. It never reorders rows."""

import numpy as np

from ding.core.observations import plain_arrays

MOST_ROWS = 4096
_MOST_VALUES = 128  # of a row
_MOST_ENVS = 256


def features(obs: np.ndarray, rows: int | None = MOST_ROWS) -> np.ndarray:
    """[row, value]: some of the values that vary, each in units of its spread."""
    parts = [part.reshape(len(part), -1) for part in plain_arrays(obs[:rows])]
    values = np.concatenate([part[:, :: part.shape[1] // _MOST_VALUES + 1] for part in parts], 1, dtype=np.float32)
    varies = np.ptp(values, 0) > 0
    return values[:, varies] / values[:, varies].std(0) if varies.any() else values[:, :1]


def _is_smooth(change: np.ndarray) -> np.ndarray:
    """For each feature, whether it changes a little at nearly every step."""
    return (np.abs(change).mean(0) < 0.2) & ((change != 0).mean(0) > 0.9)


def _is_nearer(far: np.ndarray, near: np.ndarray, by: float) -> bool:
    """Whether the changes `far` are below `by` times the changes `near`, and no smooth feature says otherwise."""
    far_size, near_size = np.abs(far).mean(0), np.abs(near).mean(0)
    speaks = _is_smooth(near) & (far_size > near_size / 4)
    return bool(0 < far_size.mean() < by * near_size.mean() and not speaks.any())


def runs_down(grid: np.ndarray) -> bool:
    """Whether time seems to run along the first axis of these features, and not along the second."""
    down, across = (np.diff(grid, axis=axis).reshape(-1, grid.shape[2]) for axis in (0, 1))
    return _is_nearer(down, across, by=0.8) or bool(_is_smooth(down).any() and not _is_smooth(across).any())


def envs_taking_turns(obs: np.ndarray, last: np.ndarray) -> int | None:
    """The number of envs whose rows seem interleaved, or None: the lag at which observations are most alike."""
    values = features(obs)
    episode = (np.cumsum(last) - last)[: len(values)]

    def changes(lag: int) -> np.ndarray:
        return (values[lag:] - values[:-lag])[episode[lag:] == episode[:-lag]]

    near = changes(1)
    # What turns round and round comes back to its values too, but on the way, each change is like the one before.
    if len(near) < 8 or np.abs(near).mean() < 0.2 or np.abs(np.diff(near, axis=0)).mean() < 0.9 * np.abs(near).mean():
        return None
    for lag in range(2, _MOST_ENVS + 1):
        if len(far := changes(lag)) < max(lag, 8):
            break
        if _is_nearer(far, near, by=0.5):
            return lag
    return None


def resets(obs: np.ndarray) -> np.ndarray:
    """The rows after which half the values change far more than in the steps on either side, as at a reset."""
    if len(obs) < 4 or obs.dtype.kind != "f":  # a state's number may jump at any step
        return np.zeros(len(obs), bool)
    change = np.abs(np.diff(features(obs, rows=None), axis=0))
    around = np.pad(change, ((1, 1), (0, 0)), "reflect")
    usual = np.maximum(np.maximum(around[:-2], around[2:]), change.mean(0))
    return np.append((change > 3 * usual).mean(1) >= 0.5, False)
