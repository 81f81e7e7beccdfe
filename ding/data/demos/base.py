"""Demonstrations in memory: aligned columns, checked once, with each episode contiguous."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ding.core.choices import MASK_COLUMNS
from ding.core.errors import InputError, require_count
from ding.core.observations import as_records, plain_arrays
from ding.core.teams import REWARD_OFFSETS
from ding.core.types import Columns
from ding.data.demos.ordering import by_episode, follows, numbered, run_ends
from ding.data.demos.writers import BY_AGENT, MASKS, OF_SUBSAMPLES, OPTIONAL, UNKNOWNS, columns_of, save_demos
from ding.utils.files import PathLike
from ding.utils.memory import require_room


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
    # The legal actions at `obs` and at `next_obs`, where the env gives them beside its observation.
    action_mask: np.ndarray | None = None
    next_action_mask: np.ndarray | None = None
    is_success: np.ndarray | None = None  # at an episode's last step, whether the episode succeeded
    # The steps of which the recording leaves something open. None where there is no such step.
    unknown_next_obs: np.ndarray | None = None  # `next_obs` is only a stand-in
    unknown_end: np.ndarray | None = None  # the episode ends, and the recording does not say in which way
    unrewarded: str = ""  # the part that had no rewards, where others had
    agent_rewards: np.ndarray | None = None  # of a team: [step, agent], in the order of the parts of `action`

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
        action_mask: ArrayLike | None = None,
        next_action_mask: ArrayLike | None = None,
        is_success: ArrayLike | None = None,
        agent_rewards: ArrayLike | None = None,
    ) -> Self:
        """Copy and check columns with one row a step.

        An episode ends at a flag, or where `episode` changes; rows with one `episode` value are brought together.
        With `episode` and no flags, each episode is whole, and its end is of an unknown kind: `truncated` is set.
        Without `next_obs`, it is the following `obs`, and that of an episode's last step is unknown.
        Observations of a Dict or Tuple space may be a dict of columns, or one dict or tuple a row. They become records.
        """
        given = dict(obs=obs, action=action, next_obs=next_obs, reward=reward)
        given |= dict(terminated=terminated, truncated=truncated, episode=episode)
        given |= dict(action_mask=action_mask, next_action_mask=next_action_mask, agent_rewards=agent_rewards)
        given["is_success"] = None if is_success is None else as_flags(is_success)
        own = {name: column.copy() for name, column in checked_columns(given).items()}
        return cls(**vars(from_columns(own)))

    @classmethod
    def concatenate(cls, parts: Iterable["Demos"]) -> Self:
        """The episodes of each, in turn. The result has rewards, and masks, only if all parts have."""
        if not (given := list(parts)) or not all(isinstance(part, Demos) for part in given):
            raise InputError("concatenate takes a list of one or more Demos.")
        return cls(**vars(joined(given, [f"part {number}" for number in range(len(given))])))

    def __len__(self) -> int:
        return len(self.obs)

    @property
    def episode_returns(self) -> np.ndarray:
        """The return of each whole episode. Empty if there are no rewards."""
        returns = _returns(self)
        return np.empty(0) if returns is None else returns[whole_episodes(self)]

    @property
    def success(self) -> np.ndarray | None:
        """Whether each episode succeeded, where the recording says."""
        return None if self.is_success is None else self.is_success[run_ends(self.episode)]

    def first_episodes(self, n: int) -> Self:
        """The first `n` episodes. One that lacks its beginning is passed over."""
        require_count("The number of episodes", n)
        first, count = int(self.starts_mid_episode), self.episode[-1] + 1
        if first + n > count:
            raise InputError(f"{n} episodes are asked for, but there are only {count - first}.")
        return _episodes(self, np.isin(np.arange(count), first + np.arange(n)))

    def without(self, episodes: Iterable[int]) -> Self:
        """All but these episodes. The rest are numbered from 0 again, so drop all that you mean to in one call."""
        count, dropped = self.episode[-1] + 1, list(episodes) if isinstance(episodes, Iterable) else [episodes]
        for number in dropped:
            if isinstance(number, bool) or not isinstance(number, Integral) or not 0 <= int(number) < count:
                raise InputError(f"There is no episode {number!r:.60}. They are numbered from 0 to {count - 1}.")
        if not (chosen := ~np.isin(np.arange(count), dropped)).any():
            raise InputError(f"Without all of its {count} episodes, nothing would be left.")
        return _episodes(self, chosen)

    def subsample(self, every: int) -> Self:
        """One step in `every`, counted back from each episode's last. The episodes keep their lengths and returns."""
        require_count("The spacing of a subsample", every)
        if every == 1:
            return self
        steps_left = np.searchsorted(self.episode, self.episode, "right") - 1 - np.arange(len(self))
        kept = _rows(self, steps_left % every == 0)
        return replace(kept, full_lengths=episode_lengths(self), full_returns=_returns(self))

    def save(self, path: PathLike) -> None:
        """Write `.npz`, or what the name asks for: `.csv`, `.tsv`, `.parquet`, `.hdf5`, or DI-engine's `.pkl`.

        A file of that name with other content is kept, as `NAME.earlier-1.npz` and so on.
        """
        save_demos(self, path)

    def __repr__(self) -> str:
        return f"Demos({summary(self)})"


