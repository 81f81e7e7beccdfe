"""`load_demos`: named arrays out of a container, their names mapped to ours, and then the episodes."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ding.core.errors import InputError, describe
from ding.core.types import Columns
from ding.data.demos import buffers, containers, frames, shards
from ding.data.demos.base import Demos, checked_columns, from_columns, joined, summary
from ding.data.demos.episodes import Origin, find_episodes
from ding.data.demos.folders import files_in
from ding.data.demos.names import FLAGS, HOW_TO_GIVE, Names, listed, split_path
from ding.data.demos.ordering import by_labels, run_ends, same_rows
from ding.data.demos.steps import flat_steps
from ding.data.demos.tables import NoStepsError, Picked
from ding.data.demos.trees import as_array
from ding.data.demos.writers import BY_AGENT, COLUMNS, FORMAT_VERSION, OF_SUBSAMPLES, OPTIONAL
from ding.utils.files import PathLike, require_known_version
from ding.utils.log import logger

DemoInput = PathLike | Demos | Sequence[PathLike | Demos]


def load_demos(
    path: DemoInput, *, columns: Mapping[str, Any] | None = None, trust_pickle: bool = False, state_only: bool = False
) -> Demos:
    """Read a file of demonstrations, a folder of them, or a list of these. Raises `InputError`, which names the file.

    `columns` maps our names to the file's names or positions, as in `{"obs": "expert_states"}` or `{"obs": [0, 1]}`.
    Nothing in a pickle is imported or run, unless `trust_pickle` is set.
    With `state_only`, a file need not hold actions; if it has none, `action` has width 0.
    """
    names = Names(columns)
    if not (given := list(path) if isinstance(path, list | tuple) else [path]):
        raise InputError("The list of demonstrations is empty.")
    sources = [[item] if isinstance(item, Demos) else files_in(item, names) for item in given]
    is_one_of_several = sum(map(len, sources)) > 1
    parts = [part for files in sources for part in _read_all(files, names, trust_pickle, is_one_of_several)]
    for part in parts:
        if not part.has_actions and not state_only:
            raise InputError(
                f"{part.name}: It has no action column{part.unread and f', and these are not read: {part.unread}'}. "
                f'Name it, as in columns={{"action": "..."}}, or set state_only to imitate states alone.\n{HOW_TO_GIVE}'
            )

    parts = _with_episodes_joined(parts)
    finished = [part.finish() for part in parts]
    demos = finished[0] if len(parts) == 1 else joined(finished, [part.name for part in parts])
    _report(parts)
    if not isinstance(path, Demos):
        logger.info("Loaded %s: %s.", name_of(path), summary(demos))
    return demos


def missing_files(given: Any) -> list[Path]:
    """The paths among a config's demonstrations that do not exist."""
    items = given if isinstance(given, tuple) else [given]
    return [item for item in items if isinstance(item, Path) and not item.exists()]


def name_of(given: DemoInput) -> str:
    if isinstance(given, list | tuple):
        return name_of(given[0]) + (f" and {len(given) - 1:,} more" if len(given) > 1 else "")
    return "The Demos" if isinstance(given, Demos) else str(given)


@dataclass
class _Part:
    """What one source holds: finished `demos`, or `steps` whose episodes are yet to be found."""

    name: str
    demos: Demos | None = None
    steps: Columns = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)
    notes: list[str] = field(default_factory=list)
    unread: str = ""

    @property
    def has_actions(self) -> bool:
        return (self.steps["action"] if self.demos is None else self.demos.action).size > 0

    def finish(self) -> Demos:
        if self.demos is None:
            with _blaming(self.name):
                self.demos, self.steps = find_episodes(self.steps, self.origin, self.notes), {}
                self.demos = _with_repeats_marked(self.demos)
        return self.demos


