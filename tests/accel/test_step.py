import pytest
import torch
from torch import nn

from ding.accel import runtime
from ding.accel.cpu import tuned_cpu
from ding.accel.flat import FlatAdam
from ding.accel.onnx import export as onnx_export
from ding.accel.runtime import AUTO_SWITCH_UPDATES, Runtime
from ding.accel.trace import record
from ding.utils import RunError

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


def test_a_trace_leaves_no_mark_and_replays_in_place():
    """This is the graph that `cuda_graph` captures."""
    layer = nn.Linear(2, 1)
    optimizer = FlatAdam(layer.parameters(), 0.1)

    def step(batch):
        optimizer.step(loss := layer(batch["x"]).sum())
        return {"loss": loss}

    start = layer.weight.clone()
    trace = record(step, X)
    assert torch.equal(layer.weight, start)
    assert optimizer.steps == 0
    results = trace.module(*trace.arguments)
    for function, operands in trace.finishes:
        function(*results[operands])
    torch.testing.assert_close(layer.weight, start - 0.1)  # Adam's first step is the learning rate


def _stale_read():
    layer = nn.Linear(2, 1)
    optimizer = FlatAdam(layer.parameters(), 0.1)
    return lambda x: (optimizer.step(layer(x).sum()), layer(x))[1]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x * x.sum().item(), "values in Python"),
        (lambda x: x[x > 2], "values in Python"),
        (lambda x: torch.from_numpy(x.numpy().clip(0, 4)), "values in Python"),
        (lambda x: torch.tensor(x.tolist()), "values in Python"),
        (lambda x: x if torch.equal(x, x.abs()) else -x, "values in Python"),
        (lambda x: x + torch.randn_like(x), "random numbers"),
        (nn.BatchNorm1d(2), "does not declare"),
        (_stale_read(), "after its optimiser"),
    ],
)
def test_what_cannot_be_captured_raises_by_name_and_stays_eager_on_auto(function, reason, caplog):
    def step(batch):
        return {"y": function(batch["x"])}

    with pytest.raises(RunError, match=f"policy.executor is 'onnx'.*{reason}"):
        Runtime(executor="onnx").capture(step)(X)
    auto = Runtime(executor="auto")
    auto.clock.train_iter = AUTO_SWITCH_UPDATES
    captured = auto.capture(step)
    captured(X)
    assert captured.executor == "eager"
    assert reason in caplog.text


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
