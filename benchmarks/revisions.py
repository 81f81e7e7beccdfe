"""Runs one of these benchmarks on the ding of another commit."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.peers import ROOT


@contextmanager
def checked_out(revision: str) -> Iterator[Path]:
    """A temporary folder that holds that commit's packages."""
    archive = subprocess.run(["git", "archive", revision, "ding", "dizoo"], cwd=ROOT, capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
        yield Path(folder)


def measured_at(source: Path, module: str, *arguments: object) -> dict[str, Any]:
    """What `python -m module arguments` prints last, as JSON, with the ding in `source` and today's benchmarks."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=source, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True)
    if done.returncode:
        raise SystemExit(f"{module} failed in {source}:\n{done.stderr.decode()[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])
