"""Networks that give quantiles of each action's return: at fixed fractions, at any, or at ones that they choose."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ding.model.layers import Layers
from ding.model.networks import QNetwork


class Quantiles(NamedTuple):
    values: Tensor  # [batch, quantile, action]
    fractions: Tensor  # [batch or 1, quantile]: the share of returns that lie below each value
    widths: Tensor  # [batch or 1, quantile]: the probability that each stands for
    # Of a network that chooses its fractions: the edges between them, with their gradient, and the values there.
    edges: Tensor | None = None
    edge_values: Tensor | None = None


def evenly_weighted(values: Tensor, fractions: Tensor | None = None) -> Quantiles:
    """Without `fractions`, they are evenly spaced."""
    count = values.shape[-2]
    fractions = midpoints(count, values.device) if fractions is None else fractions
    return Quantiles(values, fractions, torch.full((1, count), 1 / count, device=values.device))


def midpoints(count: int, device: torch.device) -> Tensor:
    return (torch.arange(count, device=device)[None] + 0.5) / count


class FixedQuantiles(nn.Module):
    """QR-DQN's (Dabney et al., 2018a). `network` has an atom for each quantile."""

    def __init__(self, network: QNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor, noise: Tensor | None = None, fractions: None = None) -> Quantiles:
        return evenly_weighted(self.network(features, noise))


class ImplicitQuantiles(nn.Module):
    """IQN's (Dabney et al., 2018b): the encoder's output is multiplied by an embedding of each fraction."""

    def __init__(self, layers: Layers, encoder: Sequence[int], head: QNetwork, count: int, cosines: int) -> None:
        super().__init__()
        self.encoder, self.head, self.count = layers.trunk(encoder), head, count
        self.embedding = nn.Linear(cosines, encoder[-1])

    def forward(self, features: Tensor, noise: Tensor | None = None, fractions: Tensor | None = None) -> Quantiles:
        """Without `fractions` they are evenly spaced, so that a greedy action is always the same."""
        fractions = midpoints(self.count, features.device) if fractions is None else fractions
        return evenly_weighted(self.at(self.encoder(features), fractions, noise), fractions)

    def at(self, hidden: Tensor, fractions: Tensor, noise: Tensor | None) -> Tensor:
        frequencies = math.pi * torch.arange(1, self.embedding.in_features + 1, device=hidden.device)
        embedded = self.embedding((fractions[..., None] * frequencies).cos()).relu()
        return self.head(hidden[:, None] * embedded, noise)


class ProposedQuantiles(ImplicitQuantiles):
    """FQF's (Yang et al., 2019). Its proposal's output is scaled by `pace`, so Adam moves it that much more slowly."""

    def __init__(
        self, layers: Layers, encoder: Sequence[int], head: QNetwork, count: int, cosines: int, pace: float
    ) -> None:
        super().__init__(layers, encoder, head, count, cosines)
        self.proposal, self.pace = nn.Linear(encoder[-1], count), pace
        nn.init.zeros_(self.proposal.weight)
        nn.init.zeros_(self.proposal.bias)

    def forward(self, features: Tensor, noise: Tensor | None = None, fractions: Tensor | None = None) -> Quantiles:
        hidden = self.encoder(features)
        widths = (self.pace * self.proposal(hidden.detach())).softmax(-1)
        order = torch.arange(self.count, device=hidden.device)
        ends = widths @ (order[:, None] <= order).float()
        fractions = (ends - widths / 2).detach()
        found = Quantiles(self.at(hidden, fractions, noise), fractions, widths)
        if not torch.is_grad_enabled():
            return found
        with torch.no_grad():
            edge_values = self.at(hidden, ends[:, :-1], noise)
        return found._replace(edges=ends[:, :-1], edge_values=edge_values)
