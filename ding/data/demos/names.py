"""Maps a file's names to ours: by a table of the usual ones, and by the user's `columns`."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from numbers import Real
from typing import Any

from ding.config.settings import parse_columns
from ding.core.errors import InputError

USUAL = {
    "obs": "obs observation observations observation.state state states ob",
    "action": "action actions act acts acs",
    "next_obs": "next_obs next_observation next_observations next_state next_states new_obs obs_next next_ob new_state",
    "reward": "reward rewards rew rews next.reward",
    "terminated": "terminated terminateds terminations termination terminals is_terminal",
    "truncated": "truncated truncateds truncations truncation timeout timeouts",
    "done": "done dones terminal next.done episode_terminals is_last",
    "not_done": "not_done not_dones",
    "episode": "episode episode_id episode_ids episode_index episode_idx eps_id traj_id trajectory_id",
    "episode_start": "episode_start episode_starts is_first",
    "episode_ends": "episode_ends indices",
    "episode_lengths": "episode_lengths traj_lengths lengths",
    "step": "step t timestep frame_index step_index",
    "env": "env_id env_index env_idx env_num env worker_id worker_index worker_idx worker",
    "action_mask": "action_mask action_masks",
    "next_action_mask": "next_action_mask next_action_masks",
    "is_success": "is_success success next.success",
    "agent_rewards": "agent_rewards",
    "unknown_next_obs": "unknown_next_obs",
    "unknown_end": "unknown_end",
    "starts_mid_episode": "starts_mid_episode",
}
"""For each of our names, those that files give it, the likeliest first. Case and punctuation do not count."""

VECTORS = ("obs", "action", "next_obs", "action_mask", "next_action_mask")
"""These may be spread over numbered columns, such as `state_0` and `state_1`."""

FLAGS = ("terminated", "truncated", "done", "not_done")
LABELS = ("episode", "step", "env")

READINGS = {
    "axes": '["episode", "step"] or ["step", "env"]',
    "action_names": 'a dict of numbers, such as {"left": 0, "right": 1}',
    "frame_size": "a height and a width, such as [96, 128]",
    **dict.fromkeys(["obs_parts", "action_parts"], 'a dict of positions, such as {"goal": [0, 1], "speed": 2}'),
}
"""The keys of `columns` that say how to read values, and not where they are. Each has its form, for messages."""

HOW_TO_GIVE = "Give `columns` to load_demos, as reward_model.columns in a config, or after --columns."

Found = dict[str, list[str]]
"""For each of our names, the titles that make it up. One may go on into a nested value, as in `obs.position`."""


class Names:
    """Finds a file's columns. `columns` maps our names to a title, a position, a list of these, or None to skip it.

    For a Dict space, it maps to a dict of titles. `keys` then has the keys that lead to each of them.
    """

    def __init__(self, columns: Mapping[str, Any] | None = None) -> None:
        try:
            given = parse_columns({} if columns is None else columns)
        except ValueError as error:
            raise InputError(f"columns {error}.") from None
        self.keys: dict[str, list[tuple[str, ...]]] = {}
        for ours in given.keys() & {"obs", "action", "next_obs"}:
            if isinstance(given[ours], Mapping) and (titles := dict(_by_keys(given[ours]))):
                self.keys[ours], given[ours] = list(titles), list(titles.values())
        self.given = {ours: _as_list(ours, theirs) for ours, theirs in given.items() if ours not in READINGS}
        self.readings = {key: value for key, value in given.items() if key in READINGS and value is not None}
        for key, value in self.readings.items():
            if not _is_reading(key, value):
                raise InputError(f"columns gives {value!r:.60} for {key}, which must be {READINGS[key]}.")

    def has_obs(self, titles: Sequence[str]) -> bool:
        if "obs" in self.given:
            return all(_given_titles(item, titles) for item in self.given["obs"])
        return any(_family(name, titles) for name in USUAL["obs"].split())

    def below(self, title: str) -> "Names":
        """The same mapping, with paths made relative to the nested value called `title`."""
        prefix = re.compile(f"^/?{re.escape(title)}[./]")
        return Names(
            {
                ours: [prefix.sub("", item) if isinstance(item, str) else item for item in items] or None
                for ours, items in self.given.items()
            }
        )

    def find(self, titles: Sequence[str], guesses: Found | None = None) -> Found:
        """The titles for each of our names. `guesses` place unnamed values, unless `columns` disagrees."""
        found: Found = {}
        for ours, items in self.given.items():
            found[ours] = []
            for item in items:
                if not (matches := _given_titles(item, titles)):
                    raise InputError(f"columns gives {item!r} for {ours}, but it holds only {listed(titles)}.")
                found[ours] += matches
        taken = {title for matches in found.values() for title in matches}
        left = [title for title in titles if title not in taken]
        usual = {ours: matches for ours in USUAL if ours not in found and (matches := _usual_titles(ours, left))}
        if guesses and all(guesses[ours] == found[ours] for ours in guesses if found.get(ours)):
            usual = {ours: matches for ours, matches in guesses.items() if taken.isdisjoint(matches)}
        if found.get("terminated") == []:
            usual.pop("done", None)
        if "next_obs" in usual and (parts := _parts_of_one_title(found.get("obs", []), titles)):
            usual["next_obs"] = [f"{usual['next_obs'][0]}.{part}" for part in parts]
        found = {ours: matches for ours, matches in (usual | found).items() if matches}
        counts = Counter(titles)
        if twice := [title for matches in found.values() for title in matches if counts[title] > 1]:
            raise InputError(f"The column {twice[0]} stands twice.")
        return found


def split_path(path: str, titles: Collection[str]) -> tuple[str, str] | None:
    """The longest title that `path` starts with, and the rest of it."""
    for end in reversed([mark.start() for mark in re.finditer(r"[./]|$", path)]):
        for head in (path[:end], path[:end].removeprefix("/")):
            if head in titles:
                return head, path[end + 1 :]
    return None


def listed(titles: Sequence[str], most: int = 12) -> str:
    more = f" and {len(titles) - most:,} more" if len(titles) > most else ""
    return ", ".join(title[:40] for title in titles[:most]) + more or "nothing"


def suggestion(titles: Sequence[str]) -> str:
    """A value for `columns` that the user can start from."""
    example: dict[str, Any] = {}
    for ours, words in {"obs": ("obs", "state"), "action": ("act",)}.items():
        matches = [title for title in titles if any(word in title.lower() for word in words) and "next" not in title]
        if 0 < len(matches) <= 8:
            example[ours] = matches[0] if len(matches) == 1 else matches
    if "obs" in example:
        return f"Say which is which, as in columns={json.dumps({'obs': None, 'action': '...'} | example)}."
    form = '{"obs": [0, 1], "action": 2}' if all(map(str.isdigit, titles)) else '{"obs": ["x", "y"], "action": "push"}'
    return f"Say which is which, by names or by positions from 0, in the form columns={form}."


@lru_cache(2**16)
def plain_name(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())


def _by_keys(titles: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(titles, Mapping):
        yield keys, titles
        return
    for key, inner in titles.items():
        yield from _by_keys(inner, (*keys, str(key)))


def _is_reading(key: str, value: Any) -> bool:
    if key == "frame_size":
        return isinstance(value, list | tuple) and [type(side) is int and side > 0 for side in value] == [True] * 2
    if key == "axes":
        return isinstance(value, list | tuple) and tuple(value) in (("episode", "step"), ("step", "env"))
    if not (isinstance(value, Mapping) and value):
        return False
    return key != "action_names" or all(isinstance(number, Real) for number in value.values())


def _as_list(ours: str, theirs: Any) -> list[str | int]:
    if ours not in USUAL:
        nearest = get_close_matches(str(ours), USUAL | READINGS, 1)
        advice = f"Did you mean {nearest[0]}?" if nearest else f"Its keys are: {', '.join(USUAL | READINGS)}."
        raise InputError(f"columns has the key {ours!r}. {advice}")
    items = list(theirs) if isinstance(theirs, list | tuple) else [] if theirs is None else [theirs]
    if any(type(item) not in (str, int) for item in items) or (not items and (ours == "obs" or theirs is not None)):
        raise InputError(
            f"columns gives {theirs!r:.60} for {ours}, which must be a name, a position or a list of them."
        )
    if len(items) > 1 and ours not in VECTORS:
        raise InputError(f"columns gives {len(items)} columns for {ours}, which is one value a step.")
    return items


def _given_titles(item: str | int, titles: Sequence[str]) -> list[str]:
    if isinstance(item, int):
        return [titles[item]] if -len(titles) <= item < len(titles) else []
    if item in titles:
        return [item]
    return _in_order(item, [] if item.isdigit() else _family(item, titles)) or (
        [item] if split_path(item, titles) else []
    )


def _usual_titles(ours: str, titles: Sequence[str]) -> list[str]:
    """The titles that match the likeliest usual name for `ours`. For an end flag, those of every usual name."""
    families = [
        family
        for name in USUAL[ours].split()
        if (family := [pair for pair in _family(name, titles) if ours in VECTORS or pair[0] is None])
    ]
    if len(families) > 1 and any(number is not None for family in families for number, _ in family):
        rivals = [title for family in families for _, title in family]
        raise InputError(
            f"The columns {listed(rivals)} could all be {ours}, under different names. List those that are, in order, "
            f"as in columns={json.dumps({ours: rivals[:4]})}."
        )
    return [title for family in (families if ours in FLAGS else families[:1]) for title in _in_order(ours, family)]


def _family(name: str, titles: Sequence[str]) -> list[tuple[int | None, str]]:
    """The titles that are `name`, alone or with a number."""
    stem = plain_name(name)
    rests = ((plain[len(stem) :], title) for title in titles if (plain := plain_name(title)) and plain.startswith(stem))
    return [(int(rest) if rest else None, title) for rest, title in rests if not rest or rest.isdecimal()]


def _in_order(name: str, family: list[tuple[int | None, str]]) -> list[str]:
    pairs = sorted((number or 0, title) for number, title in family)
    numbers = [number for number, _ in pairs]
    if numbers not in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        raise InputError(
            f"The {name} columns are numbered {numbers!s:.200}: one is missing or stands twice. They are "
            f"{listed([title for _, title in pairs])}. If they mean different things, name each in columns."
        )
    return [title for _, title in pairs]


def _parts_of_one_title(paths: list[str], titles: Sequence[str]) -> list[str]:
    """If `paths` all lead into one nested column, their rests. `next_obs` then takes the same parts of its column."""
    splits = [split for path in paths if (split := split_path(path, titles)) and split[1]]
    return [rest for _, rest in splits] if len(splits) == len(paths) and len(dict(splits)) == 1 else []
