"""What C51 and D4PG share: a return is learned as the probabilities of fixed, evenly spaced values."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ding.config.settings import Section, setting
from ding.core.types import Batch
from ding.rl_utils.distributional import projected


@dataclass(frozen=True, kw_only=True)
class SupportSettings(Section):
    """It goes before an algorithm's config in a list of bases."""

    v_min: float = setting("model.v_min", -10.0, "The return of the lowest atom. Lower returns are clipped to it.")
    v_max: float = setting(
        "model.v_max",
        10.0,
        "The return of the highest atom. The log's `clipped_share` shows if the range is too narrow.",
    )
    atoms: int = setting(
        "model.n_atom",
        51,
        "The number of atoms: the evenly spaced returns over which the distribution is learned.",
        at_least=2,
    )

    def problems(self) -> list[str]:
        return super().problems() + ["model.v_min must be below model.v_max."] * (self.v_min >= self.v_max)

    def complaint(self, metrics: Batch, updates: int) -> str:
        """Of a round that began after that many updates. It looks only now and then, since looking waits for a GPU."""
        shares = metrics["clipped_share"]
        if updates // 500 == (updates + len(shares)) // 500 or shares.mean() < 0.25:
            return ""
        return "Many returns lie beyond policy.model.v_min or policy.model.v_max, and cannot be told apart. Widen them."

    def support(self, device: torch.device) -> Tensor:
        return self.v_min + torch.arange(self.atoms, device=device) * ((self.v_max - self.v_min) / (self.atoms - 1))

    def cross_entropy(self, log_probabilities: Tensor, later: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """For each row, against the reward plus a return with the probabilities `later`. And the clipped share."""
        with torch.no_grad():
            atoms = batch["reward"][:, None] + batch["discount"][:, None] * self.support(later.device)
            target = projected(atoms, later, self.v_min, self.v_max, self.atoms)
            clipped = (later * ((atoms < self.v_min) | (atoms > self.v_max))).sum(-1).mean()
        return -(target * log_probabilities).sum(-1), clipped
