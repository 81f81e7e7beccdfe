"""`load_demos`: named arrays out of a container, their names mapped to ours, and then the episodes."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ding.core.errors import InputError, describe
from ding.core.types import Columns
from ding.data.demos import containers
from ding.data.demos.base import Demos, joined, no_actions, summary
from ding.data.demos.episodes import Origin, find_episodes
from ding.data.demos.names import HOW_TO_GIVE, Names, listed, split_path
from ding.data.demos.ordering import flagged, same_rows
from ding.data.demos.steps import FLAGS, flat_steps
from ding.data.demos.tables import Picked
from ding.data.demos.writers import COLUMNS, FORMAT_VERSION, OF_SUBSAMPLES
from ding.utils.files import PathLike, existing_file, require_known_version, user_path
from ding.utils.log import logger

DemoInput = PathLike | Demos | Sequence[PathLike | Demos]

_IN_A_FOLDER = ("data/main_data.hdf5", "main_data.hdf5", "expert_data.pkl")
_NOT_STEPS = re.compile(r"\..*|meta|videos|images|cache-.*\.arrow|(\w*metadata|dataset_\w+|info|state)\.json")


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
    sources = [source for item in given for source in _sources(item, names)]
    parts: list[_Part] = []
    for source in sources:
        with _blaming(source):
            part = _read(source, names, trust_pickle, len(sources) > 1)
            if not part.has_actions and not state_only:
                raise InputError(
                    f"It has no action column{part.unread and f', and these are not read: {part.unread}'}. "
                    f'Name it, as in columns={{"action": "..."}}, or set state_only to imitate states alone.'
                    f"\n{HOW_TO_GIVE}"
                )
        if parts and parts[-1].goes_on_in(part):
            parts[-1].steps = {name: np.concatenate([rows, part.steps[name]]) for name, rows in parts[-1].steps.items()}
        else:
            parts.append(part)

    finished = [part.finish() for part in parts]
    demos = finished[0] if len(parts) == 1 else joined(finished, [part.name for part in parts])
    _report(parts)
    if not isinstance(path, Demos):
        logger.info("Loaded %s: %s.", name_of(path), summary(demos))
    return demos


def missing_files(given: Any) -> list[Path]:
    """Of a config's demonstrations."""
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

    def goes_on_in(self, other: "_Part") -> bool:
        """Whether the last episode does, as where a table was cut into files of so many rows."""
        ours, theirs = self.steps, other.steps
        if not ours or ours.keys() != theirs.keys() or ours["obs"].shape[1:] != theirs["obs"].shape[1:]:
            return False
        if flagged(ours)[-1] or ("episode" in ours and ours["episode"][-1] != theirs["episode"][0]):
            return False
        if "next_obs" in ours:
            return bool(same_rows(ours["next_obs"][-1:], theirs["obs"][:1])[0])
        if "step" in ours and ours["step"].dtype.kind in "iuf":
            return bool(theirs["step"][0] == ours["step"][-1] + 1)
        return "episode" in ours and bool(ours["episode"][0] != ours["episode"][-1])

    def finish(self) -> Demos:
        if self.demos is None:
            with _blaming(self.name):
                self.demos, self.steps = find_episodes(self.steps, self.origin, self.notes), {}
        return self.demos


def _sources(item: Any, names: Names) -> list[Path | Demos]:
    if isinstance(item, Demos):
        return [item]
    if not isinstance(item, str | os.PathLike):
        raise InputError(f"Demonstrations must be a path, a Demos or a list of these, not {item!r:.60}.")
    if not (path := user_path(item)).is_dir():
        return [existing_file(path)]
    if not (found := [path / name for name in _IN_A_FOLDER if (path / name).is_file()][:1] or [*_walk(path, names)]):
        raise InputError(f"{path} holds no file that ends in any of {', '.join(containers.SUFFIXES)}.")
    return list(found)


def _walk(folder: Path, names: Names) -> Iterator[Path]:
    """The files of steps, with numbers in their names in order. A folder that is itself a container counts as one."""
    if containers.is_one_table(folder, names):
        yield folder
        return
    entries = [entry for entry in folder.iterdir() if not _NOT_STEPS.fullmatch(entry.name)]
    for entry in sorted(entries, key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name)):
        if entry.is_dir():
            yield from _walk(entry, names)
        elif entry.suffix.lower() in containers.SUFFIXES:
            yield entry
        else:
            logger.info("%s is passed over, since its name is not that of a file of steps.", entry)


@contextmanager
def _blaming(source: Any) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name_of(source)}: {error}") from None
    except MemoryError:
        raise InputError(f"There is not enough memory left to read {name_of(source)}.") from None
    except PermissionError:
        raise InputError(f"There is no permission to read {name_of(source)}.") from None
    except Exception as error:  # zip, zlib, HDF5 and pickle raise a dozen kinds on a file that was cut or altered
        raise InputError(f"{name_of(source)} is damaged or cut short ({describe(error):.300}).") from error


def _read(source: Path | Demos, names: Names, trust_pickle: bool, is_one_of_several: bool) -> _Part:
    if isinstance(source, Demos):
        return _Part(name_of(source), source)
    with containers.columns_in(source, names, trust_pickle) as picked:
        table, found = picked.table, picked.found
        if "format_version" in table.columns and found["obs"] == ["obs"]:
            require_known_version(int(np.max(table.columns["format_version"])), FORMAT_VERSION, "It")
            if np.ndim(table.columns["format_version"]) == 0 and not names.given:
                return _Part(str(source), _native(table.columns))
        part = _Part(str(source), origin=_origin(picked, names, is_one_of_several))
        part.steps = flat_steps(picked, part.notes)
        titles = list(table.columns)
        read = {split[0] for paths in found.values() for path in paths if (split := split_path(path, titles))}
        part.unread = listed(unread) if (unread := [title for title in titles if title not in read]) else ""
        return part


def _origin(picked: Picked, names: Names, is_one_of_several: bool) -> Origin:
    flag = next((name for name in FLAGS if name in picked.found), "")
    return Origin(
        flag=picked.found[flag][0] if flag else "",
        is_flag_named=flag in names.given,
        is_buffer=flag in picked.table.guesses and not picked.table.episodes,
        is_di_engines=not {"collect_iter", "value_gamma"}.isdisjoint(picked.table.columns),
        is_one_of_several=is_one_of_several,
    )


def _native(arrays: Mapping[str, Any]) -> Demos:
    """What `Demos.save` wrote is taken as it is."""
    columns = {name: arrays[name] for name in COLUMNS if name in arrays}
    demos = Demos.from_arrays(**{"action": no_actions(len(columns["obs"])), **columns})
    totals: dict[str, Any] = {name: arrays[name] for name in OF_SUBSAMPLES if name in arrays}
    for name, values in totals.items():
        if values.shape != (episodes := demos.episode[-1] + 1,):
            raise InputError(f"{name} must have one value for each of the {episodes} episodes.")
    return replace(demos, starts_mid_episode=bool(arrays.get("starts_mid_episode", False)), **totals)


def _report(parts: list[_Part]) -> None:
    """What several files have in common is said once."""
    files_of: dict[str, list[str]] = {}
    for part in parts:
        for note in part.notes:
            files_of.setdefault(note, []).append(part.name)
    for note, files in files_of.items():
        logger.warning("%s: %s", name_of(files), note)
    for unread, name in {part.unread: part.name for part in reversed(parts) if part.unread}.items():
        logger.info("%s: These are not read: %s.", name, unread)
