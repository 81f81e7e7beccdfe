"""A grid of runs: skips those that are finished, runs the rest in processes or Ray tasks, and shows how they stand."""

import json
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.live import Live
from rich.markup import escape
from rich.table import Table
from rich.text import Text

from ding.config.files import Tree, changed_keys, dotted
from ding.config.objects import saved
from ding.core.errors import InputError, RunError
from ding.core.fingerprints import Fingerprints, changed_inputs
from ding.distributed.cluster import ray_session
from ding.pipeline.signals import Signals
from ding.utils.log import logger, quietly
from ding.utils.processes import exit_with_parent
from ding.utils.run_folder import RunFolder

_MAY_DIFFER = (
    "label",
    "exp_name",
    "loggers",
    "max_",
    "policy.learn.resume_training",
    "policy.learn.learner.hook.",
    "env.manager.",
)
_POLL_SECONDS = 0.5
_RUNS_A_GPU = 4  # by default, since each takes memory there
FORKS = sys.platform == "linux"


@dataclass
class Cell:
    """One run of a grid."""

    name: str
    folder: Path
    pair: tuple[Tree, Tree]  # all its settings
    train: Callable[[], None]  # it resumes, and can be sent to another process
    fingerprints: Callable[[], Fingerprints]  # of the files that it would read now
    status: str = "waiting"
    error: str = ""
    gpu: int | None = None  # the one that it runs on

    @property
    def wants_gpu(self) -> bool:
        return bool(self.pair[0]["policy"]["cuda"]) and self.pair[0]["policy"].get("executor") != "native"

    @property
    def asks_a_person(self) -> bool:
        return any(key.endswith(".teacher") and value == "page" for key, value in dotted(self.pair[0]).items())

    def history(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return RunFolder(self.folder).read_history()
        return {}

    def review(self) -> None:
        """A folder that holds a run with other settings would pass it off as this one."""
        if not (history := self.history()):
            return
        changes = changed_keys(saved(history["main_config"]), json.loads(json.dumps(self.pair[0])))
        changes |= changed_keys(history["create_config"], json.loads(json.dumps(self.pair[1])))
        others = [key for key in changes if not key.startswith(_MAY_DIFFER)]
        if history["inputs"] and not others:
            with quietly():
                others = [f"content of {key}" for key in changed_inputs(history["inputs"], self.fingerprints())]
        if others:
            self.end(f"{self.folder} holds a run with another {', '.join(others)}. Choose another exp_name.")
        elif RunFolder(self.folder).result.exists() and not changes.keys() & {"max_env_step", "max_train_iter"}:
            self.status = "skipped"

    def end(self, error: str) -> None:
        self.status, self.error = "failed" if error else "done", error


def run_grid(cells: Sequence[Cell], jobs: int | None, ray_address: str | None) -> None:
    """`ray_address` is None for local processes, and empty for Ray on this machine. One failure stops no other run."""
    if ray_address is not None and any(cell.asks_a_person for cell in cells):
        raise InputError("reward_model.teacher is 'page', which only a run on this machine can show. Leave out --ray.")
    for cell in cells:
        cell.review()
    waiting = [cell for cell in cells if cell.status == "waiting"]
    with _board(cells) as show:
        if ray_address is None:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            gpus = torch.cuda.device_count() if any(cell.wants_gpu for cell in cells) else 0
            _in_processes(waiting, jobs or min(cores or 1, _RUNS_A_GPU * gpus or sys.maxsize), gpus, show)
        elif waiting:
            with ray_session(ray_address or None) as ray, Signals() as signals, signals.promptly():
                _in_tasks(ray, waiting, jobs or len(waiting), show)
    if failed := [f"{cell.name}: {cell.error}" for cell in cells if cell.error]:
        raise RunError("\n".join([f"{len(failed)} of {len(cells)} runs failed.", *failed]))


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a child process. Beside a GPU, torch cannot train in a fork of a process that has taken a gradient."""
    if not FORKS:
        return function(*arguments)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def _attempt(train: Callable[[], None], folder: Path) -> str:
    """What went wrong, if anything. One thread a run gives a seed the same weights however many run at once."""
    os.chdir(folder)
    torch.set_num_threads(1)
    try:
        with quietly():
            train()
    except (InputError, RunError) as error:
        return str(error)
    except Exception:  # a user's code can raise anything
        return traceback.format_exc()
    return ""


class _Notices(logging.Handler):
    """Passes on the lines that a person must see for a run to go on, such as the address of its page."""

    def __init__(self, queue: Any, run: str) -> None:
        super().__init__()
        self._queue, self._run = queue, run

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "needs_user", False):
            self._queue.put(f"{self._run}: {record.getMessage()}")


def _child(train: Callable[[], None], name: str, pipe: Connection, notices: Any, gpu: int | None) -> None:
    exit_with_parent()
    logger.addHandler(_Notices(notices, name))
    if gpu:
        torch.cuda.set_device(gpu)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_stop_when_asked, args=(pipe,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        pipe.send(_attempt(train, Path.cwd())[-4000:])  # short enough for the pipe to hold


def _stop_when_asked(pipe: Connection) -> None:
    """The run signals itself, and so saves first. On Windows, a signal from outside would end it on the spot."""
    with suppress(EOFError, OSError):
        pipe.recv()
        signal.raise_signal(signal.SIGTERM)


def _in_processes(waiting: list[Cell], jobs: int, gpus: int, show: Callable[..., None]) -> None:
    """Each run has a process of its own, and the least busy GPU. Linux forks it, so torch is imported once."""
    context: Any = multiprocessing.get_context("fork" if FORKS else "spawn")
    running: dict[Any, tuple[Cell, Any, Connection]] = {}
    with Signals() as signals, closing(context.SimpleQueue()) as notices:
        try:
            while waiting or running:
                signals.raise_any()
                while waiting and len(running) < jobs:
                    cell, (answer, pipe) = waiting.pop(0), context.Pipe()
                    busy = [other.gpu for other, *_ in running.values()]
                    cell.gpu = min(range(gpus), key=busy.count) if gpus and cell.wants_gpu else None
                    process = context.Process(target=_child, args=(cell.train, cell.name, pipe, notices, cell.gpu))
                    process.start()
                    cell.status, running[process.sentinel] = "running", (cell, process, answer)
                    pipe.close()
                show()
                while not notices.empty():
                    show(notices.get())
                for sentinel in wait(list(running), _POLL_SECONDS):
                    cell, process, answer = running.pop(sentinel)
                    process.join()
                    try:
                        cell.end(answer.recv())
                    except EOFError:
                        cell.end(f"Its process ended with code {process.exitcode}.")
                        cell.status = "stopped" if signals.received else cell.status
        finally:
            for cell, _, answer in running.values():
                cell.status = "stopped"
                with suppress(OSError):  # it has just ended
                    answer.send("stop")
            for _, process, _ in running.values():
                process.join()


def _in_tasks(ray: Any, waiting: list[Cell], jobs: int, show: Callable[[], None]) -> None:
    """A task that is lost with its node is tried again, and so resumed. The nodes must share this folder."""
    has_gpus = "GPU" in ray.cluster_resources()
    running: dict[Any, Cell] = {}
    while waiting or running:
        while waiting and len(running) < jobs:
            cell = waiting.pop(0)
            gpus = int(has_gpus and cell.wants_gpu)
            task = ray.remote(_attempt).options(num_gpus=gpus, max_retries=3, scheduling_strategy="SPREAD")
            cell.status, running[task.remote(cell.train, Path.cwd())] = "sent", cell
        show()
        for call in ray.wait(list(running), timeout=_POLL_SECONDS)[0]:
            try:
                running[call].end(ray.get(call))
            except ray.exceptions.RayError as error:
                running[call].end(str(error))
            del running[call]


@contextmanager
def _board(cells: Sequence[Cell]) -> Iterator[Callable[..., None]]:
    """A live table on a terminal. Elsewhere, a line for each change, and the table at the end."""
    console, drawn = Console(stderr=True, width=None if sys.stderr.isatty() else 200), 0.0
    seen: dict[str, str] = {}
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False)

    def show(notice: str = "") -> None:
        nonlocal drawn
        if notice:
            console.print(Text(notice), soft_wrap=True)
        if not console.is_terminal:
            for cell in cells:
                if seen.get(cell.name, "waiting") != cell.status:
                    seen[cell.name] = cell.status
                    logger.info("%s: %s.", cell.name, cell.status)
        elif time.monotonic() - drawn > 1:
            drawn = time.monotonic()
            live.update(_table(cells), refresh=True)

    live.start()
    try:
        yield show
    finally:
        live.stop()
        console.print(_table(cells))


def _table(cells: Sequence[Cell]) -> Table:
    histories = [cell.history() for cell in cells]
    metrics = dict.fromkeys(["return", *(history.get("eval_metric", "return") for history in histories)], ".4g")
    table = Table("Run", "Status", "Env steps", "Updates", *(escape(name.capitalize()) for name in metrics), box=None)
    for cell, history in zip(cells, histories, strict=True):
        row, forms = (history.get("evaluations") or [{}])[-1], {"env_step": ",", "train_iter": ",", **metrics}
        facts = [f"{row[name]:{form}}" if name in row else "" for name, form in forms.items()]
        table.add_row(Text(cell.name), cell.status, *facts)
    return table
