"""A mixture of full-covariance Gaussians, fitted by expectation maximisation."""

import math

import numpy as np
import torch
from torch import Tensor, nn


class GaussianMixture(nn.Module):
    """`allowed`, where given, is [row, component]: 1 where the row may come from that component, and else 0."""

    NEVER = -1e6  # a log-probability of zero that stays finite

    log_weight: Tensor
    mean: Tensor
    whitener: Tensor  # the inverse of each covariance's Cholesky factor

    def __init__(self, components: int, size: int) -> None:
        super().__init__()
        self.register_buffer("log_weight", torch.full((components,), -math.log(components)))
        self.register_buffer("mean", torch.zeros(components, size))
        self.register_buffer("whitener", torch.eye(size).repeat(components, 1, 1))

    def forward(self, rows: Tensor) -> Tensor:
        """log(weight * density), [..., component]. Narrower rows get the marginal over the leading dimensions."""
        size = rows.shape[-1]
        whitener = self.whitener[:, :size, :size]  # triangular, so its corner whitens the marginal
        shift = (whitener * self.mean[:, None, :size]).sum(-1)
        noise = (rows @ whitener.flatten(0, 1).T).unflatten(-1, shift.shape) - shift
        diagonal = (whitener * torch.eye(size, device=rows.device)).sum(-1)
        return self.log_weight + diagonal.log().sum(-1) - 0.5 * (noise.square().sum(-1) + size * math.log(2 * math.pi))

    @classmethod
    def only(cls, log_probs: Tensor, allowed: Tensor | None) -> Tensor:
        return log_probs if allowed is None else log_probs * allowed + cls.NEVER * (1 - allowed)

    def start(self, rows: Tensor, ridge: float, rng: np.random.Generator, allowed: Tensor | None = None) -> None:
        """Centre each component on one row, and give it the rows that are nearest."""
        draws = torch.from_numpy(rng.random((len(rows), len(self.mean)), dtype=np.float32)).to(rows.device)
        centres = rows[self.only(draws, allowed).argmax(0)]
        self._maximise(rows, self.only(-torch.cdist(rows, centres).square(), allowed).softmax(-1), ridge)

    def improve(self, rows: Tensor, ridge: float, iterations: int, allowed: Tensor | None = None) -> Tensor:
        """Returns the mean log-likelihood before the last iteration."""
        for _ in range(iterations):
            log_probs = self.only(self(rows), allowed)
            self._maximise(rows, log_probs.softmax(-1), ridge)
        return log_probs.logsumexp(-1).mean()

    def _maximise(self, rows: Tensor, responsibility: Tensor, ridge: float) -> None:
        rows, responsibility = rows.double(), responsibility.double()
        count = responsibility.sum(0)
        shares = responsibility / count.clamp(min=1e-30)
        mean = shares.T @ rows
        identity = torch.eye(rows.shape[1], dtype=rows.dtype, device=rows.device)
        covariance = torch.stack([(rows - m).T * share @ (rows - m) for m, share in zip(mean, shares.T, strict=True)])
        factor = torch.linalg.cholesky(covariance + ridge * identity)
        self.log_weight.copy_((count / len(rows)).log().clamp(min=self.NEVER))
        self.mean.copy_(mean)
        self.whitener.copy_(torch.linalg.solve_triangular(factor, identity, upper=False))
