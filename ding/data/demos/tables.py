"""Finds the table of steps in what a container gives, and takes our columns out of it."""

import functools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ding.core.errors import InputError
from ding.data.demos.frames import has_frames
from ding.data.demos.names import HOW_TO_GIVE, Found, Names, listed, plain_name, split_path, suggestion
from ding.data.demos.trees import Lazy, opened, parts_of, shape_of
from ding.data.demos.tuples import MOST_IN_A_STEP, SAMPLE, is_mixed, usual_positions

_MOST_DEPTH = 6
_MOST_LINES = 12


@dataclass(frozen=True)
class Table:
    """Columns under the file's titles. Each has a row for each step, or for each episode."""

    columns: Mapping[str, Any]
    episodes: Sequence[str] = ()  # their labels, where the rows are known to be episodes
    guesses: Found = field(default_factory=dict)  # for values that have only positions
    are_named: bool = False  # whether the file itself calls its rows episodes, as robomimic's `demo_0` does
    is_declared: bool = False  # whether its format says that each row is a step, and of which episode
    usual_obs: Sequence[str] = ()  # the titles that its format has as the observation


@dataclass(frozen=True)
class Picked:
    """Columns under our names. One that is put together from several of the file's has several parts."""

    parts: dict[str, list[Any]]
    found: Found
    table: Table
    names: Names

    @property
    def named(self) -> Collection[str]:
        """Those of our names that the user gave."""
        return self.names.given.keys()


class NoStepsError(InputError):
    """Nothing in the file looks like steps."""


class _Located(NamedTuple):
    path: str
    table: Table
    found: Found


def pick(tree: Any, names: Names) -> Picked:
    """`tree` is a `Table` already where the format declares one."""
    if isinstance(tree, Table):
        return _picked(tree, _found_in_declared(tree, names), names)
    if not (located := _tables_with_obs(tree, names, "")):
        refuse_unknown(tree, names)
    path, table, found = located[0]
    if len(located) > 1:
        raise InputError(
            f"It holds several sets of steps: {listed([other.path for other in located])}. "
            f'Choose one by its path, as in columns={{"obs": "{path}.{found["obs"][0]}"}}.'
        )
    return _picked(table, found, names)


def _found_in_declared(table: Table, names: Names) -> Found:
    found = names.find(list(table.columns))
    if "obs" not in names.given and (usual := [one for one in table.usual_obs if [one] != found.get("next_obs")]):
        found["obs"] = usual
    if "obs" not in found:
        refuse_unknown(table.columns, names)
    return found


def _picked(table: Table, found: Found, names: Names) -> Picked:
    """Several columns become a Dict's parts if `columns` gives keys, if one has frames, or if the format lists them."""
    parts = {ours: [_at(table.columns, title) for title in titles] for ours, titles in found.items()}
    usual = list(table.usual_obs)
    for ours, own in parts.items():
        if keys := names.keys.get(ours):
            if len(keys) != len(own):
                raise InputError(f"columns must give one column for each key of {ours}, not {listed(found[ours])}.")
            parts[ours] = [_nested(keys, own)]
        elif len(own) > 1 and (any(map(has_frames, own)) or (ours not in names.given and found[ours] == usual)):
            parts[ours] = [dict(zip(found[ours], own, strict=True))]
    return Picked({ours: own for ours, own in parts.items() if own[0] is not None}, found, table, names)


