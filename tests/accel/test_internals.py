"""Each private API of torch and ONNX Runtime still does what we rely on."""

import numpy as np
import onnx_ir
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from ding.accel import internals
from ding.accel.onnx.internals import Translator, bound_call, decompositions

aten = torch.ops.aten


def test_the_interceptor_sees_forward_and_backward_ops():
    seen, x = [], torch.ones(2, requires_grad=True)

    class Listing(internals.OpInterceptor):
        def intercept(self, op, args, kwargs):
            seen.append(op)
            return op(*args, **kwargs)

    with Listing():
        x.tanh().sum().backward()
    assert {aten.tanh.default, aten.tanh_backward.default} <= set(seen)


def test_tensors_are_found_and_replaced_in_nested_arguments():
    tree = ([torch.ones(1), 5], {"key": torch.ones(2)})
    assert [len(tensor) for tensor in internals.tensors_in(tree)] == [1, 2]
    assert internals.map_tensors(len, tree) == ([1, 5], {"key": 2})


def test_written_operands_are_known_batch_norms_statistics_included():
    one, two, three = (torch.ones(size) for size in (1, 2, 3))

    def written(op, *args, **kwargs):
        return [len(tensor) for tensor in internals.written_by(internals.declaring_writes(op, args), args, kwargs)]

    assert written(aten.add.Tensor, one, two) == []
    assert written(aten.add_.Tensor, two, one) == [2]
    assert written(aten.add.out, one, one, out=three) == [3]
    assert written(aten.native_batch_norm.default, one, None, None, two, three, True, 0.1, 1e-5) == [2, 3]
    assert written(aten.native_batch_norm.default, one, None, None, two, three, False, 0.1, 1e-5) == []


def test_hooks_are_found():
    weight = torch.ones(1, requires_grad=True)
    weight.register_hook(abs)
    assert list(internals.gradient_hooks(weight).values()) == [abs]
    with nn.modules.module.register_module_forward_hook(print):
        assert [hook for hooks in internals.global_module_hooks() for hook in hooks.values()] == [print]


def test_adams_first_step_is_the_learning_rate():
    weights, total, squares = torch.zeros(3, 1)
    internals.fused_adam(weights, torch.tensor([2.0]), total, squares, torch.tensor(1.0), torch.tensor(0.5), 0.0)
    assert torch.cat([weights, total, squares]).tolist() == pytest.approx([-0.5, 0.2, 0.004])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_products_work_after_the_workspaces_are_freed():
    internals.free_cublas_workspaces()
    ones = torch.ones(2, 2, device="cuda")
    assert (ones @ ones).sum().item() == 8


def test_a_bound_call_reads_and_writes_the_bound_memory():
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negation", *ports)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    session, (x, y) = onnxruntime.InferenceSession(model.SerializeToString()), np.zeros((2, 1), "f4")
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, x.dtype, [1], x.ctypes.data)
    binding.bind_output("y", "cpu", 0, y.dtype, [1], y.ctypes.data)
    x[0] = 3
    bound_call(session, binding)()
    assert y[0] == -3


def test_batch_norm_is_decomposed_in_both_directions():
    ops = {aten._native_batch_norm_legit_functional.default, aten.native_batch_norm_backward.default}
    assert ops <= set(decompositions())


def test_a_traced_graph_is_translated_with_its_types_promoted():
    translator, examples = Translator({}), (torch.ones(2), torch.tensor([2, 3]))
    module = make_fx(lambda x, n: (torch.nn.functional.silu(x) * n,), translator.decompositions, "fake")(*examples)
    session = onnxruntime.InferenceSession(onnx_ir.to_proto(translator.translate(module)).SerializeToString())
    (found,) = session.run(None, {port.name: x.numpy() for port, x in zip(session.get_inputs(), examples, strict=True)})
    assert found == pytest.approx(np.array([2, 3]) / (1 + np.exp(-1)))
