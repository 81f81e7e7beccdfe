"""Guards against silent broadcasting."""

import numpy as np
from torch import Tensor


def require_same_shape(**tensors: Tensor | np.ndarray) -> None:
    if len({tensor.shape for tensor in tensors.values()}) > 1:
        found = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
        raise ValueError(f"These must have one shape: {found}.")