def _with_episodes_joined(parts: list[_Part]) -> list[_Part]:
    """Joins consecutive files into one part where an episode continues from one to the next."""
    tables, runs = [part.steps for part in parts], [[parts[0]]]
    are_shards = shards.are_shards(tables)
    for before, part in itertools.pairwise(parts):
        if shards.goes_on(before.steps, part.steps, are_shards, part.notes):
            runs[-1].append(part)
        else:
            runs.append([part])
    for first, *others in (run for run in runs if len(run) > 1):
        first.steps = {name: np.concatenate([part.steps[name] for part in (first, *others)]) for name in first.steps}
        first.notes += [note for part in others for note in part.notes]
        first.origin = replace(first.origin, is_one_of_several=len(runs) > 1)
    return [run[0] for run in runs]


def _read_all(
    sources: Sequence[Path | Demos], names: Names, trust_pickle: bool, is_one_of_several: bool
) -> list[_Part]:
    """Reads each source. A JSON file without steps, beside files of other formats, is skipped as metadata."""
    parts, has_others = [], not all(isinstance(source, Path) and source.suffix == ".json" for source in sources)
    for source in sources:
        with _blaming(source):
            try:
                parts.append(_read(source, names, trust_pickle, is_one_of_several))
            except NoStepsError:
                if not (has_others and isinstance(source, Path) and source.suffix == ".json"):
                    raise
                logger.info("%s holds no steps, and is passed over.", source)
    return parts


@contextmanager
def _blaming(source: Any) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name_of(source)}: {error}") from None
    except MemoryError:
        raise InputError(f"There is not enough memory left to read {name_of(source)}.") from None
    except RecursionError:
        raise InputError(f"{name_of(source)}: Its values are nested too deeply to be steps.") from None
    except PermissionError:
        raise InputError(f"There is no permission to read {name_of(source)}.") from None
    except Exception as error:  # zip, zlib, HDF5 and pickle raise a dozen kinds on a file that was cut or altered
        raise InputError(f"{name_of(source)} is damaged or cut short ({describe(error):.300}).") from error


def _read(source: Path | Demos, names: Names, trust_pickle: bool, is_one_of_several: bool) -> _Part:
    if isinstance(source, Demos):
        return _Part(name_of(source), source)
    with containers.columns_in(source, names, trust_pickle) as picked:
        table, found = picked.table, picked.found
        part = _Part(str(source), origin=_origin(picked, names, is_one_of_several))
        if "format_version" in table.columns and ("obs" in table.columns or "obs_0" in table.columns):
            version = np.asarray(table.columns["format_version"])
            require_known_version(int(version.max()), FORMAT_VERSION, "It")
            if version.ndim == 0 and table.columns.keys() >= set(COLUMNS) - {"reward"}:
                chosen = flat_steps(picked, []) if names.given or names.readings else _as_they_are(picked)
                return _Part(part.name, _with_repeats_marked(_native(table.columns, chosen)))
        if "frame_size" in names.readings and not (table.is_declared and frames.has_frames(picked.parts["obs"][0])):
            raise InputError("columns has frame_size, which is only for the frames of zarr stores and of LeRobot.")
        titles = list(table.columns)
        read = {split[0] for paths in found.values() for path in paths if (split := split_path(path, table.columns))}
        part.unread = listed(unread) if (unread := [title for title in titles if title not in read]) else ""
        if table.is_declared:
            return replace(part, demos=_as_declared(picked, part.notes))
        part.steps = flat_steps(picked, part.notes)
        if not (found.keys() | names.given.keys()) & {*FLAGS, "episode_lengths"}:
            for title in filter(re.compile(r"(?i)masks?|valid|padding").fullmatch, unread):
                raise InputError(
                    f"It has no end flags, but a column {title}. If that is 0 where an episode ends, set "
                    f'columns={{"not_done": "{title}"}}. If it marks padding, give episode_lengths. If neither, set '
                    'columns={"not_done": None}.'
                )
        return part


