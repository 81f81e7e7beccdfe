"""Every private API of torch that recording and the optimisers use. tests/accel/test_internals.py pins each one."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils import _python_dispatch

from ding.accel.views import all_of


class OpInterceptor(_python_dispatch.TorchDispatchMode):
    """Inside its `with` block, every ATen op goes to `intercept`, those of backward passes too."""

    def intercept(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.intercept(op, args, kwargs or {})

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports all of torch._dynamo


def written_by(op: Any, args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
    """The operands that an op declares that it changes in place."""
    return all_of(Tensor, [args[place] if place < len(args) else kwargs.get(name) for place, name in _targets(op)])


@cache
def _targets(op: Any) -> list[tuple[int, str]]:
    parameters = enumerate(op._schema.arguments)
    return [(place, one.name) for place, one in parameters if one.alias_info is not None and one.alias_info.is_write]


def declaring_writes(op: Any, args: Any) -> Any:
    """The op, or its twin: in training, batch norm moves its statistics, and only the twin declares that."""
    if op is torch.ops.aten.native_batch_norm.default and args[5] and args[3] is not None:
        return torch.ops.aten._native_batch_norm_legit.default
    return op


def gradient_hooks(tensor: Tensor) -> Any:
    """What `tensor.register_hook` was given, as a dict, or None."""
    return tensor._backward_hooks


def global_module_hooks() -> list[dict[int, Any]]:
    """The dicts that hold the hooks that every module runs."""
    names = vars(torch.nn.modules.module)
    return [hooks for name, hooks in names.items() if name.startswith("_global_") and name.endswith("_hooks")]


def fused_adam(
    weights: Tensor,
    gradient: Tensor,
    total: Tensor,
    squares: Tensor,
    steps: Tensor,
    rate: Tensor,
    weight_decay: float,
    betas: Sequence[float] = (0.9, 0.999),
    eps: float = 1e-8,
) -> None:
    """The kernel of `torch.optim.Adam(fused=True)`. `steps` counts this step too."""
    if weights.is_meta:  # which has no values to change, and no such kernel
        return
    torch._fused_adam_(
        [weights],
        [gradient],
        [total],
        [squares],
        [],
        [steps],
        lr=rate,
        beta1=betas[0],
        beta2=betas[1],
        weight_decay=weight_decay,
        eps=eps,
        amsgrad=False,
        maximize=False,
    )


def free_cublas_workspaces() -> None:
    torch._C._cuda_clearCublasWorkspaces()
