"""Times a short GAIL run as a whole process, with an empty export cache and a warm one, and `imitate` by phase.

python -m benchmarks.first_run FILE

FILE holds demonstrations of Pendulum. All runs are on one core. Use a quiet machine.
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


def seconds(cache: str, *arguments: str) -> tuple[float, dict[str, float]]:
    """Of the whole process, and of the run's phases."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ding.entry", "--exp-name", folder, "--set", "policy.cuda=False", *arguments]
        started = time.perf_counter()
        subprocess.run(command, cwd=ROOT, env=os.environ | {"DING_CACHE_DIR": cache}, check=True, capture_output=True)
        return time.perf_counter() - started, json.loads(Path(folder, "history.json").read_text())["seconds"]


def main(file: Path) -> None:
    keep_to_one_core()
    gail = "-c", "configs/pendulum_sac_gail.py", "--env-step", "4000", "--set", f"reward_model.expert_data_path={file}"
    pairs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            pairs.append([seconds(cache, *gail)[0] for _ in ("empty", "warm")])
    row("Seconds with an empty cache", "With a warm one", "Ratio", header=True)
    row(
        *(f"{statistics.median(side):.1f}" for side in zip(*pairs, strict=True)),
        f"{statistics.median(cold / warm for cold, warm in pairs):.2f}",
    )

    with tempfile.TemporaryDirectory() as cache:
        total, phases = seconds(cache, "-m", "imitate", "-e", "Pendulum-v1", "--demos", str(file))
    phases["imports, and trying a clone"] = total - sum(phases.values())
    print()
    row("`imitate`, with an empty cache", *phases, header=True)
    row(f"{total:.0f} s", *(f"{part / total:.0%}" for part in phases.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve()) if sys.argv[1:] else sys.exit(__doc__)
