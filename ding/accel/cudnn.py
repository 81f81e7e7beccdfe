"""Keeps cuDNN away from LSTMs.

It wants their weights in a buffer of its own layout. Handed an optimiser's flat buffer, it may read the next layer's
weights as biases, and the way that it reaches into the buffer cannot be recorded for a CUDA graph.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn


@contextmanager
def without_cudnn() -> Iterator[None]:
    """`cudnn.flags` would reset the user's other flags too."""
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


def keep_weights_in_place(model: nn.Module) -> None:
    """On a GPU, `flatten_parameters` would move a recurrent layer's weights out of its optimiser's reach.

    Such layers also run without cuDNN, which the rest of the model still has.
    """
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):
            layer.flatten_parameters = _do_nothing  # type: ignore[method-assign]
            layer.forward = partial(_forward_without_cudnn, layer)


def _forward_without_cudnn(layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
    with without_cudnn():
        return type(layer).forward(layer, *args, **kwargs)


def _do_nothing() -> None:
    """A function of the module's own, so that the model can be pickled."""