def _nested(keys: list[tuple[str, ...]], columns: list[Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (*branch, leaf), column in zip(keys, columns, strict=True):
        functools.reduce(lambda node, key: node.setdefault(key, {}), branch, tree)[leaf] = column
    return tree


def refuse_unknown(tree: Any, names: Names) -> NoReturn:
    """Says what the file holds, in a few lines."""
    columns = table.columns if (table := _as_table(tree)) else {}
    if not columns:
        raise NoStepsError(f"It holds no steps, but a {type(tree).__name__} of shape {shape_of(tree)}.")
    lines = dict(line for _, line in zip(range(_MOST_LINES + 1), _contents(columns, ""), strict=False))
    shown = [f"  {path[:80]}: shape {shape}" for path, shape in list(lines.items())[:_MOST_LINES]]
    missing = f"columns gives {names.given['obs']} for obs" if "obs" in names.given else "Nothing in it is named as obs"
    more = ["  and more"] * (len(lines) > _MOST_LINES)
    raise NoStepsError("\n".join([f"{missing}. It holds:", *shown, *more, f"{suggestion(list(lines))} {HOW_TO_GIVE}"]))


def _contents(columns: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    for title, column in columns.items():
        inner = _as_table(column) if prefix.count(".") < _MOST_DEPTH and parts_of(column) else None
        yield from _contents(inner.columns, f"{prefix}{title}.") if inner else [(prefix + title, shape_of(column))]


def _tables_with_obs(node: Any, names: Names, path: str) -> list[_Located]:
    """The tables that hold observations: this node, or else those inside it. Tables with actions are preferred."""
    if path.count(".") > _MOST_DEPTH or (table := _as_table(node)) is None:
        return []
    if "param_groups" in (titles := list(table.columns)):  # an optimiser has a `state` too
        raise InputError("It is a checkpoint, not demonstrations. To record its policy, use -m collect.")
    own = []
    # Paths in `columns` that all lead into one value choose that value, unless it is the observation itself.
    splits = [split_path(str(item), titles) for items in names.given.values() for item in items]
    heads = {split[0] if split and split[1] else None for split in splits}
    if len(heads) == 1 and (head := heads.pop()) and Names().find(titles).get("obs") != [head]:
        titles = [head]
    elif names.has_obs(titles) or table.guesses:
        own = [_Located(path, table, names.find(titles, table.guesses))]
        if "action" in own[0].found:
            return own
    inner = [
        located
        for title in titles
        if _may_hold_steps(child := table.columns[title])
        for located in _tables_with_obs(child, names.below(title), f"{path}.{title}".removeprefix("."))
    ]
    return [located for located in inner if "action" in located.found] or own or inner


def _may_hold_steps(node: Any) -> bool:
    """Whether a nested value may hold steps. A list of bare numbers does not count, since too much else is one."""
    node = opened(node)
    if isinstance(node, list | tuple) and node:
        first = opened(node[0])
        return isinstance(first, Mapping | tuple) or (
            isinstance(first, list) and (is_mixed(first) or _is_episode(first))
        )
    return isinstance(node, Mapping)


def _at(columns: Mapping[str, Any], path: str) -> Any:
    if (split := split_path(path, columns)) is None:
        raise InputError(f"columns names a part {path!r}, but there are only {listed(list(columns))}.")
    return _inside(columns[split[0]], split[1]) if split[1] else columns[split[0]]


def _inside(column: Any, path: str) -> Any:
    if (parts := parts_of(column)) is not None:
        return _at(parts, path)
    if isinstance(column, list) and column and isinstance(column[0], list):
        return [_inside(episode, path) for episode in column]
    raise InputError(f"columns names a part {path!r} of a value that has no parts.")


def _as_table(node: Any) -> Table | None:
    node = opened(node)
    if (parts := parts_of(node)) is not None:
        return (isinstance(node, Mapping) and (_numbered_groups(parts) or _numbered_arrays(parts))) or Table(parts)
    if isinstance(node, np.ndarray) and node.ndim in (2, 3):
        columns = Lazy(range(node.shape[-1]), lambda position: node[..., position])
        return Table(columns, _count(node) if node.ndim == 3 else ())
    if isinstance(node, list | tuple) and node:
        return _from_sequence([opened(item) for item in node], isinstance(node, tuple))
    return None


def _from_sequence(items: list[Any], is_tuple: bool) -> Table | None:
    if all(map(_is_episode, items)):
        return _of_episodes(dict(zip(_count(items), items, strict=True)))
    if _are_columns_of_episodes(items):
        return _of_episodes(dict(zip(_count(items[0]), zip(*items, strict=True), strict=True)))
    if all(isinstance(item, np.ndarray) for item in items):
        are_alike = len({item.shape[1:] for item in items}) == 1 and items[0].ndim == 2
        is_pair = len(items) == 2 and are_alike and len(items[0]) - len(items[1]) in (0, 1)
        if are_alike and not (is_tuple or is_pair):
            return _of_episodes(dict(zip(_count(items), items, strict=True)))
    elif all(isinstance(item, list | tuple) for item in items):
        are_columns = len(items[0]) > MOST_IN_A_STEP or (is_tuple and not any(map(is_mixed, items)))
        if len(items) > MOST_IN_A_STEP or not are_columns:
            return _of_tuples(items)
    elif not (is_tuple or len(items) <= MOST_IN_A_STEP):
        return None
    is_data = all(shape_of(item)[:1] > (0,) and not isinstance(item, Mapping) for item in items)
    steps = list(zip(*(item[:SAMPLE] for item in items), strict=False)) if is_data else []
    return Table(Lazy(range(len(items)), items.__getitem__), guesses=usual_positions(steps))


def _are_columns_of_episodes(items: list[Any]) -> bool:
    """As in `[obs, actions]`, where each is a list with an array for each episode."""
    if not (2 <= len(items) <= MOST_IN_A_STEP and all(isinstance(item, list | tuple) and item for item in items)):
        return False
    if len(shape_of(items[0])) < 3 or len({*map(len, items)}) > 1 or isinstance(opened(items[0][0]), Mapping):
        return False
    shapes = [[shape_of(episode) for episode in column] for column in items]
    if all(shape[:1] == (2,) for shape in shapes[0]):  # then each may as well be one step's observation and action
        return False
    if not all(map(all, shapes)) or any(len({shape[1:] for shape in column}) > 1 for column in shapes):
        return False
    return all(own[0] - other[0] in (0, 1) for column in shapes for own, other in zip(shapes[0], column, strict=True))


def _is_episode(node: Any) -> bool:
    """Whether it is a list of steps, and not one step or one column."""

    def kind(item: Any) -> int:
        is_step = isinstance(item, tuple) or (isinstance(item, list) and is_mixed(item))
        return -1 if isinstance(item, Mapping) else len(item) if is_step else 0

    return isinstance(node, list) and len(kinds := {kind(opened(item)) for item in node}) <= 1 and 0 not in kinds


def _of_tuples(steps: list[Any]) -> Table:
    for row, step in enumerate(steps):
        if len(step) != len(steps[0]):
            raise InputError(f"Step {row} has {len(step)} values, but step 0 has {len(steps[0])}.")
    columns = Lazy(range(len(steps[0])), lambda position: [step[position] for step in steps])
    return Table(columns, guesses=usual_positions(steps[:SAMPLE]))


def _of_episodes(episodes: Mapping[str, Any]) -> Table | None:
    tables = {label: _as_table(episode) for label, episode in episodes.items()}
    if not (filled := {label: table for label, table in tables.items() if table}):
        return None
    columns = parts_of([table.columns for table in filled.values()]) or {}
    return replace(next(iter(filled.values())), columns=columns, episodes=list(filled))


def _numbered_groups(parts: Mapping[str, Any]) -> Table | None:
    """Such as `episode_0` and `episode_1`, or `demo_0`. Each is an episode."""
    numbered = {title: match for title in parts if (match := re.fullmatch(r"(\D*)(\d+)", title))}
    if (
        len({match[1] for match in numbered.values()}) != 1
        or 2 * len(numbered) < len(parts)
        or Names().has_obs([*parts])
    ):
        return None
    groups = {numbered[title][2]: parts[title] for title in sorted(numbered, key=lambda title: int(numbered[title][2]))}
    if not all(map(_may_hold_steps, groups.values())):
        return None
    if (word := plain_name(next(iter(numbered.values()))[1])) in ("", "t", "step"):
        return _as_table(list(groups.values()))
    table = _of_episodes(groups)
    return table and replace(table, are_named=word in ("demo", "episode", "ep", "traj", "trajectory"))


def _numbered_arrays(parts: Mapping[str, Any]) -> Table | None:
    """d3rlpy's `observations_0`, `actions_0` and so on, by episode. A second number is a part of a Tuple."""
    episodes: dict[int, dict[str, Any]] = {}
    for title in parts:
        if match := re.fullmatch(r"(\D+)_(\d+)(?:_(\d+))?", title):
            episodes.setdefault(int(match[2]), {}).setdefault(match[1], {})[match[3]] = title
    kinds = {frozenset(episode) for episode in episodes.values()}
    if len(kinds) != 1 or not {"obs", "action"} <= (found := Names().find(list(kinds.pop()))).keys():
        return None

    def column(name: str) -> list[Any]:
        titles = [episode[name] for _, episode in sorted(episodes.items())]
        return [
            parts[of[None]] if None in of else {part: parts[of[part]] for part in sorted(of, key=int)} for of in titles
        ]

    first = episodes[min(episodes)]
    if len(shape_of(parts[next(iter(first[found["obs"][0]].values()))])) < 2:  # then they number a vector's values
        return None
    return Table(Lazy(first, column), [str(number) for number in sorted(episodes)])


def _count(items: Any) -> list[str]:
    return [str(number) for number in range(len(items))]
