"""Every private API that exporting and ONNX Runtime need. tests/accel/test_internals.py pins each one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import onnxruntime
import torch


def bound_call(session: onnxruntime.InferenceSession, binding: onnxruntime.IOBinding) -> Callable[[], None]:
    """`session.run_with_iobinding(binding)` without its Python wrapper, which is 5 microseconds shorter."""
    return partial(session._sess.run_with_iobinding, binding._iobinding, onnxruntime.RunOptions())


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Torch's own definitions of its larger ops in terms of small ones, batch norm in training included."""
    from torch import _decomp  # slow to import, and not needed where the export is cached

    batch_norm = _decomp.get_decompositions([torch.ops.aten._native_batch_norm_legit_functional])
    return {**_decomp.core_aten_decompositions(), **batch_norm}
