"""The least time that a workload's update could take: its matrix products, at this processor's peak rate.

python -m benchmarks.floor ding WORKLOAD prints JSON.
"""

import ctypes
import json
import sys
import tempfile
import timeit

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.workloads import ENVS, ding_config
from ding.accel.native.assembly import Function
from ding.accel.native.kernels import Axis
from ding.accel.native.machine import Machine
from ding.accel.views import View
from ding.entry import serial_pipeline
from ding.policy import Policy

SUMS, STEPS = 12, 100_000


def peak_rate() -> float:
    """Operations a second, of multiply-adds on the widest vectors that wait for neither memory nor one another."""
    machine, values = Machine.host(), torch.zeros(SUMS + 1, 16)
    code, lanes = Function([View.new(values.shape, values.dtype)]), machine.lanes()
    places = [code.ahead(code.start, 0, 16 * row) for row in range(len(values))]
    factor, *sums = (code.load(place, values.dtype, 1, lanes) for place in places)
    sums = code.over(
        [(Axis(STEPS, (0,)), 1)],
        code.start,
        lambda _, __, sums: [code.call("fmuladd", total, factor, factor) for total in sums],
        sums,
    )
    for place, total in zip(places, sums, strict=False):
        code.store(place, total, 1)
    (address,) = machine.load("\n".join([code.source("peak"), *code.declarations]), ["peak"])
    run, views = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address), (ctypes.c_int64 * 1)(values.data_ptr())
    return 2 * lanes * SUMS * STEPS / min(timeit.repeat(lambda: run(views), number=1, repeat=500))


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
    rate = peak_rate()
    print(json.dumps({"seconds": operations(sys.argv[2]) / rate, "rate": rate}))
