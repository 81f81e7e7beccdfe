"""Demonstrations in memory: aligned columns, checked once, with each episode contiguous."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ding.core.errors import InputError, require_count
from ding.core.observations import as_records, plain_arrays
from ding.core.types import Columns
from ding.data.demos.ordering import follows, run_ends
from ding.data.demos.writers import COLUMNS, save_demos
from ding.utils.files import PathLike
from ding.utils.log import logger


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
        columns = checked_columns(given)
        rows = len(columns["obs"])
        _, first_row, label = np.unique(columns.pop("episode", np.zeros(rows)), return_index=True, return_inverse=True)
        order = np.argsort(first_row[label], kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
        ended, timed_out = (columns.get(name, np.zeros(rows)).astype(bool) for name in ("terminated", "truncated"))
        last = ended | timed_out | np.append(np.diff(label[order]) != 0, True)
        if episode is not None and terminated is None and truncated is None:
            ended = last
        return cls(**vars(assembled(columns, ended, timed_out, last)))

    @classmethod
    def concatenate(cls, parts: Iterable["Demos"]) -> Self:
        """The episodes of each, in turn. The result has rewards only if all parts have."""
        if not (given := list(parts)) or not all(isinstance(part, Demos) for part in given):
            raise InputError("concatenate takes a list of one or more Demos.")
        return cls(**vars(joined(given, [f"part {number}" for number in range(len(given))])))

    def __len__(self) -> int:
        return len(self.obs)

    @property
    def episode_returns(self) -> np.ndarray:
        """Of whole episodes only. Empty where there are no rewards."""
        returns = _returns(self)
        return np.empty(0) if returns is None else returns[whole_episodes(self)]

    def first_episodes(self, n: int) -> Self:
        """The first `n` episodes. One that lacks its beginning is passed over."""
        require_count("The number of episodes", n)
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
        require_count("The spacing of a subsample", every)
        if every == 1:
            return self
        steps_left = np.searchsorted(self.episode, self.episode, "right") - 1 - np.arange(len(self))
        kept = _rows(self, steps_left % every == 0)
        return replace(kept, full_lengths=episode_lengths(self), full_returns=_returns(self))

    def save(self, path: PathLike) -> None:
        """Write `.npz`, or what the name asks for: `.csv`, `.tsv`, `.parquet`, `.hdf5`, or DI-engine's `.pkl`."""
        save_demos(self, path)

    def __repr__(self) -> str:
        return f"Demos({summary(self)})"


def checked_columns(given: Mapping[str, Any]) -> Columns:
    """As arrays of finite numbers, each with as many rows as `obs`. Those that are None are left out."""
    columns = {name: _column(name, values) for name, values in given.items() if values is not None}
    rows = len(columns["obs"])
    for name, column in columns.items():
        if len(column) != rows:
            raise InputError(f"{name} has {len(column)} rows, but obs has {rows}.")
    if "next_obs" in columns and _row_shape(columns["next_obs"]) != _row_shape(columns["obs"]):
        shapes = _row_shape(columns["next_obs"]), _row_shape(columns["obs"])
        raise InputError(f"The rows of next_obs have shape {shapes[0]}, but those of obs have {shapes[1]}.")
    if "next_obs" in columns and columns["next_obs"].dtype.names != columns["obs"].dtype.names:
        columns["next_obs"] = _laid_out_as(columns["obs"], columns["next_obs"])
    return columns


def assembled(columns: Columns, terminated: np.ndarray, truncated: np.ndarray, last: np.ndarray) -> Demos:
    """From checked columns, in order. `last` marks each episode's last row."""
    obs = columns["obs"]
    return Demos(
        obs=obs,
        action=columns["action"],
        next_obs=columns["next_obs"] if "next_obs" in columns else obs[np.arange(len(obs)) + ~last],
        reward=columns.get("reward"),
        terminated=terminated,
        truncated=truncated,
        episode=np.cumsum(last) - last,
    )