def _as_declared(picked: Picked, notes: list[str]) -> Demos:
    """Reads a table whose format says where its episodes are, without guessing."""
    size, held = picked.names.readings.get("frame_size"), {}
    for name, (column, *_) in picked.parts.items():
        if frames.has_frames(column):
            if name not in ("obs", "next_obs"):
                raise InputError(f"{listed(picked.found[name])} holds frames, and so cannot be {name}.")
            held[name] = frames.decoded(column, size)
    parts = picked.parts | {name: [rows[:-1]] for name, rows in held.items()}
    steps = by_labels(flat_steps(replace(picked, parts=parts), notes), notes)
    if "obs" in held and "next_obs" not in steps and np.may_share_memory(steps["obs"], held["obs"]):
        unknown = run_ends(steps.get("episode", np.zeros(len(steps["obs"])))) | steps.get("unknown_next_obs", False)
        steps |= {"next_obs": held["obs"][1:].reshape(steps["obs"].shape), "unknown_next_obs": unknown}
    steps.pop("env", None)
    return from_columns(steps)


def _origin(picked: Picked, names: Names, is_one_of_several: bool) -> Origin:
    flag = next((name for name in FLAGS if name in picked.found), "")
    written = None if picked.table.episodes else buffers.written_rows(picked.parts, picked.table.columns)
    return Origin(
        flag=picked.found[flag][0] if flag else "",
        named=[name for name, titles in names.given.items() if titles or name not in FLAGS],
        has_ids="episode" in picked.found,
        is_buffer=bool(flag and picked.table.guesses) and not picked.table.episodes,
        is_di_engines=not {"collect_iter", "value_gamma"}.isdisjoint(picked.table.columns),
        has_wrapped=written is not None and bool((written < 0).any() or picked.table.columns.get("full")),
        is_one_of_several=is_one_of_several,
    )


def _as_they_are(picked: Picked) -> Columns:
    return {name: as_array(found[0], name) for name, found in picked.parts.items()}


def _native(arrays: Mapping[str, Any], columns: Mapping[str, Any]) -> Demos:
    """Reads a file that `Demos.save` wrote, without guessing. `columns` are the arrays that the user chose."""
    demos = from_columns(
        checked_columns({name: columns[name] for name in (*COLUMNS, *OPTIONAL, BY_AGENT) if name in columns})
    )
    totals: dict[str, Any] = {name: arrays[name] for name in OF_SUBSAMPLES if name in arrays}
    for name, values in totals.items():
        if values.shape != (episodes := demos.episode[-1] + 1,):
            raise InputError(f"{name} must have one value for each of the {episodes} episodes.")
    return replace(demos, starts_mid_episode=bool(np.any(arrays.get("starts_mid_episode"))), **totals)


def _with_repeats_marked(demos: Demos) -> Demos:
    """Marks the last `next_obs` of each episode as unknown, if the file only repeats `obs` there."""
    last = np.flatnonzero(run_ends(demos.episode))
    if demos.unknown_next_obs is not None or not same_rows(demos.obs[last], demos.next_obs[last]).all():
        return demos
    before = last[(last > 0) & (demos.episode[last - 1] == demos.episode[last])] - 1
    if 2 * same_rows(demos.obs[before], demos.next_obs[before]).sum() >= len(before):  # they had come to rest
        return demos
    return replace(demos, unknown_next_obs=run_ends(demos.episode))


def _report(parts: list[_Part]) -> None:
    """Logs the warnings. One that several files share is logged once."""
    files_of: dict[str, list[str]] = {}
    for part in parts:
        for note in part.notes:
            files_of.setdefault(note, []).append(part.name)
    for note, files in files_of.items():
        logger.warning("%s: %s", name_of(files), note)
    for unread, name in {part.unread: part.name for part in reversed(parts) if part.unread}.items():
        logger.info("%s: These are not read: %s.", name, unread)
