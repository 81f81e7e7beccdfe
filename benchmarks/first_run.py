"""Times `imitate` on Pendulum as a whole process, beside the ding of another commit with an empty cache.

python -m benchmarks.first_run FILE REVISION

FILE holds demonstrations of Pendulum. All runs are on one core, in turn. Use a quiet machine.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers import ROOT, keep_to_one_core, row
from benchmarks.revisions import checked_out


def seconds(source: Path, file: Path, seed: int) -> tuple[float, dict[str, float]]:
    """Of the whole process, and of the run's phases."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ding.entry", "-m", "imitate", "-e", "Pendulum-v1", "--demos", str(file)]
        command += ["-s", str(seed), "--exp-name", f"{folder}/run", "--set", "policy.cuda=False"]
        variables = os.environ | {"XDG_CACHE_HOME": folder, "PYTHONPATH": str(source)}
        started = time.perf_counter()
        subprocess.run(command, cwd=source, env=variables, check=True, capture_output=True)
        return time.perf_counter() - started, json.loads(Path(folder, "run/history.json").read_text())["seconds"]


def main(file: Path, revision: str) -> None:
    keep_to_one_core()
    with checked_out(revision) as source:
        subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "ding", source], check=True)
        pairs = [(seconds(ROOT, file, seed), seconds(source, file, seed)[0]) for seed in range(3)]
    row("Seed", "Seconds", f"Those of {revision}", "Ratio", header=True)
    for seed, ((ours, _), theirs) in enumerate(pairs):
        row(seed, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}")
    print(f"\nThe median ratio is {statistics.median(theirs / ours for (ours, _), theirs in pairs):.2f}.\n")

    total, phases = pairs[0][0]
    phases["imports, and trying a clone"] = total - sum(phases.values())
    row(*phases, header=True)
    row(*(f"{part / total:.0%}" for part in phases.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2]) if len(sys.argv) == 3 else sys.exit(__doc__)
