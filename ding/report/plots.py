"""The report's figures, as PNG, PDF and SVG files. A method has one colour in all of them."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ding.report.runs import Group, scores_by_method
from ding.report.statistics import Estimate, across_tasks, curve, estimate

STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "font.size": 10,
    "pdf.fonttype": 42,  # TrueType, which publishers ask for
    "svg.hashsalt": "ding",  # the same runs give the same file
}
_UNDATED: dict[str, Any] = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#7f7f7f")  # for any eyes
_DASHES = ("-", "-.", ":")


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    files: dict[str, bytes]  # by suffix


def draw_all(groups: Sequence[Group]) -> list[Plot]:
    figures: dict[str, tuple[str, str, Callable[[Sequence[Group]], Figure | None]]] = {
        "learning": (
            "Learning curves",
            "The interquartile mean over seeds, and its interval. A method that takes no env steps is a level line.",
            _learning,
        ),
        "final": ("At the end of the run", "Each dot is a seed.", _final),
        "across_tasks": (
            "Across tasks",
            "The interquartile mean of all runs' normalised scores, and its interval. Each dot is a run.",
            _across_tasks,
        ),
        "rewards": (
            "Learned rewards",
            "What each model pays for a step at the end of the run, over all seeds.",
            _rewards,
        ),
        "phases": ("Time by phase", "The mean over seeds.", _phases),
    }
    plots = []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        for name, (title, caption, draw) in figures.items():
            if (figure := draw(groups)) is not None:
                plots.append(Plot(name, title, caption, {suffix: _saved(figure, suffix) for suffix in _UNDATED}))
    return plots


def _saved(figure: Figure, suffix: str) -> bytes:
    figure.savefig(stream := io.BytesIO(), format=suffix, dpi=130, metadata=_UNDATED[suffix])
    figure.set_layout_engine("none")  # it is laid out once
    return stream.getvalue()


def _panels(rows: int, columns: int, height: float) -> tuple[Figure, Any]:
    figure = Figure((10, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _numbered(groups: Sequence[Group]) -> list[tuple[int, Group]]:
    """Each group with the number of its method."""
    labels = list(dict.fromkeys(group.label for group in groups))
    return [(labels.index(group.label), group) for group in groups]


def _by_task(groups: Sequence[Group]) -> dict[tuple[str, str], list[tuple[int, Group]]]:
    """By task and metric, since those share no axis."""
    found: dict[tuple[str, str], list[tuple[int, Group]]] = {}
    for index, group in _numbered(groups):
        for metric in group.metrics:
            found.setdefault((group.task, metric), []).append((index, group))
    return found


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def printable(text: str) -> str:
    """With control characters spelled out, since a terminal obeys them and an SVG file cannot hold them."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], text)


def _wrapped(label: str) -> str:
    return textwrap.fill(printable(label), 40, max_lines=3, placeholder="...")


def _full_label(group: Group, groups: Sequence[Group]) -> str:
    return group.label if all(other.task == group.task for other in groups) else f"{group.task}, {group.label}"


def metric_title(metric: str) -> str:
    return printable(metric.replace("_", " ").capitalize())


def _experts(members: list[tuple[int, Group]], metric: str) -> set[float]:
    if metric == "return":
        return {group.expert_return for _, group in members if group.expert_return is not None}
    return {0.0} if metric == "expert_distance" else set()


