"""The report's figures, as PNG files. A group has one colour in all of them."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ding.report.runs import Group
from ding.report.statistics import curve

_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "font.size": 10,
}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#7f7f7f")  # for any eyes
_DASHES = ("-", "-.", ":")


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    png: bytes


def draw_all(groups: Sequence[Group]) -> list[Plot]:
    figures: dict[str, tuple[str, str, Callable[[Sequence[Group]], Figure | None]]] = {
        "learning": (
            "Learning curves",
            "Evaluation return: the interquartile mean over seeds, and its interval.",
            _learning,
        ),
        "final": ("Final return", "The same at the end of the run. Each dot is a seed.", _final),
        "rewards": (
            "Learned rewards",
            "What each model pays for a step at the end of the run, over all seeds.",
            _rewards,
        ),
        "phases": ("Time by phase", "The mean over seeds.", _phases),
    }
    plots = []
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        for name, (title, caption, draw) in figures.items():
            if (figure := draw(groups)) is not None:
                figure.savefig(stream := io.BytesIO(), format="png", dpi=130, metadata={"Software": None})
                plots.append(Plot(name, title, caption, stream.getvalue()))
    return plots


def _panels(rows: int, columns: int, height: float) -> tuple[Figure, Any]:
    figure = Figure((10, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _by_task(groups: Sequence[Group]) -> dict[str, list[tuple[int, Group]]]:
    """Returns of different tasks share no axis."""
    return {task.task: [(i, group) for i, group in enumerate(groups) if group.task == task.task] for task in groups}


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _wrapped(label: str) -> str:
    return textwrap.fill(label, 40, max_lines=3, placeholder="...")


def _experts(members: list[tuple[int, Group]]) -> set[float]:
    return {group.expert_return for _, group in members if group.expert_return is not None}


def _learning(groups: Sequence[Group]) -> Figure:
    figure, panels = _panels(len(tasks := _by_task(groups)), 2, 3.8)
    for (task, members), row in zip(tasks.items(), panels, strict=True):
        for axes, x, title in zip(row, ("env_step", "seconds"), ("Env steps", "Seconds"), strict=True):
            legend = {}
            for index, group in members:
                grid, found = curve([run.line(x) for run in group.runs])
                dash = _DASHES[index // len(_COLOURS) % len(_DASHES)]
                (line,) = axes.plot(grid, found.middle, dash, color=_colour(index), marker="o" * (len(grid) == 1))
                axes.fill_between(grid, found.low, found.high, color=_colour(index), alpha=0.18, linewidth=0)
                legend[line] = _wrapped(group.label)
            legend |= {
                axes.axhline(level, color="#333", linestyle="--", linewidth=1): "expert" for level in _experts(members)
            }
            axes.set(xlabel=title, ylabel="Return")
        row[0].xaxis.set_major_formatter(EngFormatter(sep=""))
        row[0].set_title(_wrapped(task), loc="left")
        row[1].legend(legend.keys(), legend.values(), loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _final(groups: Sequence[Group]) -> Figure:
    tasks = _by_task(groups)
    figure, panels = _panels(len(tasks), 1, 1.1 + 0.45 * max(map(len, tasks.values())))
    for (task, members), (axes,) in zip(tasks.items(), panels, strict=True):
        axes.use_sticky_edges = False
        for place, (index, group) in enumerate(members):
            found, seeds = group.final, [run.evaluations[-1]["return"] for run in group.runs]
            axes.barh(place, found.high - found.low, 0.5, found.low, color=_colour(index), alpha=0.3)
            axes.vlines(found.middle, place - 0.25, place + 0.25, color=_colour(index), linewidth=2.5)
            axes.plot(seeds, [place] * len(seeds), ".", color=_colour(index))
        for level in _experts(members):
            axes.axvline(level, color="#333", linestyle="--", linewidth=1)
        axes.set_yticks(range(len(members)), [_wrapped(group.label) for _, group in members])
        axes.set(
            xlabel="Return (dashed: the expert)" if _experts(members) else "Return", ylim=(len(members) - 0.5, -0.5)
        )
        axes.set_title(_wrapped(task), loc="left")
    return figure


def _rewards(groups: Sequence[Group]) -> Figure | None:
    models = [(index, group, name) for index, group in enumerate(groups) for name in group.runs[0].scores]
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
        against.set_title(_wrapped(group.label if name in group.label else f"{group.label}: {name}"), loc="left")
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
    axes.set_yticks(range(len(groups)), [_wrapped(group.label) for group in groups])
    axes.set(xlabel="Seconds", ylim=(len(groups) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=len(seconds), columnspacing=1, handlelength=1)
    return figure
