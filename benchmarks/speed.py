"""Times training beside Stable-Baselines3, SBX and RLtools, on one core, in alternating runs. Use a quiet machine.

python -m benchmarks.speed [WORKLOAD...]

The sides `native` and `env_pool` are ding with those env managers, `eager` is ding on that executor, and
`bfloat16` is ding in that precision. With --against, the only other side is the ding of that commit.
`benchmarks.first_run` times `imitate` as a whole process.
"""

import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click

from benchmarks.peers import ROOT, keep_to_one_core, measured, row
from benchmarks.revisions import checked_out, measured_at
from benchmarks.workloads import STEPS

SIDES = {
    "ppo": ("ding", "sb3", "sbx", "native", "env_pool"),
    "dqn": ("ding", "sb3", "sbx", "native", "env_pool"),
    "sac": ("ding", "sb3", "sbx", "env_pool"),
    "dqn_large": ("ding", "sb3", "eager"),
    "sac_large": ("ding", "sb3", "eager", "bfloat16"),
    "sac_single": ("ding", "rltools"),
    "dqn_pixels": ("ding", "sb3", "bfloat16"),
    "rnn_sac": ("ding", "eager"),
    "r2d2": ("ding", "eager"),
}
PHASES = ("env", "act", "store", "draw", "score", "update", "log")


def median(runs: list[dict[str, Any]], name: str) -> float:
    return statistics.median(run[name] for run in runs)


def compare_with(revision: str, workloads: tuple[str, ...], repeats: int, device: str) -> None:
    """The two sides share the core at the same time, and so its changes of speed. Each is timed by its CPU seconds."""

    def seconds(workload: str, steps: int, folder: Path) -> float:
        return measured_at(folder, "benchmarks.workloads", "ding", workload, steps, device)["cpu_seconds"]

    row("Workload", f"Speed over that of {revision}", "Each pair", header=True)
    with checked_out(revision) as source, ThreadPoolExecutor(2) as pool:
        for workload in workloads:
            pairs = [
                list(pool.map(partial(seconds, workload, STEPS[workload]), (ROOT, source))) for _ in range(repeats)
            ]
            ratios = [before / now for now, before in pairs]
            row(workload, f"{statistics.median(ratios):.3f}", ", ".join(f"{ratio:.3f}" for ratio in ratios))


@click.command(help=__doc__)
@click.argument("workloads", nargs=-1, type=click.Choice(list(STEPS)))
@click.option("--repeats", default=3, show_default=True, help="Runs a side. The median is reported.")
@click.option(
    "--peer-share", default=0.125, show_default=True, help="A peer's share of our steps: its speed is steady."
)
@click.option("--side", "only", multiple=True, help="Beside ding, only these.")
@click.option("--cuda", is_flag=True, help="ding and Stable-Baselines3 on the GPU. It installs nothing.")
@click.option("--against", metavar="REVISION", help="Compare with the ding of that commit.")
def main(
    workloads: tuple[str, ...], repeats: int, peer_share: float, only: tuple[str, ...], cuda: bool, against: str | None
) -> None:
    keep_to_one_core()
    only = only or (("sb3", "eager") if cuda else ())
    device, ours = "cuda" if cuda else "cpu", {}
    if against:
        compare_with(against, workloads or tuple(STEPS), repeats, device)
        return
    row("Workload", "Side", "Steps/s", "ding's updates a second, over its", "Updates a step", "Peak MB", header=True)
    for workload in workloads or STEPS:
        sides = [side for side in SIDES[workload] if side == "ding" or side in (only or SIDES[workload])]
        runs: dict[str, list[dict[str, Any]]] = {side: [] for side in sides}
        for side in sides * repeats:
            steps = int(STEPS[workload] * (peer_share if side in ("sb3", "sbx") else 1))
            runs[side].append(measured(side, "benchmarks.workloads", workload, steps, device))
        ours[workload] = sorted(runs["ding"], key=lambda run: run["speed"])[repeats // 2]
        for side, found in runs.items():
            speed, work = median(found, "speed"), found[0]["updates"] / found[0]["steps"]
            own_work = runs["ding"][0]["updates"] / runs["ding"][0]["steps"]  # our warm-up makes no updates
            ratio = median(runs["ding"], "speed") * own_work / (speed * work)
            row(workload, side, f"{speed:,.0f}", f"{ratio:.2f}", f"{work:.2f}", f"{median(found, 'megabytes'):.0f}")

    print()
    row("Workload", *PHASES, "other", "An update, µs", "Its FLOP floor on the CPU, µs", header=True)
    for workload, run in ours.items():
        shares = [run["phases"].get(phase, 0) / run["seconds"] for phase in PHASES]
        costs = run["phases"]["update"] / run["updates"], measured("ding", "benchmarks.floor", workload)["seconds"]
        row(workload, *(f"{share:.0%}" for share in (*shares, 1 - sum(shares))), *(f"{1e6 * c:.0f}" for c in costs))


if __name__ == "__main__":
    main()
