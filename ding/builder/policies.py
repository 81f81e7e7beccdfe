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


def device_for(config: Any, model: Any = None) -> torch.device:
    """For a policy's config, and any model of the user's own."""
    wanted = config.cuda
    weight = next(model.parameters(), None) if isinstance(model, torch.nn.Module) else None
    if wanted and weight is not None and weight.is_cuda:
        return weight.device
    if wanted == "auto":
        wanted = config.executor == "cuda_graph" or (weight is None and config.executor != "onnx")
    return torch.device("cuda" if wanted and torch.cuda.is_available() else "cpu")


def device_mismatches(config: Any, device: torch.device) -> list[str]:
    """An executor that cannot run on the device."""
    on_gpu = device.type == "cuda"
    if config.executor != ("onnx" if on_gpu else "cuda_graph"):
        return []
    needs = "runs on the CPU: set policy.cuda=False" if on_gpu else "needs a GPU, and policy.cuda=True"
    return [f"policy.executor is {config.executor!r}, which {needs}."]


def make_runtime(config: Any, seed: int, shard: str = "", model: Any = None) -> Runtime:
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    if config.cuda is True and not torch.cuda.is_available():
        cause = "there is no GPU" if torch.version.cuda or torch.version.hip else "this build of torch has no CUDA"
        logger.warning("policy.cuda is True, but %s: using the CPU.", cause)
    return Runtime(int(seed), device_for(config, model), config.executor, shard=shard)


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
