"""Times `load_demos` on large tables, and measures its peak memory, each in a process of its own. Needs Linux.

python -m benchmarks.loading

The steps have Hopper's sizes: 11 values of an observation and 3 of an action, a reward, an id and two flags.
The exit status is 1 if a limit is passed.
"""

import logging
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas

from benchmarks.peers import row
from ding.data import load_demos

ROWS = 1_000_000
MOST_SECONDS, MOST_MEMORY = 15, 3  # the latter in times the arrays'
MOST_GROWTH = 12  # of either, for ten times the rows


def write(file: Path, rows: int) -> None:
    rng, step = np.random.default_rng(0), np.arange(rows)
    titles = [*(f"obs_{place}" for place in range(11)), *(f"action_{place}" for place in range(3)), "reward"]
    frame = pandas.DataFrame(rng.standard_normal((rows, len(titles)), np.float32), columns=titles)
    frame = frame.assign(episode=step // 1000, terminated=False, truncated=step % 1000 == 999)
    (frame.to_csv if file.suffix == ".csv" else frame.to_parquet)(file, index=False)


def status_bytes(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(file: Path) -> tuple[float, int, int]:
    """Seconds, the growth of the peak of memory, and the arrays' size. A small file first does the importing."""
    logging.getLogger("ding").setLevel("ERROR")
    write(small := file.with_stem("small"), 1000)
    load_demos(small)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, started = status_bytes("VmRSS"), time.perf_counter()
    demos = load_demos(file)
    seconds, peak = time.perf_counter() - started, status_bytes("VmHWM") - before
    return seconds, peak, sum(getattr(column, "nbytes", 0) for column in vars(demos).values())


def main() -> None:
    row("File", "Rows", "Its size, MB", "Seconds", "Peak memory, MB", "Over the arrays'", header=True)
    missed, context = False, multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for suffix in (".csv", ".parquet"):
            costs = []
            for rows in (ROWS // 10, ROWS):
                write(file := Path(folder, "steps").with_suffix(suffix), rows)
                seconds, peak, size = pool.submit(measure, file).result()
                megabytes = f"{file.stat().st_size / 1e6:.0f}", f"{peak / 1e6:.0f}"
                row(suffix, f"{rows:,}", megabytes[0], f"{seconds:.2f}", megabytes[1], f"{peak / size:.1f}")
                costs.append((seconds, peak))
            missed |= seconds > MOST_SECONDS or peak > MOST_MEMORY * size or max(np.divide(*costs[::-1])) > MOST_GROWTH
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
