"""Random streams: one seed for a run, and an independent stream for each of its parts."""

import random
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def stream(seed: int, name: str) -> np.random.Generator:
    """The stream of the part called `name`. Adding a part does not shift the draws of another."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def seed_globals(seed: int) -> None:
    """Seed the global generators, which weight initialisers and some users' envs draw from."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def global_states() -> dict[str, Any]:
    name, key, *rest = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": (name, np.asarray(key).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [],
    }


def set_global_states(states: Mapping[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if states["cuda"] and torch.cuda.is_available():
        torch.cuda.set_rng_state(*states["cuda"])


@contextmanager
def keeping_global_states() -> Iterator[None]:
    """Whatever the block draws from the global generators, or seeds them with, they are put back."""
    before = global_states()
    try:
        yield
    finally:
        set_global_states(before)
