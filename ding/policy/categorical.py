"""What C51 and D4PG share: a return is learned as the probabilities of evenly spaced values, the atoms."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ding.config.settings import Section, setting
from ding.core.types import Batch
from ding.rl_utils.distributional import projected
from ding.utils.log import logger

_LEAST_REACH = 1e-6  # until a step pays something
_MARGIN = 2.0  # over the largest mean return, since a distribution spreads beyond its mean


@dataclass(frozen=True, kw_only=True)
class SupportSettings(Section):
    """The range and number of the atoms. List it before the algorithm's config among the bases."""

    v_min: float | None = setting(
        "model.v_min", None, "The lowest atom, to which lower returns are clipped. None follows the returns."
    )
    v_max: float | None = setting(
        "model.v_max", None, "The highest atom, to which higher returns are clipped. None follows the returns."
    )
    atoms: int = setting(
        "model.n_atom",
        51,
        "The number of atoms: the evenly spaced returns over which the distribution is learned.",
        at_least=2,
    )

    def problems(self) -> list[str]:
        is_empty = self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max
        return super().problems() + ["model.v_min must be below model.v_max."] * is_empty


class Support(nn.Module):
    """The atoms. An end that the config leaves open lies `reach` from zero, and moves out as the targets grow.

    Moving the atoms changes what a network's probabilities mean. So the target network has atoms of its own, which lag
    as its weights do, and the trained network relearns the same returns on the new ones.
    """

    reach: Tensor
    target_reach: Tensor
    limit: Tensor  # no return is larger: that of being paid the largest reward at every step

    def __init__(self, config: SupportSettings) -> None:
        super().__init__()
        self.low, self.high, self.count = config.v_min, config.v_max, config.atoms
        self.is_open, self._has_warned = None in (self.low, self.high), False
        for name in ("reach", "target_reach", "limit"):
            self.register_buffer(name, torch.tensor(_LEAST_REACH), persistent=self.is_open)

    def atoms(self, of_target: bool = False) -> Tensor:
        low, high = self._ends(self.target_reach if of_target else self.reach)
        return low + torch.arange(self.count, device=self.reach.device) * ((high - low) / (self.count - 1))

    def follow(self, rate: float) -> None:
        """Call it whenever the target network follows the trained one."""
        if self.is_open:
            self.target_reach.add_(rate * (self.reach - self.target_reach))

    def cross_entropy(self, log_probabilities: Tensor, later: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """For each row, against the reward plus a return with the probabilities `later`. And the clipped share."""
        with torch.no_grad():
            returns = batch["reward"][:, None] + batch["discount"][:, None] * self.atoms(of_target=True)
            if self.is_open:
                self._widen((later * returns).sum(-1), batch)
            low, high = self._ends(self.reach)
            target = projected(returns, later, low, high, self.count)
            clipped = (later * ((returns < low) | (returns > high))).sum(-1).mean()
        return -(target * log_probabilities).sum(-1), clipped

    def warn_of_clipping(self, shares: Tensor, updates: int) -> None:
        """Of a round that began after that many updates. It looks only now and then, since looking waits for a GPU."""
        is_due = updates // 500 < (updates + len(shares)) // 500 and not self._has_warned
        if is_due and (self.low, self.high) != (None, None) and shares.mean() >= 0.25:
            self._has_warned = True
            logger.warning(
                "Many returns lie beyond policy.model.v_min or policy.model.v_max, and cannot be told apart. "
                "Widen them, or leave them out."
            )

    def _widen(self, means: Tensor, batch: Batch) -> None:
        for_ever = batch["reward"].abs() / (1 - batch["discount"]).clamp(min=1e-6)
        self.limit.copy_(self.limit.maximum(for_ever.amax(0)))
        self.reach.copy_(self.reach.maximum(self.limit.minimum(_MARGIN * means.abs().amax(0))))

    def _ends(self, reach: Tensor) -> tuple[Tensor | float, Tensor | float]:
        low = min(self.high or 0, 0) - reach if self.low is None else self.low
        high = max(self.low or 0, 0) + reach if self.high is None else self.high
        return low, high
