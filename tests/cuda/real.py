"""A real GPU, where there is one, that counts what the stand-in counts."""

import contextlib
import warnings
from types import SimpleNamespace

import pytest
import torch

from tests.cuda.stand_in import stand_in_gpu

IS_REAL = torch.cuda.is_available()
pretend_only = pytest.mark.skipif(IS_REAL, reason="there is a real GPU")


@contextlib.contextmanager
def real_gpu():
    gpu, replay = SimpleNamespace(replays=0), torch.cuda.CUDAGraph.replay

    def counted(graph):
        gpu.replays += 1
        replay(graph)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda.CUDAGraph, "replay", counted)
        yield gpu


any_gpu = real_gpu if IS_REAL else stand_in_gpu


@contextlib.contextmanager
def waits():
    """Gives a list that grows each time that the host waits for a real GPU."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "called a synchronizing")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield caught
        finally:
            torch.cuda.set_sync_debug_mode("default")
