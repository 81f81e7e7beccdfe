"""The critics of `sequence_rl`, which value a whole chunk of actions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ding.model.layers import Layers
from ding.model.sequences import ChunkUnits


class ChunkCritics(nn.Module):
    """Two estimates. They see a chunk's mean action, of which few episodes teach more than of all its steps.

    Amounts are inputs. Each option of a choice has an output, its advantage, as in a dueling Q-network.
    """

    amounts: Tensor
    choices: Tensor

    def __init__(self, layers: Layers, context: int, hidden: Sequence[int], units: ChunkUnits) -> None:
        super().__init__()
        self.shape = units.shape
        for name, wanted in (("amounts", False), ("choices", True)):
            places = [place for place, is_choice in enumerate(units.is_choice) if is_choice == wanted]
            self.register_buffer(name, torch.tensor(places, dtype=torch.long), persistent=False)
        sizes = [context + len(self.amounts), *hidden, 1 + len(self.choices)]
        self.heads = nn.ModuleList(layers.mlp(sizes) for _ in range(2))

    def forward(self, context: Tensor, chunks: Tensor) -> Tensor:
        """From [batch, context], and [candidate, batch, size] in `ChunkUnits`, to [critic, candidate, batch]."""
        action, inputs = chunks.unflatten(-1, self.shape).mean(-2), context[None]
        if len(self.amounts):
            inputs = torch.cat([inputs.expand(len(action), -1, -1), action.index_select(-1, self.amounts)], -1)
        outputs = torch.stack([head(inputs) for head in self.heads])
        if not len(self.choices):
            return outputs[..., 0]
        advantages = outputs[..., 1:] - outputs[..., 1:].mean(-1, keepdim=True)
        return outputs[..., 0] + (advantages * action.index_select(-1, self.choices)).sum(-1)
