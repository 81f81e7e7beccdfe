"""Process-wide CPU settings that small networks need, changed for a block and then put back."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

SMALL_MODEL_WEIGHTS = 1_000_000
"""Up to this size a model is kept to one thread. Larger ones may run on threaded torch."""


@contextmanager
def keeping_cpu_settings() -> Iterator[None]:
    threads, flushing = torch.get_num_threads(), sys.float_info.min / 2 == 0
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushing)


@contextmanager
def tuned_cpu(weights: int) -> Iterator[None]:
    """Denormals, which Adam's moments decay into, read as zero, and a small model keeps to one thread."""
    with keeping_cpu_settings():
        torch.set_flush_denormal(True)
        if weights <= SMALL_MODEL_WEIGHTS:
            torch.set_num_threads(1)
        yield