def as_flags(values: Any) -> np.ndarray:
    """Of success. NaN and -1 count as failures, and any other number but 0 and 1 could mean either."""
    if not np.isin(numbers := np.nan_to_num(np.asarray(values, float)), (-1, 0, 1)).all():
        raise InputError("is_success must hold true and false, or 1 and 0.")
    return numbers == 1


def from_columns(columns: Columns) -> Demos:
    """`Demos.from_arrays`, for checked columns. Those that are in order are not copied."""
    rows, has_ids = len(columns["obs"]), "episode" in columns
    columns = by_episode(columns) if has_ids else dict(columns)
    ended, timed_out = (columns.get(name, np.zeros(rows)).astype(bool) for name in ("terminated", "truncated"))
    last = ended | timed_out | run_ends(columns.pop("episode", np.zeros(rows, bool)))
    if has_ids and columns.keys().isdisjoint({"terminated", "truncated"}):
        timed_out = columns["unknown_end"] = last
    return assembled(columns, ended, timed_out, last)


def checked_columns(given: Mapping[str, Any]) -> Columns:
    """The columns as arrays of finite numbers, each with as many rows as `obs`. A column that is None is left out."""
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
    """A `Demos` from columns that are checked and in order. `last` marks each episode's last row."""
    following = np.arange(len(last)) + ~last
    optional = {name: columns[name] != 0 for name in OPTIONAL if name in columns}
    if "next_obs" not in columns:
        optional["unknown_next_obs"] = unknown = last | optional.get("unknown_next_obs", False)
        following -= unknown & ~last
    if "action_mask" not in optional:
        optional.pop("next_action_mask", None)
    elif "next_action_mask" not in optional:
        optional["next_action_mask"] = optional["action_mask"][following]
    return Demos(
        obs=columns["obs"],
        action=columns["action"],
        next_obs=columns["next_obs"] if "next_obs" in columns else columns["obs"][following],
        reward=columns.get("reward"),
        agent_rewards=columns.get(BY_AGENT),
        terminated=terminated,
        truncated=truncated,
        episode=numbered(last),
        **_without_empty_unknowns(optional),
    )


def _without_empty_unknowns(optional: Columns) -> dict[str, Any]:
    return {name: column for name, column in optional.items() if name not in UNKNOWNS or column.any()}


def marked(demos: Demos, name: str) -> np.ndarray:
    """The mask `unknown_end` or `unknown_next_obs`, which is all False where the demonstrations have none."""
    return np.zeros(len(demos), bool) if (column := getattr(demos, name)) is None else column


