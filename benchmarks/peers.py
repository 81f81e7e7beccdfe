"""Runs one side of a comparison in a process of its own. Most peers have a virtual environment of their own."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PEERS = {
    "sbx": ["sbx-rl==0.28.*"],
    "trl": ["trl==1.20.*", "peft"],
    "imitation": ["imitation==1.0.1", "setuptools<81"],
    "rltools": ["rltools[mkl]", "gymnasium"],
    "rsl": ["rsl-rl-lib==6.1.*", "gymnasium"],
    "benchmarl": ["benchmarl==1.5.*", "pettingzoo", "mpe2"],
    "d3rlpy": ["d3rlpy==2.8.1", "mujoco", "imageio"],
}
TOO_OLD = ("imitation", "d3rlpy")


def python_of(side: str) -> Path:
    """A peer gets our torch, and our other versions unless it is too old for them. The `dev` extra has SB3."""
    if side not in PEERS:
        return Path(sys.executable)
    python, ready = (folder := ROOT / f".venv-{side}") / "bin" / "python", folder / "ready"
    if not ready.exists():
        venv.create(folder, with_pip=True)
        install, ours = [python, "-m", "pip", "install", "-q"], ["-c", ROOT / "constraints.txt"]
        subprocess.run([*install, *ours, "torch"], check=True)
        subprocess.run([*install, *([] if side in TOO_OLD else ours), *PEERS[side]], check=True)
        ready.touch()
    return python


def measured(side: str, module: str, *arguments: object, **variables: str) -> dict[str, Any]:
    """What `python -m module side arguments` prints last, as JSON."""
    command = [python_of(side), "-m", module, side, *map(str, arguments)]
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}
    quiet["PATH"] = (
        f"{python_of(side).parent}{os.pathsep}{os.environ['PATH']}"  # RLtools looks for its compiler's tools
    )
    done = subprocess.run(command, cwd=ROOT, env=os.environ | quiet | variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{side} failed on {arguments}:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def keep_to_one_core() -> None:
    """This process, and all that it starts."""
    os.environ["OMP_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def row(*cells: object, header: bool = False) -> None:
    print(f"| {' | '.join(map(str, cells))} |" + ("\n" + "|---" * len(cells) + "|") * header, flush=True)
