"""What Windows and read-only folders do, by mocks."""

import multiprocessing
import os
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from ding.cli import grid
from ding.pipeline.signals import Signals
from ding.utils import InputError
from ding.utils.files import atomic_write, require_writable


@pytest.mark.parametrize(("refusals", "content"), [(3, "new"), (1000, "old")])
def test_a_write_waits_for_a_reader_that_blocks_the_rename(refusals, content, monkeypatch):
    replace, pauses = Path.replace, []

    def refusing(draft, target):
        if len(pauses) < refusals:
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(time, "sleep", pauses.append)
    (file := Path("history.json")).write_text("old")
    with pytest.raises(PermissionError) if content == "old" else nullcontext(), atomic_write(file) as stream:
        stream.write(b"new")
    assert (file.read_text(), list(Path().iterdir())) == (content, [file])


def train_until_stopped():
    with Signals() as signals:
        Path("started").touch()
        while signals.received is None:
            time.sleep(0.01)
        Path("saved").touch()


def test_a_stopped_grid_lets_its_runs_save_where_terminate_kills_outright(monkeypatch):
    def interrupt():
        if Path("started").exists():
            raise KeyboardInterrupt

    monkeypatch.setattr(multiprocessing.process.BaseProcess, "terminate", multiprocessing.process.BaseProcess.kill)
    monkeypatch.setattr(grid, "_POLL_SECONDS", 0.01)
    cell = grid.Cell("run", Path("run"), ({}, {}), train_until_stopped, dict)
    with pytest.raises(KeyboardInterrupt):
        grid._in_processes([cell], 1, 0, interrupt)
    assert (cell.status, Path("saved").exists()) == ("stopped", True)


def test_only_the_folder_that_is_written_in_must_be_writable(monkeypatch):
    for name in ("open", "locked"):
        Path(name).mkdir()
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name == "open")
    require_writable(Path("open"))
    require_writable(Path("open/new/run"))
    for refused in ("locked", "locked/run", "new"):
        with pytest.raises(InputError, match=f"{refused} cannot be written"):
            require_writable(Path(refused))
