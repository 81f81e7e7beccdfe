import sys

import numpy as np
import pytest
import torch
from torch import nn

from ding.accel import runtime
from ding.accel.cpu import tuned_cpu
from ding.accel.flat import FlatAdam
from ding.accel.native.program import RULES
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


@pytest.mark.parametrize("executor", ["eager", "native"])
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
    recording.effects.undo()
    assert torch.equal(layer.weight, start)
    assert not any(tensor.any() for tensor in optimizer.state_dict().values())
    recording.trace.replay()
    torch.testing.assert_close(layer.weight, start - 0.1)


def test_a_step_that_changes_its_input_stays_eager_and_changes_it_once(caplog):
    x = torch.ones(1)
    auto_runtime().capture(lambda batch: {"y": batch["x"].mul_(2)})({"x": x})
    assert x.item() == 2
    assert "changes one of its inputs" in caplog.text


def auto_runtime():
    auto = Runtime(executor="auto")
    auto.clock.train_iter = AUTO_SWITCH_UPDATES
    return auto


@pytest.mark.parametrize("wrong_in", ["an output", "the state"])
def test_code_that_computes_something_else_is_found_on_its_first_call(wrong_in, monkeypatch, caplog):
    total = torch.zeros(2, 2)

    def step(batch):
        total.add_(batch["x"].cos() if wrong_in == "the state" else batch["x"])
        return {"y": batch["x"].cos() if wrong_in == "an output" else batch["x"] * 1}

    Runtime(executor="native").capture(step)(X)  # which also registers the rules
    expected = total.clone()
    monkeypatch.setitem(RULES, "cos", RULES["sin"])
    captured = auto_runtime().capture(step)
    found = captured(X)
    assert captured.executor == "eager"
    assert "stays eager: its results on native differ from torch's" in caplog.text
    assert torch.equal(total, 2 * expected)
    assert torch.equal(found["y"], step(X)["y"])
    with pytest.raises(RunError, match="its results on native differ from torch's"):
        Runtime(executor="native").capture(step)(X)


def test_without_llvm_a_step_stays_eager_and_says_why(monkeypatch, caplog):
    for name in [name for name in sys.modules if name.startswith(("ding.accel.native", "llvmlite"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    step = auto_runtime().capture(lambda batch: {"y": batch["x"].sum()})
    assert [step(X)["y"].item() for _ in range(2)] == [11, 11]
    assert step.executor == "eager"
    assert "llvmlite" in caplog.text


def test_an_index_out_of_range_ends_a_scan_before_it_changes_anything():
    table, total = torch.tensor([1.0, 10.0]), torch.zeros(1)
    step = Runtime(executor="native").capture(lambda batch: {"sum": total.add_(table.gather(0, batch["index"])) * 1})
    step.scan({"index": torch.tensor([[0], [0], [0]])})
    with pytest.raises(IndexError):
        step.scan({"index": torch.tensor([[1], [2], [1]])})
    assert total.item() == 13


def test_inputs_of_any_layout_and_state_that_overlaps_are_read_rightly():
    weights = torch.arange(6.0).view(2, 3)
    column = weights.T[1]

    def step(batch):
        column.add_(batch["x"][0])
        return {"y": weights.sum(1)}

    captured, rows = Runtime(executor="native").capture(step), torch.arange(12.0).view(2, 2, 3).permute(2, 1, 0)
    assert captured.scan({"x": rows})["y"].tolist() == [[3, 18], [4, 25], [6, 33]]
    assert captured.scan({"x": rows.flip(0)})["y"].tolist() == [[8, 41], [9, 48], [9, 54]]


def test_our_own_step_follows_weights_that_a_later_optimizer_takes(replayed):
    policy, _ = built("dqn", "CartPole-v1", {"policy.executor": "native", "policy.model.dueling": False})
    actions, bias = [policy.act(np.zeros((1, 4), "f4"), explore=False)["action"].item()], [*policy.q.parameters()][-1]
    FlatAdam(policy.q.parameters(), 0.1)
    bias.data[1 - actions[0]] = 100
    assert policy.act(np.zeros((1, 4), "f4"), explore=False)["action"].item() == 1 - actions[0]


def test_auto_switches_at_a_fixed_count_and_leaves_large_models_to_many_threads(monkeypatch):
    step, _, _ = accumulator("auto")
    seen = []
    for step._runtime.clock.train_iter in (AUTO_SWITCH_UPDATES - 1, AUTO_SWITCH_UPDATES):
        step(X)
        seen.append(step.executor)
    assert seen == ["eager", "native"]

    monkeypatch.setattr(runtime, "SMALL_MODEL_WEIGHTS", 2)
    layer = nn.Linear(2, 1)
    for threads, executor in ((1, "native"), (8, "eager")):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        large = step._runtime.capture(lambda batch: {"y": layer(batch["x"])})
        large(X)
        assert large.executor == executor


def test_cpu_settings_are_put_back():
    tiny = torch.tensor(1e-40)
    torch.set_num_threads(2)
    with tuned_cpu(weights=10):
        assert torch.get_num_threads() == 1
    assert (torch.get_num_threads(), bool(tiny * 2 > 0)) == (2, True)
    torch.set_num_threads(1)


def test_a_step_returns_an_input_unchanged_and_one_result_twice():
    def step(batch):
        double = 2 * batch["x"]
        return {"same": batch["x"], "double": double, "again": double}

    captured = Runtime(executor="native").capture(step)
    for value in (1.0, 3.0):
        results = captured({"x": torch.full((2,), value)})
        assert [result.tolist() for result in results.values()] == [[value] * 2, [2 * value] * 2, [2 * value] * 2]


def test_a_step_follows_weights_that_move_to_shared_memory():
    layer = nn.Linear(2, 1)
    step = Runtime(executor="native").capture(lambda batch: {"y": layer(batch["x"])})
    for _ in range(3):
        step(X)
    layer.share_memory()
    nn.init.constant_(layer.weight, 2.0)
    torch.testing.assert_close(step(X)["y"], layer(X["x"]))


def unpacked(batch):
    packed = nn.utils.rnn.pack_padded_sequence(torch.ones(4, 3, 1), batch["lengths"])
    return {"y": nn.utils.rnn.pad_packed_sequence(packed)[0].sum(0)}


def split(batch):
    return {"y": torch.arange(6.0).tensor_split(batch["lengths"][1:2])[0].sum()}


@torch.inference_mode()
def chosen(batch):
    return {"y": batch["lengths"][torch.where(batch["lengths"] > 2)].sum()}


@pytest.mark.parametrize("function", [unpacked, split, chosen])
def test_shapes_that_hang_on_values_without_saying_so_stay_eager(function):
    step = auto_runtime().capture(function)
    for lengths in ([4, 3, 1], [4, 3, 1], [4, 2, 2]):
        batch = {"lengths": torch.tensor(lengths)}
        assert torch.equal(step(batch)["y"], function(batch)["y"])
    assert step.executor == "eager"


def test_a_step_that_was_captured_in_inference_mode_runs_outside_it():
    step = Runtime(executor="native").capture(lambda batch: {"y": (-batch["x"]).sort().values})
    with torch.inference_mode():
        step(X), step(X)
    assert step(X)["y"].tolist() == [[-2, -1], [-5, -3]]
