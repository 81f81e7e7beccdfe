"""What each of two ranks does under torchrun. It leaves its results in `rank<N>.pt`."""

import os

import torch
import torch.distributed as dist

import tests.toy_envs  # noqa: F401
from ding.distributed import ranks
from ding.entry import serial_pipeline, serial_pipeline_llm
from tests.distributed.test_ranks import CONFIGS, TEXT, llm_update, update

if __name__ == "__main__":
    dist.init_process_group("gloo")
    rank, found = dist.get_rank(), {}
    for name, config in CONFIGS.items():
        serial_pipeline(config, max_env_step=64)
        found[name] = serial_pipeline(config, max_env_step=160).parts(training=True).state_dict()
    found["llm"] = serial_pipeline_llm(torch.load(TEXT)).parts(training=False).state_dict()
    with ranks.joined(True, cuda=False):
        found["update"] = update(slice(16 * rank, 16 * rank + 16))
        found["llm update"] = llm_update(slice(4 * rank, 4 * rank + 4))
    torch.save(found, f"rank{os.environ['RANK']}.pt")
    dist.destroy_process_group()