def may_have_terminated(demos: Demos) -> np.ndarray:
    """Steps that terminated, or ended in an unknown way. Do not bootstrap by this: use `terminated` for that."""
    return demos.terminated | marked(demos, "unknown_end")


def joined(parts: Sequence[Demos], names: Sequence[str]) -> Demos:
    """`Demos.concatenate`, with a name for each part in messages."""
    first, columns = parts[0], {}
    is_shared = all(shared_rows(part) is not None for part in parts)
    for name in ("obs", "action") if is_shared else ("obs", "action", "next_obs"):
        model, arrays = getattr(first, name), [getattr(part, name) for part in parts]
        for array, source in zip(arrays, names, strict=True):
            found, wanted = _row_shape(array), _row_shape(model)
            if (found or (1,)) != (wanted or (1,)):
                raise InputError(f"The rows of {name} have shape {found} in {source}, and {wanted} in {names[0]}.")
        if name == "obs" and is_shared:
            require_room(2 * sum(array.nbytes for array in arrays), "Joining their frames")
            arrays.append(arrays[-1][-1:])
        columns[name] = np.concatenate([_laid_out_as(model, array) for array in arrays])
    if is_shared:
        columns |= {"obs": columns["obs"][:-1], "next_obs": columns["obs"][1:]}
    rewards = [part.reward for part in parts if part.reward is not None]
    lacking = [part.unrewarded or name for part, name in zip(parts, names, strict=True) if part.reward is None]
    columns |= _without_empty_unknowns(
        {name: np.concatenate([marked(part, name) for part in parts]) for name in UNKNOWNS}
    )
    for name in (*MASKS, "is_success", BY_AGENT):
        found = [column for part in parts if (column := getattr(part, name)) is not None]
        if len(found) == len(parts) and len({column.shape[1:] for column in found}) == 1:
            columns[name] = np.concatenate(found)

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
        unrewarded=lacking[0] if lacking and (rewards or any(part.unrewarded for part in parts)) else "",
        full_lengths=np.concatenate([episode_lengths(part) for part in parts]) if is_thinned else None,
        full_returns=np.concatenate(returns) if is_thinned and len(returns) == len(parts) else None,
    )


def _row_shape(column: np.ndarray) -> Any:
    names = column.dtype.names
    return {name: _row_shape(column[name]) or (1,) for name in sorted(names)} if names else column.shape[1:]


def _laid_out_as(model: np.ndarray, column: np.ndarray) -> np.ndarray:
    """NumPy matches the fields of records by their order, not their names."""
    if model.dtype.names and column.dtype != model.dtype:
        return as_records({name: _laid_out_as(model[name], column[name]) for name in model.dtype.names})
    return column.reshape(len(column), *model.shape[1:])


def no_actions(rows: int) -> np.ndarray:
    return np.zeros((rows, 0), np.float32)


def episode_lengths(demos: Demos) -> np.ndarray:
    """Each episode's length in env steps, counting the steps that subsampling dropped."""
    return np.bincount(demos.episode) if demos.full_lengths is None else demos.full_lengths


def _returns(demos: Demos) -> np.ndarray | None:
    if demos.full_lengths is not None or demos.reward is None:
        return demos.full_returns
    return np.bincount(demos.episode, demos.reward)


def _rows(demos: Any, kept: np.ndarray) -> Any:
    return replace(demos, **{name: column[kept] for name, column in columns_of(demos).items()})


def _episodes(demos: Any, chosen: np.ndarray) -> Any:
    """The episodes that the mask chooses, numbered from 0."""
    kept, columns = chosen[demos.episode], columns_of(demos)
    if (rows := shared_rows(demos)) is not None:
        rows = rows[np.append(np.flatnonzero(kept), np.flatnonzero(kept)[-1])]
    shared = {} if rows is None else {"obs": rows[:-1], "next_obs": rows[1:]}
    columns = {name: column[kept] for name, column in columns.items() if name not in shared} | shared
    columns |= {name: values[chosen] for name in OF_SUBSAMPLES if (values := getattr(demos, name)) is not None}
    columns["episode"] = numbered(run_ends(columns["episode"]))
    return replace(demos, **columns, starts_mid_episode=bool(demos.starts_mid_episode and chosen[0]))


