"""A look at demonstrations: a summary in words, and a picture of their returns, lengths and ranges."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ding.data.demos.base import Demos, episode_lengths, marked, summary, whole_episodes
from ding.data.review.findings import WRONG
from ding.data.review.ranking import review
from ding.report.plots import STYLE
from ding.utils.files import atomic_write

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
_MOST_VALUES = 64  # of a column, for each to be drawn on its own
_MOST_ROWS = 100_000  # that percentiles are taken of
_MOST_EPISODES = 20  # that look wrong, for each to be given its reason
_COLOUR = "#0072b2"


def describe_demos(demos: Demos) -> str:
    whole, count = whole_episodes(demos), demos.episode[-1] + 1
    terminated = np.count_nonzero(demos.terminated[np.isin(demos.episode, whole)])
    unknown = np.count_nonzero((marked(demos, "unknown_end") & demos.truncated)[np.isin(demos.episode, whole)])
    ends = f"{terminated:,} terminated, {len(whole) - terminated - unknown:,} truncated, {count - len(whole):,} partial"
    lines = {
        "Episodes": ends + f", {unknown:,} with an end of unknown kind" * bool(unknown),
        "Lengths": _spread(episode_lengths(demos)[whole] if len(whole) else episode_lengths(demos)),
        "Returns": "it holds no rewards" if demos.reward is None else _spread(demos.episode_returns),
    }
    for name, column in _columns(demos):
        lines[name] = f"{column.dtype} of shape {column.shape[1:]}, from {column.min():.4g} to {column.max():.4g}"
        values = column.reshape(len(column), -1)
        if 1 < values.shape[1] <= _MOST_VALUES and len(fixed := np.flatnonzero(values.min(0) == values.max(0))):
            lines[name] += f"; constant at positions {fixed.tolist()}"
    width = max(map(len, lines))
    return "\n".join([summary(demos), *(f"  {name:{width}}  {text}" for name, text in lines.items())])


def describe_review(demos: Demos) -> str:
    episodes, notes = review(demos)
    lines = [f"The whole file: {note}" for note in notes]
    if not (wrong := [entry for entry in episodes if entry["score"] >= WRONG]):
        return "\n".join([*lines, "No episode looks wrong beside the others."])
    lines.append(f"Episodes that look wrong, the most suspect first ({len(wrong):,} of {len(episodes):,}):")
    lines += [f"  Episode {entry['episode']}: {entry['reason']}" for entry in wrong[:_MOST_EPISODES]]
    if len(wrong) > _MOST_EPISODES:
        lines.append(f"  And {len(wrong) - _MOST_EPISODES:,} more, whose reasons ding.data.review_demos gives.")
    return "\n".join([*lines, f"To drop them: demos.without({sorted(entry['episode'] for entry in wrong)})"])


def draw_demos(demos: Demos, title: str, file: Path) -> None:
    ranges = dict(_ranges(demos))
    with matplotlib.rc_context(STYLE):
        figure = Figure((10, 4.2 + 0.2 * len(ranges)), layout="constrained")
        axes = figure.subplot_mosaic(
            [["returns", "lengths"], ["ranges", "ranges"]], height_ratios=[14, len(ranges) + 2]
        )
        figure.suptitle(f"{title}: {summary(demos)}", wrap=True)
        lengths = episode_lengths(demos)
        for name, episodes, values in (
            ("returns", whole_episodes(demos), demos.episode_returns),
            ("lengths", np.arange(len(lengths)), lengths),
        ):
            axes[name].set(title=name.capitalize(), xlabel="Episode")
            axes[name].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            if len(values):
                axes[name].plot(episodes, values, ".", color=_COLOUR, rasterized=len(values) > 5000)
            else:
                axes[name].text(0.5, 0.5, "No whole episode has rewards.", ha="center")
        low, lower, median, upper, high = np.array(list(ranges.values())).T
        places, panel = np.arange(len(ranges)), axes["ranges"]
        panel.hlines(places, low, high, _COLOUR, linewidth=1)
        panel.hlines(places, lower, upper, _COLOUR, linewidth=5)
        panel.plot(median, places, "|", color="black")
        panel.set_yticks(places, list(ranges), fontsize=8)
        panel.set(title="Each value's range, its middle 90%, and its median", ylim=(len(ranges) - 0.5, -0.5))
        if max(-low.min(), high.max()) > 30:
            panel.set_xscale("symlog")
            panel.xaxis.set_major_formatter("{x:g}")
        with atomic_write(file) as stream:
            figure.savefig(stream, format=file.suffix[1:].lower(), dpi=110)


def _spread(values: np.ndarray) -> str:
    if not len(values):
        return "no episode is whole"
    return f"mean {values.mean():,.1f}, from {values.min():,.6g} to {values.max():,.6g}"


def _columns(demos: Demos) -> Iterator[tuple[str, np.ndarray]]:
    def parts(name: str, column: np.ndarray | None) -> Iterator[tuple[str, np.ndarray]]:
        if column is not None and column.dtype.names:
            for key in column.dtype.names:
                yield from parts(f"{name}.{key}", column[key])
        elif column is not None and column.size:
            yield name, column.view(np.uint8) if column.dtype == bool else column

    for name in ("obs", "action", "reward"):
        yield from parts(name, getattr(demos, name))


def _ranges(demos: Demos) -> Iterator[tuple[str, list[float]]]:
    """An image, or another wide column, counts as one value."""
    for name, column in _columns(demos):
        values = column.reshape(len(column), -1)
        is_one = not 1 < values.shape[1] <= _MOST_VALUES
        for place, value in enumerate([values] if is_one else values.T):
            sample = value[:: max(value.size // _MOST_ROWS, 1)]
            yield (
                name if is_one else f"{name}[{place}]",
                [value.min(), *np.percentile(sample, [5, 50, 95]), value.max()],
            )
