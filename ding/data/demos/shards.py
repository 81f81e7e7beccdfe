"""Tells whether an episode goes on from one file to the next, as where a table was cut into several."""

from collections.abc import Sequence

from ding.core.types import Columns
from ding.data.demos.ordering import flagged, run_ends, same_rows


def are_shards(tables: Sequence[Columns]) -> bool:
    """Whether the tables are one that was cut by size: all but the last are equally long, and hold episode ends."""
    if not all(tables) or len(sizes := [len(table["obs"]) for table in tables]) < 3:
        return False
    return len(set(sizes[:-1])) == 1 and sizes[-1] <= sizes[0] and any(map(_holds_an_end, tables))


def goes_on(before: Columns, after: Columns, cut_by_size: bool, notes: list[str]) -> bool:
    """Whether the last episode of `before` continues in `after`. If that is a guess, `notes` gets a warning."""
    if not before or before.keys() != after.keys() or before["obs"].shape[1:] != after["obs"].shape[1:]:
        return False
    if flagged(before)[-1] or ("episode" in before and before["episode"][-1] != after["episode"][0]):
        return False
    if "next_obs" in before:
        return bool(same_rows(before["next_obs"][-1:], after["obs"][:1])[0])
    has_marks = not before.keys().isdisjoint({"episode", "terminated", "truncated"})
    if "step" in before and has_marks:
        return bool(after["step"][0] == before["step"][-1] + 1)
    if cut_by_size or not has_marks:
        return cut_by_size
    if "episode" not in before:
        notes.append("The file before it ends without a flag. That episode is not taken to go on in this file.")
    elif before["episode"][0] != before["episode"][-1]:
        notes.append("The file before it ends with the episode id that it starts with. They are read as one episode.")
        return True
    return False


def _holds_an_end(table: Columns) -> bool:
    return bool(flagged(table)[:-1].any() or ("episode" in table and run_ends(table["episode"])[:-1].any()))