def joined(parts: Sequence[Demos], names: Sequence[str]) -> Demos:
    """`Demos.concatenate`, with a name for each part in messages."""
    first, columns = parts[0], {}
    for name in ("obs", "action", "next_obs"):
        model, arrays = getattr(first, name), [getattr(part, name) for part in parts]
        for array, source in zip(arrays, names, strict=True):
            found, wanted = _row_shape(array), _row_shape(model)
            if (found or (1,)) != (wanted or (1,)):
                raise InputError(f"The rows of {name} have shape {found} in {source}, and {wanted} in {names[0]}.")
        columns[name] = np.concatenate([_laid_out_as(model, array) for array in arrays])
    rewards = [part.reward for part in parts if part.reward is not None]
    if 0 < len(rewards) < len(parts):
        lacking = next(name for part, name in zip(parts, names, strict=True) if part.reward is None)
        logger.warning("There are no rewards in %s, so those of the others are left out.", lacking)

    # Only the very first episode can say that it lacks its beginning. A later one is marked as unfinished.
    is_whole = [part.episode >= (number > 0 and part.starts_mid_episode) for number, part in enumerate(parts)]
    for name in ("terminated", "truncated"):
        columns[name] = np.concatenate([getattr(part, name) for part in parts]) & np.concatenate(is_whole)
    offsets = np.cumsum([0, *(part.episode[-1] + 1 for part in parts)])
    has_rewards, is_thinned = len(rewards) == len(parts), any(part.full_lengths is not None for part in parts)
    returns = [found for part in parts if (found := _returns(part)) is not None]
    return Demos(
        **columns,
        reward=np.concatenate(rewards) if has_rewards else None,
        episode=np.concatenate([part.episode + offset for part, offset in zip(parts, offsets, strict=False)]),
        starts_mid_episode=first.starts_mid_episode,
        full_lengths=np.concatenate([episode_lengths(part) for part in parts]) if is_thinned else None,
        full_returns=np.concatenate(returns) if is_thinned and len(returns) == len(parts) else None,
    )


def _row_shape(column: np.ndarray) -> Any:
    names = column.dtype.names
    return {name: _row_shape(column[name]) or (1,) for name in sorted(names)} if names else column.shape[1:]


def _laid_out_as(model: np.ndarray, column: np.ndarray) -> np.ndarray:
    """NumPy matches the fields of records by their order, not their names."""
    if model.dtype.names:
        return as_records({name: _laid_out_as(model[name], column[name]) for name in model.dtype.names})
    return column.reshape(len(column), *model.shape[1:])


def no_actions(rows: int) -> np.ndarray:
    return np.zeros((rows, 0), np.float32)


def episode_lengths(demos: Demos) -> np.ndarray:
    """In env steps, also where only some of those are kept."""
    return np.bincount(demos.episode) if demos.full_lengths is None else demos.full_lengths


def _returns(demos: Demos) -> np.ndarray | None:
    if demos.full_lengths is not None or demos.reward is None:
        return demos.full_returns
    return np.bincount(demos.episode, demos.reward)


def _rows(demos: Any, kept: np.ndarray) -> Any:
    return replace(demos, **{name: column[kept] for name in COLUMNS if (column := getattr(demos, name)) is not None})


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
    has_gap = ~run_ends(demos.episode) & ~follows({"obs": demos.obs, "next_obs": demos.next_obs})
    return {
        "obs": demos.obs,
        "action": demos.action,
        "env_reward": np.zeros(len(demos), np.float32) if demos.reward is None else demos.reward.astype(np.float32),
        "next_obs": demos.next_obs,
        "terminated": demos.terminated,
        "truncated": demos.truncated | has_gap if demos.full_lengths is None else ~demos.terminated,
        "first": np.append(True, np.diff(demos.episode) != 0),
    }


def _column(name: str, values: ArrayLike) -> np.ndarray:
    try:
        column = as_records(values) if name.endswith("obs") or name == "action" else np.asarray(values)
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
