"""Each private API of torch still does what we rely on."""

import pytest
import torch
from torch import nn

from ding.accel import internals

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
