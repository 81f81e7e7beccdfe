"""Demonstrations in memory: aligned columns, checked once, with each episode contiguous."""

import numbers
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ding.core.errors import InputError
from ding.core.observations import as_records, plain_arrays
from ding.core.types import Columns
from ding.data.demos.writers import COLUMNS, save_demos
from ding.utils.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Demos:
    """Recorded steps, in the units of the env's own spaces. Build one with `from_arrays` or `load_demos`."""

    obs: np.ndarray
    action: np.ndarray
    next_obs: np.ndarray
    reward: np.ndarray | None
    terminated: np.ndarray
    truncated: np.ndarray
    episode: np.ndarray  # counts from 0. It also parts episodes that were cut short, which no flag ends.
    starts_mid_episode: bool = False  # whether the first episode lacks its beginning
    # Where only some steps of each episode are kept: the length and the return that each episode had.
    full_lengths: np.ndarray | None = None
    full_returns: np.ndarray | None = None

    @classmethod
    def from_arrays(
        cls,
        obs: Any,
        action: ArrayLike,
        next_obs: Any = None,
        reward: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        *,
        episode: ArrayLike | None = None,
    ) -> Self:
        """Copy and check columns with one row a step.

        An episode ends at a flag, or where `episode` changes; rows with one `episode` value are brought together.
        With `episode` and no flags, each episode is whole, and counts as terminated.
        Without `next_obs`, it is the following `obs`, and an episode's last step repeats its own.
        Observations of a Dict or Tuple space may be a dict of columns, or one dict or tuple a row. They become records.
        """
        given = dict(obs=obs, action=action, next_obs=next_obs, reward=reward)
        given |= dict(terminated=terminated, truncated=truncated, episode=episode)
        columns = {name: _column(name, values) for name, values in given.items() if values is not None}
        rows = len(columns["obs"])
        for name, column in columns.items():
            if len(column) != rows:
                raise InputError(f"{name} has {len(column)} rows, but obs has {rows}.")
        if "next_obs" in columns and columns["next_obs"].shape != columns["obs"].shape:
            raise InputError(f"next_obs has shape {columns['next_obs'].shape}, but obs has {columns['obs'].shape}.")

        _, first_row, label = np.unique(columns.pop("episode", np.zeros(rows)), return_index=True, return_inverse=True)
        order = np.argsort(first_row[label], kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
        ended, timed_out = (columns.get(name, np.zeros(rows)).astype(bool) for name in ("terminated", "truncated"))
        last = ended | timed_out | np.append(np.diff(label[order]) != 0, True)
        if episode is not None and terminated is None and truncated is None:
            ended = last
        return cls(
            obs=columns["obs"],
            action=columns["action"],
            next_obs=columns["next_obs"] if "next_obs" in columns else columns["obs"][np.arange(rows) + ~last],
            reward=columns.get("reward"),
            terminated=ended,
            truncated=timed_out,
            episode=np.cumsum(last) - last,
        )

    def __len__(self) -> int:
        return len(self.obs)

    @property
    def episode_returns(self) -> np.ndarray:
        """Of whole episodes only. Empty where there are no rewards."""
        returns = _returns(self)
        return np.empty(0) if returns is None else returns[whole_episodes(self)]

    def first_episodes(self, n: int) -> Self:
        """The first `n` episodes. One that lacks its beginning is passed over."""
        _require_count("The number of episodes", n)
        first, count = int(self.starts_mid_episode), self.episode[-1] + 1
        if first + n > count:
            raise InputError(f"{n} episodes are asked for, but there are only {count - first}.")
        kept, chosen = _rows(self, (self.episode >= first) & (self.episode < first + n)), slice(first, first + n)
        return replace(
            kept,
            episode=kept.episode - first,
            starts_mid_episode=False,
            full_lengths=None if self.full_lengths is None else self.full_lengths[chosen],
            full_returns=None if self.full_returns is None else self.full_returns[chosen],
        )

    def subsample(self, every: int) -> Self:
        """One step in `every`, counted back from each episode's last. The episodes keep their lengths and returns."""
        _require_count("The spacing of a subsample", every)
        if every == 1:
            return self
        steps_left = np.searchsorted(self.episode, self.episode, "right") - 1 - np.arange(len(self))
        kept = _rows(self, steps_left % every == 0)
        return replace(kept, full_lengths=episode_lengths(self), full_returns=_returns(self))

    def save(self, path: PathLike) -> None:
        """Write the native format, or DI-engine's list of dicts if `path` ends in `.pkl`."""
        save_demos(self, path)

    def __repr__(self) -> str:
        return f"Demos({summary(self)})"


def episode_lengths(demos: Demos) -> np.ndarray:
    """In env steps, also where only some of those are kept."""
    return np.bincount(demos.episode) if demos.full_lengths is None else demos.full_lengths


def _returns(demos: Demos) -> np.ndarray | None:
    if demos.full_lengths is not None or demos.reward is None:
        return demos.full_returns
    return np.bincount(demos.episode, demos.reward)


def _rows(demos: Any, kept: np.ndarray) -> Any:
    return replace(demos, **{name: column[kept] for name in COLUMNS if (column := getattr(demos, name)) is not None})


def _require_count(subject: str, count: object) -> None:
    if not isinstance(count, numbers.Integral) or int(count) < 1:
        raise InputError(f"{subject} must be a whole number from 1 up, not {count!r}.")


def whole_episodes(demos: Demos) -> np.ndarray:
    """The numbers of the episodes that have their beginning, and end in a flag."""
    ended = demos.episode[demos.terminated | demos.truncated]
    return ended[ended > 0] if demos.starts_mid_episode else ended


def summary(demos: Demos) -> str:
    returns = demos.episode_returns
    mean = f", mean return {returns.mean():.1f}" if len(returns) else ""
    return f"{len(whole_episodes(demos)):,} whole episodes, {len(demos):,} steps{mean}"


def as_steps(demos: Demos) -> Columns:
    """The columns, under the names that replay uses. A step whose successor was not kept counts as truncated."""
    return {
        "obs": demos.obs,
        "action": demos.action,
        "env_reward": np.zeros(len(demos), np.float32) if demos.reward is None else demos.reward.astype(np.float32),
        "next_obs": demos.next_obs,
        "terminated": demos.terminated,
        "truncated": demos.truncated if demos.full_lengths is None else ~demos.terminated,
        "first": np.append(True, np.diff(demos.episode) != 0),
    }


def _column(name: str, values: ArrayLike) -> np.ndarray:
    try:
        column = as_records(values) if name.endswith("obs") else np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in shape.") from None
    if column.ndim == 0 or any(part.dtype.kind not in "biuf" for part in plain_arrays(column)):
        raise InputError(f"{name} must be an array of numbers, with one row a step.")
    if len(column) == 0 or (column.size == 0 and name != "action"):
        raise InputError(f"{name} is empty.")
    for part in plain_arrays(column):
        if part.dtype.kind == "f" and not np.isfinite(part).all():
            raise InputError(f"{name} is NaN or infinite in row {np.argwhere(~np.isfinite(part))[0, 0]}.")
    if name in ("obs", "action", "next_obs"):
        return column
    if column.size != len(column):
        raise InputError(f"{name} must have one value a step, not rows of shape {column.shape[1:]}.")
    return column.reshape(-1)