def _learning(groups: Sequence[Group]) -> Figure:
    figure, panels = _panels(len(tasks := _by_task(groups)), 2, 3.8)
    for ((task, metric), members), row in zip(tasks.items(), panels, strict=True):
        steps = ("train_iter", "Updates") if all(g.is_offline for _, g in members) else ("env_step", "Env steps")
        for axes, (x, title) in zip(row, (steps, ("seconds", "Seconds")), strict=True):
            legend = {_curve(axes, index, group, x, metric): _wrapped(group.label) for index, group in members}
            for level in _experts(members, metric):
                legend[axes.axhline(level, color="#333", linestyle="--", linewidth=1)] = "expert"
            axes.set(xlabel=title, ylabel=metric_title(metric))
        row[0].xaxis.set_major_formatter(EngFormatter(sep=""))
        row[0].set_title(_wrapped(task), loc="left")
        row[1].legend(legend.keys(), legend.values(), loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _curve(axes: Any, index: int, group: Group, x: str, metric: str) -> Any:
    colour, dash = _colour(index), _DASHES[index // len(_COLOURS) % len(_DASHES)]
    if x == "env_step" and group.is_offline:
        final = estimate(group.finals(metric))
        axes.axhspan(final.low, final.high, color=colour, alpha=0.18, linewidth=0)
        return axes.axhline(final.middle, color=colour, linestyle=dash)
    grid, found = curve([run.line(x, metric) for run in group.runs])
    axes.fill_between(grid, found.low, found.high, color=colour, alpha=0.18, linewidth=0)
    return axes.plot(grid, found.middle, dash, color=colour, marker="o" * (len(grid) == 1))[0]


def _final(groups: Sequence[Group]) -> Figure:
    tasks = _by_task(groups)
    figure, panels = _panels(len(tasks), 1, 1.1 + 0.45 * max(map(len, tasks.values())))
    for ((task, metric), members), (axes,) in zip(tasks.items(), panels, strict=True):
        rows = [(index, g.label, g.finals(metric), estimate(g.finals(metric))) for index, g in members]
        _intervals(axes, rows, metric_title(metric), _experts(members, metric))
        axes.set_title(_wrapped(task), loc="left")
    return figure


def _across_tasks(groups: Sequence[Group]) -> Figure | None:
    if not (methods := scores_by_method(groups)):
        return None
    figure, ((axes,),) = _panels(1, 1, 1.1 + 0.45 * len(methods))
    numbers = {group.label: index for index, group in _numbered(groups)}
    rows = [(numbers[label], label, np.concatenate(tasks), across_tasks(tasks)) for label, tasks in methods.items()]
    _intervals(axes, rows, "Normalised score", {1.0})
    return figure


def _intervals(axes: Any, rows: list[tuple[int, str, np.ndarray, Estimate]], title: str, experts: set[float]) -> None:
    axes.use_sticky_edges = False
    for place, (index, _, values, found) in enumerate(rows):
        axes.barh(place, found.high - found.low, 0.5, found.low, color=_colour(index), alpha=0.3)
        axes.vlines(found.middle, place - 0.25, place + 0.25, color=_colour(index), linewidth=2.5)
        axes.plot(values, [place] * len(values), ".", color=_colour(index))
    for level in experts:
        axes.axvline(level, color="#333", linestyle="--", linewidth=1)
    axes.set_yticks(range(len(rows)), [_wrapped(label) for _, label, _, _ in rows])
    axes.set(xlabel=f"{title} (dashed: the expert)" if experts else title, ylim=(len(rows) - 0.5, -0.5))


def _rewards(groups: Sequence[Group]) -> Figure | None:
    models = [(index, group, name) for index, group in _numbered(groups) for name in group.runs[0].scores]
    if not models:
        return None
    figure, panels = _panels(len(models), 3, 2.6)
    for (index, group, name), (against, spread, course) in zip(models, panels, strict=True):
        shades = {"expert": "#333333", "agent": _colour(index), "random": "#aaaaaa"}
        scores = {
            whose: [value for run in group.runs for value in run.scores.get(name, {}).get(whose, [])]
            for whose in ("env", *shades)
        }
        against.plot(scores["env"], scores["agent"], ".", color=_colour(index), alpha=0.4, markersize=3)
        against.set(xlabel="True reward", ylabel="Learned reward")
        title = _full_label(group, groups)
        against.set_title(_wrapped(title if name in title else f"{title}: {name}"), loc="left")
        edges = np.histogram_bin_edges([value for whose in shades for value in scores[whose]], 30)
        for whose, shade in shades.items():
            if values := scores[whose]:
                spread.stairs(np.histogram(values, edges)[0] / len(values), edges, color=shade, linewidth=1.5)
                grid, found = curve([run.line("env_step", f"{name}/{whose}_mean") for run in group.runs])
                course.plot(grid, found.middle, color=shade, label=whose, marker="o" * (len(grid) == 1))
                course.fill_between(grid, found.low, found.high, color=shade, alpha=0.18, linewidth=0)
        spread.set(xlabel="Learned reward", ylabel="Share of steps")
        course.set(xlabel="Env steps", ylabel="Mean learned reward")
        course.xaxis.set_major_formatter(EngFormatter(sep=""))
        course.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _phases(groups: Sequence[Group]) -> Figure:
    figure, ((axes,),) = _panels(1, 1, 1.3 + 0.45 * len(groups))
    names = dict.fromkeys(phase for group in groups for run in group.runs for phase in run.seconds)
    seconds = {name: np.array([np.mean([r.seconds.get(name, 0) for r in g.runs]) for g in groups]) for name in names}
    left = np.zeros(len(groups))
    for index, name in enumerate(sorted(seconds, key=lambda name: -seconds[name].sum())):
        axes.barh(range(len(groups)), seconds[name], 0.6, left, label=name, color=matplotlib.colormaps["Set3"](index))
        left = left + seconds[name]
    axes.set_yticks(range(len(groups)), [_wrapped(_full_label(group, groups)) for group in groups])
    axes.set(xlabel="Seconds", ylim=(len(groups) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=len(seconds), columnspacing=1, handlelength=1)
    return figure
