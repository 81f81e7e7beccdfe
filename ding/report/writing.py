"""Writes the page and the CSV files, and prints the summary. Whatever users named stays text in each."""

import base64
import csv
import io
import math
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any

import numpy as np
from rich.console import Console
from rich.markup import escape as escape_markup
from rich.table import Column, Table
from rich.text import Text

from ding.core.errors import InputError
from ding.report.plots import Plot, draw_all, metric_title, printable
from ding.report.runs import Group, differing_keys, find_groups, scores_by_method
from ding.report.statistics import Estimate, across_tasks, estimate, interquartile_mean
from ding.utils.files import PathLike, atomic_write, require_writable, user_path
from ding.utils.log import logger
from ding.utils.spreadsheets import as_cell

Rows = list[dict[str, Any]]

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Report</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 0.2rem; font-size: 1.2rem }
p { max-width: 62rem; color: #555; margin: 0.2rem 0 0.8rem }
img { width: 100%; min-width: 52rem; max-width: 62rem }
div { overflow-x: auto }
div::-webkit-scrollbar { height: 0.5rem; background: #eee }
div::-webkit-scrollbar-thumb { background: #999 }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums }
th, td { padding: 0.3rem 0.45rem; border-bottom: 1px solid #ddd; text-align: left }
td { min-width: 7rem; overflow-wrap: anywhere }
.number { min-width: 0; overflow-wrap: normal; text-align: right }
</style>
<h1>Report</h1>"""
_METHOD = (
    "IQM is the interquartile mean of the seeds' final returns. Low and high bound its 95% bootstrap interval, "
    "which is too narrow where there are only a few seeds. A normalised score is 0 for a random policy's return and 1 "
    "for the expert's. Expert distance is 0 for held-out demonstrations and 1 for a random policy."
)


def write_report(folders: Sequence[PathLike], output: PathLike | None, expert_returns: Sequence[str] = ()) -> None:
    """`output` is a folder, or the page. By default it is the folder of the runs, or the current one if several.

    Each of `expert_returns` is `TASK=RETURN`, for demonstrations that hold no rewards.
    """
    if not folders:
        raise InputError("-m report takes the folders of runs.")
    page = user_path(output or (folders[0] if len(folders) == 1 else "."))
    page = page if page.suffix == ".html" else page / "report.html"
    groups, notes = find_groups(folders, dict(map(_expert_return, expert_returns)))
    require_writable(page)
    summary, overall, plots = _summary(groups), _across_tasks(groups), draw_all(groups)
    files = {f"{page.stem}_{plot.name}.{suffix}": file for plot in plots for suffix, file in plot.files.items()}
    files |= {f"{page.stem}_across_tasks.csv": _csv(overall)} if overall else {}
    files |= {f"{page.stem}_summary.csv": _csv(summary), f"{page.stem}_curves.csv": _csv(_curves(groups))}
    files[page.name] = _page(summary, overall, _settings(groups), plots, notes).encode(errors="replace")
    for name, content in files.items():
        try:
            with atomic_write(page.with_name(name)) as stream:
                stream.write(content)
        except OSError as error:
            raise InputError(f"{page.with_name(name)} cannot be written: {error.strerror}.") from error

    console = console if (console := Console()).is_terminal else Console(width=200)
    for rows in filter(None, (summary, overall)):
        table = Table(*(Column(escape_markup(name), overflow="fold") for name in rows[0]), box=None)
        for row in rows:
            table.add_row(*(Text(_shown(value)) for value in row.values()))
        console.print(table)
    for note in notes:
        logger.warning("%s", note)
    logger.info("Wrote %s.", page)


def _expert_return(text: str) -> tuple[str, float]:
    task, _, number = text.rpartition("=")
    with suppress(ValueError):
        if task and math.isfinite(value := float(number)):
            return task, value
    raise InputError(f"--expert-return takes TASK=RETURN, such as Hopper-v5=3700, not {text!r}.")


def _interval(found: Estimate) -> dict[str, float]:
    return dict(zip(("IQM", "Low", "High"), map(float, found), strict=True))


def _across_tasks(groups: Sequence[Group]) -> Rows:
    return [
        {"Group": label, "Tasks": len(tasks), "Runs": sum(map(len, tasks)), **_interval(across_tasks(tasks))}
        for label, tasks in scores_by_method(groups).items()
    ]


def _summary(groups: Sequence[Group]) -> Rows:
    others = dict.fromkeys(metric for group in groups for metric in group.metrics if metric != "return")

    def middle(values: np.ndarray | None) -> float | None:
        return None if values is None else float(interquartile_mean(values))

    def median(group: Group, name: str) -> float:
        return float(np.median([run.evaluations[-1][name] for run in group.runs]))

    return [
        {
            "Group": group.label,
            "Task": group.task,
            "Seeds": len(group.runs),
            **_interval(estimate(group.finals())),
            "Expert": group.expert_return,
            "Env steps": round(median(group, "env_step")),
            "Seconds": median(group, "seconds"),
            **({"Normalised": middle(group.normalised)} if any(other.levels for other in groups) else {}),
            **{metric_title(name): middle(group.finals(name) if name in group.metrics else None) for name in others},
        }
        for group in groups
    ]


def _curves(groups: Sequence[Group]) -> Rows:
    return [
        {"group": group.label, "run": str(run.folder), "seed": run.seed, **row}
        | {name: int(row[name]) for name in ("env_step", "train_iter")}
        for group in groups
        for run in group.runs
        for row in run.evaluations
    ]


def _settings(groups: Sequence[Group]) -> list[list[str]]:
    rows = [[key, *(str(group.settings.get(key, "")) for group in groups)] for key in differing_keys(groups)]
    return [["Setting", *(f"{group.task}, {group.label}" for group in groups)], *rows] if rows else []


def _csv(rows: Rows) -> bytes:
    """The byte-order mark tells a spreadsheet the encoding."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    csv.writer(text := io.StringIO()).writerows(
        map(as_cell, line) for line in [names, *(map(row.get, names) for row in rows)]
    )
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else printable(str(value))


def _table(lines: list[list[Any]]) -> str:
    styles = ["" if isinstance(value, str) else ' class="number"' for value in lines[1]]
    rows = (
        "".join(f"<{tag}{style}>{escape(_shown(value))}</{tag}>" for value, style in zip(line, styles, strict=True))
        for tag, line in zip(["th", *["td"] * len(lines)], lines, strict=False)
    )
    return '<div tabindex="0"><table>\n' + "\n".join(f"<tr>{row}</tr>" for row in rows) + "\n</table></div>"


def _page(summary: Rows, overall: Rows, settings: list[list[str]], plots: Sequence[Plot], notes: Sequence[str]) -> str:
    tables = [_table([list(rows[0]), *(list(row.values()) for row in rows)]) for rows in (summary, overall) if rows]
    parts = [_HEAD, f"<p>{_METHOD}</p>", "<h2>Normalised scores across tasks</h2>".join(tables)]
    for plot in plots:
        encoded = base64.b64encode(plot.files["png"]).decode()
        image = f'<div tabindex="0"><img alt="{plot.title}" src="data:image/png;base64,{encoded}"></div>'
        parts += [f"<h2>{plot.title}</h2>", f"<p>{plot.caption}</p>", image]
    if settings:
        parts += ["<h2>Settings that differ</h2>", _table(settings)]
    if notes:
        parts += ["<h2>Left out</h2>", *(f"<p>{escape(note)}</p>" for note in notes)]
    return "\n".join([*parts, "</html>\n"])
