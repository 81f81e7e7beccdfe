"""The least time that a workload's update could take: its matrix products, at this machine's best rate for them.

python -m benchmarks.floor ding WORKLOAD prints JSON.
"""

import json
import sys
import tempfile
import timeit

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.workloads import ENVS, ding_config
from ding.entry import serial_pipeline
from ding.policy import Policy

SIDE = 384  # of the square matrices that set the rate


def operations(workload: str) -> float:
    apply, counts = Policy._apply, []

    def counted(policy: Policy, batches: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        with FlopCounterMode(display=False) as counter:
            metrics = apply(policy, batches)
        counts.append(counter.get_total_flops() / len(next(iter(batches.values()))))
        return metrics

    Policy._apply = counted
    main, create = ding_config("eager", workload, "cpu", ENVS)
    with tempfile.TemporaryDirectory() as folder:
        serial_pipeline((main | {"exp_name": folder}, create), max_train_iter=1)
    return counts[0]


if __name__ == "__main__":
    square = torch.rand(SIDE, SIDE)
    rate = 2 * SIDE**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=200))
    print(json.dumps({"seconds": operations(sys.argv[2]) / rate}))
