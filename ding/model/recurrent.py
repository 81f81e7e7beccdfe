"""A torso with memory: an embedding of the observation, an LSTM, and a shortcut round it (Ni et al., 2022)."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ding.accel.cudnn import without_cudnn
from ding.model.layers import Layers


class LSTM(nn.Module):
    """Its bias is the weight of one more input, so that a masked step leaves a zero state exactly zero.

    That lets torch's fused kernel run over sequences that are padded on the left.
    """

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.weight_ih = nn.Parameter(nn.init.xavier_uniform_(torch.empty(4 * size, inputs + 1), gain=2))
        self.weight_hh = nn.Parameter(nn.init.orthogonal_(torch.empty(4 * size, size)))
        self.weight_ih.data[:, -1] = 0

    def forward(self, inputs: Tensor, state: Tensor, present: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """[time, batch, inputs] and [batch, 2 * size], to the outputs and the last state."""
        inputs = torch.cat([inputs, torch.ones_like(inputs[..., :1])], -1)
        if present is not None:
            inputs = inputs * present.unsqueeze(-1)
        hidden, cell = state.chunk(2, -1)
        if len(inputs) == 1:  # acting, in plain ops, which export
            keep, forget, new, out = (linear(inputs[0], self.weight_ih) + linear(hidden, self.weight_hh)).chunk(4, -1)
            cell = forget.sigmoid() * cell + keep.sigmoid() * new.tanh()
            hidden = out.sigmoid() * cell.tanh()
            return hidden[None], torch.cat([hidden, cell], -1)
        start, weights = (hidden[None].contiguous(), cell[None].contiguous()), (self.weight_ih, self.weight_hh)
        with without_cudnn():
            outputs, hidden, cell = torch.lstm(inputs, start, weights, False, 1, 0.0, True, False, False)
        return outputs, torch.cat([hidden[0], cell[0]], -1)


class Memory(nn.Module):
    """Sums up an episode so far in `size` features. With `cells=0` it sees only the latest step.

    `previous` holds the last action's features, then the last reward. `reads` is the part of it that is used.
    """

    def __init__(
        self,
        layers: Layers,
        embedding: Sequence[int],
        cells: int,
        reads: range = range(0),
        shortcut: Literal["concatenate", "add"] | None = "concatenate",
    ) -> None:
        super().__init__()
        self.embed, self.reads, self.shortcut = layers.trunk(embedding), slice(reads.start, reads.stop), shortcut
        self.lstm = LSTM(embedding[-1] + len(reads), cells) if cells else None
        self.size = cells + embedding[-1] * (shortcut == "concatenate") if cells else embedding[-1]
        self.state_size = 2 * cells

    def forward(
        self, features: Tensor, previous: Tensor, state: Tensor, present: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        embedded = self.embed(features)
        if self.lstm is None:
            return embedded, state
        outputs, state = self.lstm(torch.cat([embedded, previous[..., self.reads]], -1), state, present)
        if self.shortcut == "concatenate":
            return torch.cat([outputs, embedded], -1), state
        return outputs + embedded if self.shortcut == "add" else outputs, state


class RecurrentQNetwork(nn.Module):
    """`torso` is a `Memory`, and `head` a `QNetwork` over its outputs."""

    def __init__(self, torso: Memory, head: nn.Module) -> None:
        super().__init__()
        self.torso, self.head = torso, head

    def forward(self, context: Tensor) -> Tensor:
        return self.head(context)
