import numpy as np
import pytest
import torch
from torch import nn

from ding.accel import runtime
from ding.accel.cpu import tuned_cpu
from ding.accel.flat import FlatAdam
from ding.accel.onnx import export as onnx_export
from ding.accel.onnx import runner
from ding.accel.recorder import record
from ding.accel.runtime import AUTO_SWITCH_UPDATES, Runtime
from ding.utils import RunError
from tests.helpers import built

X = {"x": torch.tensor([[1.0, 2.0], [3.0, 5.0]])}


def accumulator(executor, factor=2.0):
    """A step that closes over one tensor that it reads, and one that it changes."""
    scale, total = torch.ones(2), torch.zeros(2)

    def step(batch):
        before = total * 1
        total.add_(factor * scale * batch["x"].sum(0))
        return {"before": before, "after": total * 1}

    return Runtime(executor=executor).capture(step), scale, total


@pytest.mark.parametrize("executor", ["eager", "onnx"])
def test_tensors_that_a_step_closes_over_stay_live(executor):
    step, scale, total = accumulator(executor)
    first = step(X)
    scale.fill_(10)
    stacked = step.scan({"x": X["x"].expand(2, 2, 2)})
    assert (first["before"].tolist(), first["after"].tolist()) == ([0, 0], [8, 14])
    assert stacked["after"].tolist() == [[88, 154], [168, 294]]
    assert total.tolist() == [168, 294]
    assert step.executor == executor


def test_a_recorded_call_is_a_real_one_that_can_be_undone_and_replayed():
    layer = nn.Linear(2, 1)
    optimizer = FlatAdam(layer.parameters(), 0.1)

    def step(batch):
        optimizer.step(loss := layer(batch["x"]).sum())
        return {"loss": loss}

    start = layer.weight.clone()
    recording = record(step, X)
    torch.testing.assert_close(layer.weight, start - 0.1)  # Adam's first step is the learning rate
    recording.undo()
    assert torch.equal(layer.weight, start)
    assert not any(tensor.any() for tensor in optimizer.state_dict().values())
    recording.trace.replay()
    torch.testing.assert_close(layer.weight, start - 0.1)


def test_a_step_that_changes_its_input_stays_eager_and_changes_it_once(caplog):
    auto, x = Runtime(executor="auto"), torch.ones(1)
    auto.clock.train_iter = AUTO_SWITCH_UPDATES
    auto.capture(lambda batch: {"y": batch["x"].mul_(2)})({"x": x})
    assert x.item() == 2
    assert "changes one of its inputs" in caplog.text


def test_an_export_that_computes_something_else_is_refused(monkeypatch):
    wrong = runner._cached_export(record(accumulator("onnx", 2.0)[0]._function, X).trace.phases[0])
    monkeypatch.setattr(runner, "_cached_export", lambda phase: wrong)
    step, _, total = accumulator("onnx", 3.0)
    with pytest.raises(RunError, match="its results on onnx differ from torch's"):
        step(X)
    assert total.tolist() == [0, 0]


def test_our_own_step_follows_weights_that_a_later_optimizer_takes(replayed):
    policy, _ = built("dqn", "CartPole-v1", {"policy.executor": "onnx", "policy.model.dueling": False})
    actions, bias = [policy.act(np.zeros((1, 4), "f4"), explore=False)["action"].item()], [*policy.q.parameters()][-1]
    FlatAdam(policy.q.parameters(), 0.1)
    bias.data[1 - actions[0]] = 100
    assert policy.act(np.zeros((1, 4), "f4"), explore=False)["action"].item() == 1 - actions[0]


def test_auto_switches_at_a_fixed_count_and_only_for_small_models(monkeypatch):
    step, _, _ = accumulator("auto")
    seen = []
    for step._runtime.clock.train_iter in (AUTO_SWITCH_UPDATES - 1, AUTO_SWITCH_UPDATES):
        step(X)
        seen.append(step.executor)
    assert seen == ["eager", "onnx"]

    monkeypatch.setattr(runtime, "SMALL_MODEL_WEIGHTS", 2)
    layer = nn.Linear(2, 1)
    large = step._runtime.capture(lambda batch: {"y": layer(batch["x"])})
    large(X)
    assert large.executor == "eager"


def test_exports_are_cached_by_their_constants_and_mended_when_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("DING_CACHE_DIR", str(tmp_path))
    exports, export = [], onnx_export.export
    monkeypatch.setattr(onnx_export, "export", lambda trace: exports.append(1) or export(trace))

    def run(factor):
        return accumulator("onnx", factor)[0](X)["after"][0].item(), len(exports)

    assert [run(2.0), run(2.0), run(3.0)] == [(8, 1), (8, 1), (12, 2)]
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[:-5])
    assert run(2.0) == (8, 3)


def test_cpu_settings_are_put_back():
    tiny = torch.tensor(1e-40)
    torch.set_num_threads(2)
    with tuned_cpu(weights=10):
        assert torch.get_num_threads() == 1
    assert (torch.get_num_threads(), bool(tiny * 2 > 0)) == (2, True)
    torch.set_num_threads(1)


def test_an_export_returns_an_input_unchanged_and_one_result_twice():
    def step(batch):
        double = 2 * batch["x"]
        return {"same": batch["x"], "double": double, "again": double}

    captured = Runtime(executor="onnx").capture(step)
    for value in (1.0, 3.0):
        results = captured({"x": torch.full((2,), value)})
        assert [result.tolist() for result in results.values()] == [[value] * 2, [2 * value] * 2, [2 * value] * 2]
