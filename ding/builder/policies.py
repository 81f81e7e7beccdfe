"""Gives a policy its device and its random streams, and makes it from a seed."""

import numbers
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from ding.accel.cpu import tuned_cpu
from ding.accel.runtime import Runtime
from ding.core.errors import InputError
from ding.utils.log import logger
from ding.utils.seeding import seed_globals


def device_mismatches(config: Any) -> list[str]:
    """Of a policy's config: an executor that cannot run on the device that it will get."""
    on_gpu = config.cuda and torch.cuda.is_available()
    if config.executor != ("onnx" if on_gpu else "cuda_graph"):
        return []
    needs = "runs on the CPU: set policy.cuda=False" if on_gpu else "needs a GPU, and policy.cuda=True"
    return [f"policy.executor is {config.executor!r}, which {needs}."]


def make_runtime(config: Any, seed: int, shard: str = "") -> Runtime:
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    if config.cuda and not torch.cuda.is_available():
        logger.warning("policy.cuda is True, but there is no GPU: using the CPU.")
    device = torch.device("cuda" if config.cuda and torch.cuda.is_available() else "cpu")
    return Runtime(int(seed), device, config.executor, shard=shard)


@contextmanager
def seeded(runtime: Runtime) -> Iterator[None]:
    """The networks that the block makes get the same first weights in every process of a run."""
    seed_globals(runtime.seed)
    with tuned_cpu(0), torch.enable_grad():  # the number of threads changes an orthogonal initialisation's last bits
        yield
    if runtime.shard:  # their envs must not share noise
        seed_globals(int(runtime.rng("globals").integers(2**32)))


def tuned_for(policy: Any) -> AbstractContextManager[None]:
    return tuned_cpu(sum(parameter.numel() for parameter in policy.model.parameters()))
