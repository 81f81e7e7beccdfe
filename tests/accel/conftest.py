import pytest

from ding.accel.runners import Runner
from ding.accel.runtime import Step


class Replay(Runner):
    """Runs a trace in torch, as a CUDA graph does. It freezes what any executor would, and compiles nothing."""

    name = "replay"

    def __init__(self, trace):
        self.trace = trace

    def run(self, batch):
        for name, tensor in self.trace.inputs.items():
            tensor.copy_(batch[name])
        return {name: tensor.clone() for name, tensor in self.trace.replay().items()}


@pytest.fixture
def replayed(monkeypatch):
    """Every captured step runs on `Replay`. Gives the traces that were accepted."""
    traces = []
    monkeypatch.setattr(Step, "_build", lambda self, trace: traces.append(trace) or Replay(trace))
    return traces
