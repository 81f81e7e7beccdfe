"""On a Ray cluster of two nodes on this machine: a sweep completes, and training survives the loss of a node.

python -m benchmarks.two_nodes

Both nodes keep to the loopback interface.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers import ROOT

DING = [sys.executable, "-m", "ding.entry", "-e", "cartpole", "-p", "ppo"]


def main(scratch: Path) -> bool:
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")  # see ding/distributed/cluster.py
    os.environ.update(HOME=str(scratch), RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(), PYTHONPATH=str(ROOT))
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args=dict(num_cpus=1, include_dashboard=False))
    try:
        second = cluster.add_node(num_cpus=1)
        cluster.wait_for_nodes()
        grid = ["-s0", "-s1", "--sweep", "policy.learn.learning_rate=1e-3,2e-3", "--exp-name", scratch / "sweep"]
        subprocess.run([*DING, *grid, "--ray", cluster.address], check=True)

        settings = ["collector.type=ray", f"policy.collect.collector.address={cluster.address}", "max_env_step=200000"]
        options = [part for setting in settings for part in ("--set", setting)]
        options += ["--set", "policy.learn.learner.hook.log_show_after_iter=1", "--exp-name", scratch / "run"]
        with subprocess.Popen([*DING, *options]) as run:
            log = scratch / "run" / "log" / "learner" / "learner_logger.txt"
            while run.poll() is None and not (log.exists() and log.stat().st_size):
                time.sleep(0.02)
            cluster.remove_node(second, allow_graceful=False)
    finally:
        cluster.shutdown()
    swept, result = (
        len(list(scratch.glob("sweep/*/*/result.json"))),
        json.loads((scratch / "run/result.json").read_text()),
    )
    lost = (scratch / "run" / "log" / "run.txt").read_text().count("another takes its place")
    print(f"{swept} of 4 runs finished. With {lost} collectors lost, CartPole ended at {result['eval_value']:.0f}.")
    return swept == 4 and lost > 0 and result["stop"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not main(Path(name)))
