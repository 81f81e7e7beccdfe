"""Losses between distributions of returns. Each is given as atoms, [batch, atom], and their probabilities."""

import torch
from torch import Tensor


def projected(atoms: Tensor, probabilities: Tensor, low: Tensor | float, high: Tensor | float, count: int) -> Tensor:
    """Onto `count` evenly spaced values: each atom is split between its two neighbours (Bellemare et al., 2017)."""
    place = (atoms.clamp(min=low).clamp(max=high) - low) * ((count - 1) / (high - low))
    nearness = (1 - (place[..., None] - torch.arange(count, device=atoms.device)).abs()).clamp(min=0)
    return (probabilities[..., None] * nearness).sum(-2)


def quantile_loss(quantiles: Tensor, fractions: Tensor, atoms: Tensor, probabilities: Tensor, kappa: float) -> Tensor:
    """For each row, the quantile Huber loss: summed over the quantiles, and averaged over the target's atoms."""
    error = atoms[:, None, :] - quantiles[:, :, None]
    with torch.no_grad():
        weight = torch.where(error < 0, 1 - fractions[..., None], fractions[..., None]) * probabilities[:, None, :]
        slope = (error / kappa).clamp(-1, 1)
    return (weight * slope * (error - 0.5 * kappa * slope)).sum((1, 2))


def fraction_loss(edges: Tensor, edge_values: Tensor, quantiles: Tensor) -> Tensor:
    """For each row, a term whose gradient for `edges` is that of the Wasserstein error (Yang et al., 2019)."""
    return (edges * (2 * edge_values - quantiles[:, :-1] - quantiles[:, 1:]).detach()).sum(-1)
