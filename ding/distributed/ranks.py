"""Several learners, one a process under `torchrun`. In a run of one, each function hands back what it was given."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ding.utils.log import logger

T = TypeVar("T")
_PATIENCE = timedelta(days=1)  # the others wait while rank 0 evaluates. One that dies is noticed at once.


@dataclass
class _Place:
    rank: int = 0
    size: int = 1

    @property
    def shard(self) -> str:
        return f" of rank {self.rank}" if self.rank else ""


place = _Place()
"""This process's, in the run that is under way."""


@contextmanager
def joined(wanted: bool, on_gpu: bool) -> Iterator[None]:
    """A process group that the application has made is used, and left open."""
    if not wanted or not (dist.is_initialized() or int(os.environ.get("WORLD_SIZE", 1)) > 1):
        if wanted:
            logger.info("policy.multi_gpu is True, but torchrun did not start this process: it learns alone.")
        yield
        return
    if ours := not dist.is_initialized():
        if on_gpu:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=_PATIENCE)
    level = logger.level
    place.rank, place.size = dist.get_rank(), dist.get_world_size()
    logger.setLevel("ERROR" if place.rank else level)
    try:
        yield
    finally:
        place.rank, place.size = 0, 1
        logger.setLevel(level)
        if ours:
            dist.destroy_process_group()


def average(tensor: Tensor) -> Tensor:
    """In place."""
    if place.size > 1:
        dist.all_reduce(tensor)
        tensor /= place.size
    return tensor


def from_all(value: T) -> list[T]:
    """Every rank's value, in their order."""
    values = [value] * place.size
    if place.size > 1:
        dist.all_gather_object(values, value)
    return values


def from_first(value: T) -> T:
    """Rank 0's."""
    box: list[Any] = [value]
    if place.size > 1:
        dist.broadcast_object_list(box, 0, device=_device())
    return box[0]


@torch.no_grad()
def copy_from_first(tensors: Iterable[Tensor]) -> None:
    """Overwrite them with rank 0's, in one message for each dtype."""
    groups: dict[torch.dtype, list[Tensor]] = {}
    for tensor in tensors if place.size > 1 else ():
        groups.setdefault(tensor.dtype, []).append(tensor)
    for group in groups.values():
        dist.broadcast(flat := torch.cat([tensor.flatten() for tensor in group]), 0)
        for tensor, part in zip(group, flat.split([tensor.numel() for tensor in group]), strict=True):
            tensor.copy_(part.view_as(tensor))


def _device() -> torch.device:
    return torch.device("cuda" if dist.get_backend() == "nccl" else "cpu")
