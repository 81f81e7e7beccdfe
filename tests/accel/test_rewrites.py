"""The rewrites of an exported graph change no value, and do what they are there for."""

import onnx
import pytest
import torch
from torch import nn

from ding.accel.flat import FlatAdam
from ding.accel.onnx.export import export
from ding.accel.recorder import record
from ding.accel.runtime import Runtime

SHAPES = dict(
    column=(5, 1), row=(1, 5), vector=(5,), one=(1, 1), number=(), square=(5, 5), thin=(5, 2), cube=(3, 1, 5), none=(0,)
)


def awkward(batch):
    column, row, vector, one, number, square, thin, cube, none = batch.values()
    hidden, turned = square @ square, square.t()
    joined = torch.cat([none, thin.flatten(), vector * 2, vector, hidden.flatten()])
    read_again = torch.cat([vector, vector + 1])
    return {
        "outer": column * row,
        "outer of a vector": (column + 1) - (vector + 1),
        "of one row, turned": (row * 2).t() * (row * 2),
        "against itself": (vector[:, None] > vector).float(),
        "unit axis inside": (cube * column).sum(1) + (cube.transpose(1, 2) * column).squeeze(-1),
        "all units": (one * number + one.sum(0)).exp(),
        "rank grows": vector * one[None],
        "clipped by tensors": column.clamp(-one.abs(), number.abs()) + column.clamp(min=0.1),
        "clipped twice": square.clamp(-0.1, 0.1) + square.clamp(-1, 1) + square.clamp(max=0),
        "clipped whole numbers": (10 * row).long().clamp(-3, 3) + (10 * row).long().clamp(-2.5, 2.5),
        "chosen": torch.where(column > 0, column, number),
        "reduced over units": column.amin(1) + row.mean(0) + column.sum(1, keepdim=True),
        "matrix times column": square @ column,
        "turned times column": turned @ column,
        "turned times thin": turned @ thin,
        "both turned": (turned @ turned).tanh(),
        "scaled affine": torch.addmm(one[0], square, column, beta=0.5, alpha=3).sigmoid(),
        "activated": hidden.relu(),
        "and not activated": hidden,
        "doubles": (square.double() @ turned.double()).relu(),
        "batched": (cube @ turned).relu(),
        "batch sum": thin.sum(0) + column.sum(0),
        "joined": joined,
        "joined twice": joined.view(-1, 5),
        "joined and read": read_again,
        "read": read_again.sum(),
        "an input, reshaped": column.view(-1),
        "a constant": torch.ones(2, 1),
    }


def test_awkward_shapes_give_eagers_results():
    captured = Runtime(executor="onnx").capture(awkward)
    torch.manual_seed(0)
    for _ in range(3):
        batch = {name: torch.randn(shape) for name, shape in SHAPES.items()}
        torch.testing.assert_close(captured(batch), awkward(batch))


def test_a_graph_with_a_loop_exports():
    bag, batch = nn.EmbeddingBag(6, 1), {"index": torch.tensor([[0, 1, 5], [2, 2, 3]])}

    @torch.no_grad()
    def step(batch):
        return {"sum": 2 * bag(batch["index"])}

    torch.testing.assert_close(Runtime(executor="onnx").capture(step)(batch), step(batch))


@pytest.mark.parametrize("max_norm", [pytest.param(None, marks=pytest.mark.exhaustive), 0.1])
def test_an_update_has_fused_layers_and_writes_its_gradient_in_place(max_norm):
    network = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1))
    optimizer = FlatAdam(network.parameters(), 0.1, max_norm=max_norm)

    def step(batch):
        optimizer.step(loss := (2 * network(batch["x"])).square().mean())
        return {"loss": loss}

    model = onnx.load_from_string(export(record(step, {"x": torch.ones(8, 16)}).trace.phases[0]))
    kinds = [node.op_type for node in model.graph.node]
    assert kinds.count("FusedGemm") == 1
    assert not {"Relu", "Transpose", "MatMul", "Concat", "Identity"} & set(kinds)
    assert [output.name for output in model.graph.output] == ["0+0", "1+0", "1+512", "1+544", "1+576", "2+0"]
