"""Random streams: one seed for a run, and an independent stream for each of its parts."""

import random
import zlib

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