def shared_rows(demos: Demos) -> np.ndarray | None:
    """Where frames are held once: the array that `obs` is without its last row, and `next_obs` without its first."""
    obs, next_obs = demos.obs, demos.next_obs
    is_alike = (obs.dtype, obs.strides) == (next_obs.dtype, next_obs.strides)
    if not (is_alike and obs.ctypes.data + obs.strides[0] == next_obs.ctypes.data):
        return None
    if not marked(demos, "unknown_next_obs")[run_ends(demos.episode)].all():
        return None
    return np.lib.stride_tricks.as_strided(obs, (len(obs) + 1, *obs.shape[1:]), obs.strides)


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
    masks = {ours: getattr(demos, name) for ours, name in zip(MASK_COLUMNS, MASKS, strict=True)}
    reward = np.zeros(len(demos), np.float32) if demos.reward is None else demos.reward.astype(np.float32)
    return {
        "obs": demos.obs,
        "action": demos.action,
        "env_reward": reward,
        "next_obs": demos.next_obs,
        "terminated": demos.terminated,
        "truncated": demos.truncated | has_gap if demos.full_lengths is None else ~demos.terminated,
        "first": np.append(True, np.diff(demos.episode) != 0),
        **({} if demos.action_mask is None else masks),
        **({} if (own := demos.agent_rewards) is None else {REWARD_OFFSETS: own.astype(np.float32) - reward[:, None]}),
    }


def known_transitions(demos: Demos, reads_final_obs: bool = False) -> Demos:
    """Without the steps whose `next_obs` is unknown. An episode that loses its last step ends a step sooner.

    Nothing follows a termination, so such a step stays, unless the caller `reads_final_obs` even there.
    """
    if not (lost := marked(demos, "unknown_next_obs") & (reads_final_obs | ~demos.terminated)).any():
        return demos
    if lost.all():
        raise InputError(
            "No recorded step says which observation followed it, and this method needs that. Add next_obs to the "
            "file, or a column that marks where its episodes end."
        )
    before = np.append(lost[1:], False) & ~run_ends(demos.episode)
    ends: dict[str, Any] = {
        name: marked(demos, name) | (before & np.roll(marked(demos, name), -1))
        for name in ("terminated", "truncated", "unknown_end")
    }
    kept = _rows(replace(demos, **ends), ~lost)
    episodes = np.unique(kept.episode)
    totals = {name: values[episodes] for name in OF_SUBSAMPLES if (values := getattr(demos, name)) is not None}
    return replace(kept, episode=numbered(run_ends(kept.episode)), **totals)


def first_steps(demos: Demos, count: int) -> Demos:
    return _rows(demos, np.arange(len(demos)) < count)


def require_rewards(demos: Demos, source: str, advice: str) -> np.ndarray:
    if demos.reward is None:
        others = ", so those of the other files cannot be used" * bool(demos.unrewarded)
        raise InputError(f"{demos.unrewarded or source} holds no rewards{others}. {advice}".rstrip())
    return demos.reward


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
        if part.dtype.kind == "f" and part.size and not np.isfinite([part.min(), part.max()]).all():
            raise InputError(f"{name} is NaN or infinite in row {np.argwhere(~np.isfinite(part))[0, 0]}.")
    if name in ("obs", "action", "next_obs"):
        return column
    if name in (*MASKS, BY_AGENT):
        return column.reshape(len(column), -1)
    if column.size != len(column):
        raise InputError(f"{name} must have one value a step, not rows of shape {column.shape[1:]}.")
    return column.reshape(-1)
